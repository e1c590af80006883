"""Columns of dates and long lists, as an owner reads them."""

import tomllib
from datetime import date, datetime

import pytest

import crypte
from crypte.files import load_schema, schema_as_toml
from crypte.owner.consent.additions import additions
from crypte.sandbox.rehearsal import made_up_table
from tests.client.owner.reading import check_cells, values

DAYS = {"dates": ["2015-01-01", "2035-12-31"]}
CODES = {"values": [f"C{n:04}" for n in reversed(range(5000))], "missing": ["?"]}


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31",
        "31/01/2024",
        "1/31/24",
        "31 Jan 2024",
        "2024-01-31T23:59:00",
        date(2024, 1, 31),
        datetime(2024, 1, 31, 8),
    ],
)
def test_a_date_is_read_in_each_spelling(cell):
    assert values([cell], DAYS) == [date(2024, 1, 31)]


def test_both_bounds_and_null_are_held():
    cells, column = [*DAYS["dates"], "", "31/12/9999"], DAYS | {"missing": ["9999-12-31"]}
    assert values(cells, column) == [date(2015, 1, 1), date(2035, 12, 31), None, None]
    assert str(check_cells(cells, column).columns["x"]) == "2015-01-01 to 2035-12-31. NULLs: 2."


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("2014-12-31", "not a date from 2015-01-01 to 2035-12-31"),
        ("2036-01-01", "not a date from 2015-01-01 to 2035-12-31"),
        ("2023-02-29", "not a date"),
        ("5%", "not a date"),
        (45322, "day number"),
        ("03/04/2020", "--dates"),
    ],
)
def test_a_bad_date_is_refused_with_its_cause(cell, cause):
    (bad,) = check_cells([cell], DAYS).bad_cells
    assert cause in str(bad)


def test_the_order_of_day_and_month_is_given_or_learnt():
    assert values(["03/04/2020"], DAYS, dates="mdy") == [date(2020, 3, 4)]
    assert values(["03/04/2020", "25/04/2020", "26/04/2020"], DAYS)[0] == date(2020, 4, 3)


def test_a_year_that_fits_two_centuries_needs_one():
    born = {"dates": ["1900-01-01", "2035-12-31"]}
    assert "--century" in str(check_cells(["31 Jan 24"], born).bad_cells[0])
    assert values(["31 Jan 24"], born, century=1900) == [date(1924, 1, 31)]


def test_a_long_list_is_read_and_summarised():
    cells, column = ["c4999", "C0000", "?", "C4999", "old"], CODES | {"aliases": {"C0007": ["old"]}}
    assert values(cells, column) == ["C4999", "C0000", None, "C4999", "C0007"]
    summary = check_cells(cells, column).columns["x"]
    assert (summary.nulls, summary.commonest[0]) == (1, ("C4999", 2))
    assert "5,000 declared values" in str(check_cells(["C5000"], column).bad_cells[0])
    assert values(["C5000"], column | {"other": "Another"}) == ["Another"]


def test_a_schema_is_printed_and_rehearsed():
    schema = load_schema({"columns": {"day": DAYS, "code": CODES}})
    assert "dates = [2015-01-01, 2035-12-31]" in (text := schema_as_toml(schema))
    assert load_schema(tomllib.loads(text)) == schema
    assert crypte.check(made_up_table(schema, 200), schema).bad_cells == []


def test_owners_are_told_of_wider_dates():
    wider = {"dates": ["2010-01-01", "2035-12-31"]}
    old, new = (load_schema({"columns": {"day": each}}) for each in (DAYS, wider))
    assert list(additions(old, new)) == ["the wider dates 2010-01-01 to 2035-12-31 for 'day'"]


def test_values_come_from_a_file_beside_the_schema(saved):
    saved("042\r\n\r\n B01.9 \r\n", "icd.txt", "utf-8-sig")
    schema = load_schema(saved('[columns.x]\nvalues_file = "icd.txt"', "s.toml"))
    assert schema == load_schema({"columns": {"x": {"values": ["042", "B01.9"]}}})


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('values_file = "absent.txt"', "Cannot use .*absent.txt"),
        ('values_file = "../icd.txt"', "beside"),
        ("values_file = 1", "beside"),
        ('values_file = "wide.txt"', "UTF-8"),
        ('values_file = "wide.txt"\nvalues = ["a"]', "both"),
    ],
)
def test_a_bad_file_of_values_is_refused(saved, keys, cause):
    saved("A00", "wide.txt", "utf-16")
    with pytest.raises(crypte.InvalidInput, match=cause):
        load_schema(saved(f"[columns.x]\n{keys}", "s.toml"))
