import csv
import json
from collections import Counter
from decimal import Decimal

import httpx
import openpyxl
import pytest

import crypte
from crypte import col
from tests.support.cli import run_cli

HUGE = 10**12


def counts_by(dataset, *sets):
    return {" ".join(by) or "all": dataset.group_by(*by).agg(n=crypte.count()) for by in sets}


def margin(table, *keys):
    sums = Counter()
    for row in table.to_dicts():
        sums[tuple(row[key] for key in keys)] += row["n"]
    return dict(sums)


def test_a_set_is_refused_whole_or_charged_once_by_weight(client, new_staff):
    dataset = new_staff(budget=1.9)
    weights = [1, 1, 2, 2, 4]
    tables = {
        f"t{index}": (dataset.filter(col("age") == 20 + index).count(), weight)
        for index, weight in enumerate(weights)
    }
    preview = client.explain(tables, epsilon=1)
    assert [m.epsilon * 10 for m in preview.measures] == weights
    assert client.release(tables, epsilon=1).epsilon == 1
    assert not client.explain(tables, epsilon=1).affordable
    with pytest.raises(crypte.BudgetExceeded):
        client.release(tables, epsilon=1)
    with pytest.raises(crypte.InvalidInput, match="In the table 'bad': No column 'x'"):
        client.release(tables | {"bad": dataset.group_by_count("x")}, epsilon=0.1)
    assert dataset.budget().remaining == Decimal("0.9")


def test_shared_parts_are_measured_once(client, staff):
    tables = counts_by(staff, ["sex", "job"], ["job", "sex"], ["sex"], ["job"])
    assert [m.measure for m in client.explain(tables, epsilon=1).measures] == ["count by sex, job"]
    wide = counts_by(staff, ["age", "sex"], ["sex"])
    assert len(client.explain(wide, epsilon=1).measures) == 2


@pytest.mark.parametrize("nonnegative", [False, True])
def test_margins_add_up(client, staff, nonnegative):
    tree = counts_by(staff, ["age", "sex"], ["sex"], ["age"], [])
    released = client.release(tree, epsilon=0.05, nonnegative=nonnegative)
    for by in (["sex"], ["age"], []):
        assert margin(released["age sex"], *by) == margin(released[" ".join(by) or "all"], *by)
    cells = [row[-1] for row in released["age sex"].rows]
    assert all(type(cell) is int for cell in cells)
    assert (min(cells) >= 0) == nonnegative

    overlapping = counts_by(staff, ["age", "sex"], ["age", "job"])
    a, b = client.release(overlapping, epsilon=0.05, nonnegative=nonnegative).values()
    assert margin(a, "age") == pytest.approx(margin(b, "age"), abs=1e-4)
    assert (min(row[-1] for row in a.rows + b.rows) >= 0) == nonnegative


def test_publishing_keeps_text_as_text(client, staff, frame, tmp_path):
    tables = {"../by job": f"SELECT job, AVG(salary) pay FROM {staff.name} GROUP BY job"}
    released = client.release(tables | {"Methods": staff.count()}, epsilon=HUGE)
    released.save(tmp_path / "out.xlsx")
    released.save(tmp_path / "out")
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert book.sheetnames == ["___by job", "Methods_3", "methods", "(chart data)"]
    sheet = book["___by job"]
    assert [cell.value for cell in sheet[1]] == ["job", "pay", "pay_low", "pay_high", "pay_swamped"]
    assert (sheet["A3"].value, sheet["A3"].data_type) == ("=cmd()", "s")
    assert sheet["B2"].value == pytest.approx(frame.query("job == 'Nurse'").salary.mean())
    with (tmp_path / "out" / "___by job.csv").open(encoding="utf-8-sig") as file:
        assert [row["job"] for row in csv.DictReader(file)] == ["Nurse", "'=cmd()", "<b>$5-$9"]
    methods = (tmp_path / "out" / "methods.txt").read_text()
    assert f"epsilon {HUGE}" in methods
    assert tables["../by job"] in methods


