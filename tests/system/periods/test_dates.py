"""A period takes only the rows of its dates."""

import asyncio
import secrets
from datetime import date, datetime

import pandas as pd
import pytest

import crypte
from tests.support.data import AMPLE_BUDGET, EXACT

SCHEMA = {"columns": {"icu": {"boolean": True}}}
Q1, Q2 = ("2026-01-01", "2026-03-31"), (date(2026, 4, 1), date(2026, 6, 30))


def create(client, schema=SCHEMA, **options):
    options = {"period": "Q1", "dates": Q1, "date_column": "admitted", "key_bits": 2048} | options
    name = f"dated_{secrets.token_hex(4)}"
    return client.create_dataset(name, schema, budget=AMPLE_BUDGET, **options)


@pytest.fixture(scope="module")
def dated(client):
    (dataset := create(client)).open_period("Q2", dates=Q2)
    return dataset


def problems(dataset, cells, **options):
    rows = [{"icu": True, "Admitted": cell} for cell in cells]
    report = dataset.check(rows, period="Q2", **options)
    return {cell.row: cell.problem for cell in report.bad_cells}


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-04-01", "2026-06-30", "20260501", "1 May 2026", "May 1, 2026", "01MAY26"],
        ["2026-04-01T00:00:00Z", "2026-06-30 23:59:59.999-05:00", "2026-05-01"],
        ["30/06/2026 23:59", "1/4/2026 0:00", "13.04.2026 10:00:01", "01-Apr-2026 9:30 PM"],
        [date(2026, 4, 1), datetime(2026, 6, 30, 23, 59), pd.Timestamp("2026-05-01")],
        ["2026-04-01 00:00", "2026-06-30 23:59"],
        ["05/06/2026"],  # inside, in either order
    ],
)
def test_dates_inside_pass_in_every_spelling(dated, cells):
    assert problems(dated, cells) == {}


def test_each_refusal_has_its_place_and_cause(dated):
    cells = ["2026-03-31 23:59", "2026-07-01", "", "soon", "2026-04-31", "46120", "31-Mar-26"]
    found = problems(dated, [*cells, "2026-05-01 10:00 or so\n2026-05-01"])
    outside = "is outside the period 'Q2', 2026-04-01 to 2026-06-30"
    assert found[1] == f"'2026-03-31 23:59' {outside}. It belongs to the period 'Q1'"
    assert found[2] == f"'2026-07-01' {outside}"
    assert found[3].startswith("it is empty, but every row needs a date")
    assert all("is not a date" in found[row] for row in (4, 5, 6, 8))
    assert "day number" in found[6]
    assert found[7].endswith("'Q1'")


def test_the_period_never_decides_the_order_of_day_and_month(dated):
    assert "--dates" in problems(dated, ["03/04/2026"])[1]
    assert problems(dated, ["03/04/2026"], dates="dmy") == {}
    assert problems(dated, ["03/04/2026"], dates="mdy")[1].endswith("'Q1'")
    assert list(problems(dated, ["04/03/2026", "25/04/2026", "26/04/2026"])) == [1]
    assert problems(dated, ["04/03/2026", "04/25/2026", "04/26/2026"]) == {}
    assert "outside" in problems(dated, ["01-May-26"], century=1900)[1]


def test_a_cumulative_export_sends_nothing(client, tmp_path):
    (dataset := create(client)).open_period("Q2", dates=Q2)
    days = [date(2026, 2, 1), date(2026, 3, 31), date(2026, 4, 1)]
    frame = pd.DataFrame({"admitted": days, "icu": [True, False, True]})
    dataset.upload(frame[:2], period="Q1")
    frame.to_excel(path := tmp_path / "year.xlsx", index=False)
    with pytest.raises(crypte.BadCells, match=r"row 3, column admitted: .*period 'Q1'") as refusal:
        dataset.upload(path, period="Q2")
    assert (refusal.value.report.bad_count, len(dataset.uploads())) == (2, 1)
    assert list(dataset.check(frame[2:], period="Q2").columns) == ["icu"]
    dataset.upload(frame[2:], period="Q2")
    sql = f"SELECT period, COUNT(*) FROM {dataset.name} WHERE icu GROUP BY period"
    assert client.sql(sql, epsilon=EXACT).rows == (("Q1", 1), ("Q2", 1))


def test_the_column_and_the_period_must_be_given(dated):
    for call in (dated.check, dated.upload):
        with pytest.raises(crypte.InvalidInput, match=r"no column 'admitted'.*'Q2' needs each"):
            call({"icu": True}, period="Q2")
        with pytest.raises(crypte.InvalidInput, match="several open periods"):
            call({"icu": True, "admitted": "2026-05-01"})


def test_a_column_of_the_schema_may_hold_the_dates(client):
    column = {"bins": ["2026-01-01", "2026-02-01", "2027-01-01"], "missing": [], "headers": ["Tag"]}
    dataset = create(client, {"columns": {"admitted": column}})
    assert dataset.check({"Tag": "2026-03-31"}).ok
    report = dataset.check([{"Tag": "2026-04-01"}, {"Tag": None}])
    assert [cell.row for cell in report.bad_cells] == [1, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"date_column": None}, "date_column="),
        ({"dates": None}, "first day and its last"),
        ({"dates": "2026-01-01"}, "first day and its last"),
        ({"dates": Q1[::-1]}, "before the first"),
        ({"dates": ("1/2/2026", "2026-03-31")}, "first"),
        ({"period": None}, "need a `period`"),
    ],
)
def test_bad_dates_make_no_dataset(client, options, cause):
    with pytest.raises(crypte.InvalidInput, match=cause):
        create(client, **options)


def test_periods_without_blocking(client):
    async def run():
        async with crypte.connect_async(client.profile) as connected:
            dataset = await create(connected)
            await dataset.open_period("Q2", dates=Q2)
            row = {"icu": True, "admitted": "2026-01-01"}
            assert not (await dataset.check(row, period="Q2")).ok
            first = await dataset.upload(row, period="Q1")
            assert (await dataset.upload(row | {"icu": False}, replace=first)).period == "Q1"
            await dataset.drop_period("Q1")
            return await dataset.periods()

    assert [(p.name, p.state, p.dates.last, p.budget.spent) for p in asyncio.run(run())] == [
        ("Q1", "dropped", date(2026, 3, 31), 0),
        ("Q2", "open", Q2[1], 0),
    ]
