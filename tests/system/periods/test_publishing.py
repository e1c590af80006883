"""Methods notes, captions and trends of answers that periods paid for."""

import re
from zipfile import ZipFile

import numpy as np
import pytest

from crypte import col
from crypte.answers.table_release import TableRelease
from crypte_common.presentation.presenter import Presenter
from tests.system.periods.hospital import FIRST, truth, visits

QUARTERS = [f"{year}-Q{n}" for year in (2024, 2025) for n in range(1, 5)]
FILLED = [each for each in QUARTERS if each != "2025-Q1"]
SCHEMA = {"columns": FIRST["columns"]}
TREND = "SELECT period, COUNT(*) FROM published WHERE icu GROUP BY period"
BY_SITE = "SELECT site, period, COUNT(*) FROM published GROUP BY site, period"


@pytest.fixture(scope="module")
def published(client):
    options = {"budget": 1000, "delta": "1e-5", "key_bits": 2048, "gaussian": True}
    dataset = client.create_dataset("published", SCHEMA, period=QUARTERS[0], **options)
    for name in QUARTERS[1:]:
        dataset.open_period(name, gaussian=True)
    random, rows = np.random.default_rng(0), []
    for number, name in enumerate(FILLED):
        dataset.upload(own := visits(random, 300 + 40 * number), period=name)
        rows += [{"period": name, "icu": row["icu"]} for row in own if row["icu"]]
    return dataset, rows


pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("published")]


def note_of(result):
    return TableRelease(result.model_dump_json(exclude={"table"}).encode()).methods()


def note_on(client, sql, **price):
    """Not as a table set, which would take Gaussian noise by itself."""
    return note_of(client.sql(sql, **price))


def charts_of(result, table=0):
    return Presenter(result).whole().tables[table].charts


def test_the_note_states_both_figures(client, published):
    note = note_on(client, TREND, epsilon="0.1")
    assert "private with epsilon 0.1, against" in note
    assert "each of the 7 periods 2024-Q1 to 2024-Q4, 2025-Q2 to 2025-Q4." in note
    assert "with one row of each, is protected at epsilon 0.7." in note
    assert "protected at rho 0.049 " in note_on(client, TREND, rho="0.001")

    two = published[0].filter(col("period") >= "2025-Q3").group_by_count("site")
    stable = two.stable(epsilon=1, delta="1e-9")
    assert "at epsilon 2 and delta 0.000000002." in note_of(stable)

    one = note_on(client, TREND.replace("icu", "icu AND period = '2024-Q2'"), epsilon=1)
    assert "paid by the period 2024-Q2, and by no other." in one
    assert "in all of them" not in one


@pytest.mark.parametrize("price", [{"epsilon": 1}, {"rho": "0.5"}])
def test_a_zoom_has_choices_and_laplace_counts_under_either_price(client, price):
    note = note_on(client, "SELECT QUANTILE_DISC(cost, 0.5) FROM published", **price)
    looks = int(re.search(r"in (\d+) looks", note)[1])
    # A score moves by one row, and a histogram by two. Each half has epsilon 0.5.
    assert f"mechanism), epsilon {0.5 / looks:.6g}, scale {4 * looks} rows" in note
    assert "discrete Laplace, epsilon 0.5, scale 4\n" in note
    assert "Gaussian" not in note
    assert "two independent draws" not in note


def test_the_note_tells_of_widened_intervals(client):
    top = "SELECT site, COUNT(*) AS n FROM published GROUP BY site ORDER BY n DESC"
    assert "intervals of n were widened" in note_on(client, f"{top} LIMIT 1", epsilon=1)
    assert "widened" not in note_on(client, top, epsilon=1)


def test_a_trend_is_in_time_order_and_leaves_a_gap(client, published):
    result = client.sql(f"{TREND} ORDER BY period DESC", epsilon=100)
    [chart] = charts_of(result)
    [line] = chart.series
    exact = truth("SELECT period, COUNT(*) FROM {} GROUP BY 1 ORDER BY 1", published[1])
    assert chart.kind == "line"
    assert [(QUARTERS[int(mark.at)], mark.value) for mark in line.marks] == exact
    assert [[mark.at for mark in run] for run in line.strokes] == [[0, 1, 2, 3], [5, 6, 7]]
    assert [tick.text for tick in chart.across.ticks] == QUARTERS
    assert "paid by each of the 7 periods 2024-Q1 to" in Presenter(result).about()


def test_each_group_has_a_line_in_every_format(client, tmp_path):
    release = client.release({"icu": TREND, "sites": BY_SITE}, epsilon="0.6")
    [chart] = charts_of(release["sites"], 1)
    assert [line.name for line in chart.series] == ["North", "South", "Elsewhere"]
    assert all(m.low < m.value < m.high for line in chart.series for m in line.marks)
    [axes] = release["sites"].plot(tmp_path / "sites.png").axes
    assert [text.get_text() for text in axes.get_legend().texts] == ["North", "South", "Elsewhere"]
    release.save(page := tmp_path / "trend.html")
    assert page.read_text().count("<polyline") == 2 + 3 * 2
    assert "paid by each of the 7 periods" in page.read_text()
    release.save(tmp_path / "trend.xlsx")
    with ZipFile(tmp_path / "trend.xlsx") as book:
        assert book.read("xl/charts/chart2.xml").count(b"<c:errBars>") >= 3


def test_many_lines_share_several_charts_and_a_ranking_stays_bars(client):
    sql = "SELECT period, days, COUNT(*) AS n FROM published GROUP BY ROLLUP(period, days)"
    assert [len(chart.series) for chart in charts_of(client.sql(sql, epsilon=1))] == [4, 3]
    ranked = client.sql(f"{TREND} ORDER BY 2 DESC LIMIT 3", epsilon=1)
    assert [chart.kind for chart in charts_of(ranked)] == ["bars"]