def test_frames_notebooks_and_plots(staff, tmp_path):
    result = staff.group_by("job").agg(pay=col("salary").mean(), n=crypte.count()).laplace(1)
    assert (
        result.to_pandas(0.9).to_dict("records")
        == result.to_polars(0.9).to_dicts()
        == result.to_dicts(0.9)
    )
    assert "&lt;b&gt;$5-$9" in result._repr_html_()
    assert str(result).split()[:3] == ["job", "pay", "n"]
    bars = result.plot(tmp_path / "bars.svg", output="n").axes[0]
    assert [bar.get_width() for bar in bars.patches] == [row[2] for row in result.rows]
    assert [label.get_text() for label in bars.get_yticklabels()][2] == "<b>$5-$9"
    assert staff.cdf("age", epsilon=1).plot().axes[0].lines[0].get_ydata()[-1] == 3000
    heat = staff.group_by_count("job", "age").laplace(1).plot(tmp_path / "heat.png")
    assert heat.axes[0].images[0].get_array().shape == (50, 3)


def test_past_answers_are_listed_and_read_free(client, new_staff):
    dataset = new_staff(budget=1)
    token = client.create_token("historian", "analyst", [dataset.name]).token
    with crypte.connect(client.profile, token=token, csp_token=None) as analyst:
        query = f"SELECT sex, AVG(age) a FROM {dataset.name} GROUP BY sex"
        single = analyst.sql(query, epsilon=0.5)
        several = analyst.release({"one": query}, epsilon=0.5)
        assert [past.query.id for past in analyst.history()] == [several.id, single.id]
        assert analyst.history(limit=1, offset=1)[0].query.sql == query
        assert analyst.answer(single.id).to_dicts(0.9) == single.to_dicts(0.9)
        assert analyst.answer(several.id)["one"].rows == several["one"].rows
    over_http = httpx.get(
        f"{client.analytics_url}/v1/queries/{single.id}?confidence=0.9",
        headers={"Authorization": f"Bearer {token}"},
        trust_env=False,
    ).json()
    assert [
        dict(zip(over_http["columns"], row, strict=True)) for row in over_http["rows"]
    ] == single.to_dicts(0.9)


def test_an_allowance_caps_one_analyst_inside_the_budget(client, new_staff):
    dataset = new_staff(budget=1)
    token = client.create_token("capped", "analyst", [dataset.name]).token
    with crypte.connect(client.profile, token=token, csp_token=None) as analyst:
        count = analyst.dataset(dataset.name).group_by_count("sex")
        count.laplace(0.1)
        dataset.set_allowance("capped", 0.3)
        assert count.explain(epsilon=1).remaining == Decimal("0.2")
        with pytest.raises(crypte.BudgetExceeded, match=r"only 0\.2 of your allowance of 0\.3"):
            count.laplace(0.25)
        count.laplace(0.2)
        dataset.group_by_count("sex").laplace(0.5)
        dataset.set_allowance("capped", None)
        count.laplace(0.2)
    assert dataset.budget().remaining == 0


def test_a_rehearsal_runs_the_same_script_for_free(client, new_staff):
    dataset = new_staff(budget=HUGE)

    def script(client):
        query = f"SELECT COUNT(*), AVG(salary) FROM {dataset.name}"
        return client.sql(query, epsilon=HUGE).rows[0]

    with client.rehearsal(dataset.name) as stage:
        rows, mean = script(stage)
        assert (rows, mean) == (3000, pytest.approx(100_000, rel=0.1))
        with pytest.raises(crypte.BudgetExceeded):
            script(stage)
    assert dataset.budget().spent == 0


def test_release_from_the_command_line(client, new_staff, tmp_path):
    dataset = new_staff(budget=1)
    (file := tmp_path / "tables.toml").write_text(
        f"epsilon = 0.6\nnonnegative = true\n[tables.jobs]\nweight = 2\n"
        f'sql = "SELECT job, COUNT(*) FROM {dataset.name} GROUP BY job"\n'
        f'[tables.pay]\nsql = "SELECT AVG(salary) FROM {dataset.name}"\n'
    )
    assert "0.4" in run_cli(client.profile, "release", file, "--preview").stdout
    run_cli(client.profile, "release", file, "--out", tmp_path / "out", "--id", "cli-set")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "jobs.csv",
        "pay.csv",
        "methods.txt",
    }
    again = json.loads(run_cli(client.profile, "answers", "cli-set", "-f", "json").stdout)
    assert len(again["jobs"]) == 3
    query = f"SELECT sex, COUNT(*) FROM {dataset.name} GROUP BY sex"
    run_cli(client.profile, "query", query, "-e", 0.4, "--plot", tmp_path / "x.gif", status=1)
    run_cli(client.profile, "query", query, "-e", 0.4, "--plot", tmp_path / "x.png")
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")
    assert dataset.budget().remaining == 0
