"""What single cells mean."""

import enum
import random
from bisect import bisect_right
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import crypte
from tests.client.owner.reading import check_cells, values

MONEY = {"bounds": [-2_000_000, 2_000_000], "step": "0.001"}
FIRST_DAY = date(2019, 1, 1)
DAYS = {"bins": [FIRST_DAY + timedelta(n) for n in range(1100)]}
CITIES = {"values": ["Zürich", "New York", "A"], "other": "Elsewhere", "missing": []}


def days(cells, **options):
    return [date.fromisoformat(label[1:11]) for label in values(cells, DAYS, **options)]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("30.0", "30"),
        ("1e+05", "100000"),
        ("1,5E3", "1500"),
        (" +7 ", "7"),
        ("007", "7"),
        (".5", "0.5"),
        ("12,5", "12.5"),
        ("0,125", "0.125"),
        ("1,234.5", "1234.5"),
        ("1.234,5", "1234.5"),
        ("1,234,567", "1234567"),
        ("1\N{NO-BREAK SPACE}234,5", "1234.5"),
        ("1\N{RIGHT SINGLE QUOTATION MARK}234.5", "1234.5"),
        ("\N{MINUS SIGN}3", "-3"),
        ("($1,200.50)", "-1200.5"),
        ("12,50 €", "12.5"),
        ("\N{FULLWIDTH DIGIT FOUR}2", "42"),
    ],
)
def test_spellings_of_numbers(text, number):
    assert values([text], MONEY) == [Decimal(number)]


@pytest.mark.parametrize(
    "cell",
    [
        *["1,23,4", "1.2.3", "1 2", "1_000", "0x10", "12%", "5k", "--5", "e5", "10¹", "1e99999"],
        *[True, [1], {"a": 1}, b"1", 1j, date(2020, 1, 1), timedelta(1), np.timedelta64(1, "ns")],
        *[Decimal("sNaN"), Decimal("Infinity"), pd.NA, pd.NaT],
    ],
    ids=repr,
)
def test_what_is_no_number_is_a_bad_cell(cell):
    assert [bad.row for bad in check_cells([1, cell, 1], MONEY).bad_cells] == [2]


def test_huge_and_tiny_numbers_are_clamped_or_rounded():
    cells = ["1e999", -(10**5000), 1e308, Decimal("1e999999999"), Decimal("1e-999999999")]
    assert values(cells, {"bounds": [-5, 9]}) == [9, -5, 9, 9, 0]
    assert check_cells(cells, {"range": [0, 9]}).bad_count == 5
    assert check_cells(cells, {"bounds": [-5, 9]}).notes() == [
        "Values of x clamped to the bounds: 4.",
        "Values of x rounded to the step: 1.",
    ]


@pytest.mark.parametrize("form", [str, float, Decimal, lambda text: text.replace(".", ",")])
@pytest.mark.parametrize(("step", "high"), [("0.01", 90), ("0.25", 80), ("5", 95), ("1e-9", 99)])
def test_wide_numbers_agree_with_exact_arithmetic(form, step, high):
    rng, unit = random.Random(1), Fraction(step)
    texts = [f"{rng.uniform(-100, 100):.{rng.choice([0, 1, 2, 3, 4, 10])}f}" for _ in range(1500)]
    cells, column = list(map(form, texts)), {"bounds": [-50, high], "step": step}
    within = [min(max(Fraction(text), -50), high) for text in texts]
    assert values(cells, column) == [round(number / unit) * unit for number in within]
    report = check_cells(cells, column)
    assert report.clamped["x"] == sum(not -50 <= Fraction(text) <= high for text in texts)
    assert report.rounded["x"] == sum(number % unit != 0 for number in within)


@pytest.mark.parametrize("form", [str, float, np.float32])
def test_a_bin_holds_its_lower_edge(form):
    texts = [f"{n / 100:.2f}" for n in range(-100, 200)]
    column = {"bins": ["-inf", 0, 0.3, 0.7, "inf"], "names": list("abcd")}
    edges = [0, Fraction("0.3"), Fraction("0.7")]
    expected = ["abcd"[bisect_right(edges, Fraction(text))] for text in texts]
    assert values(map(form, texts), column) == expected


def test_the_last_edge_is_outside():
    report = check_cells([0, 9.9, 10, -0.1], {"bins": [0, 5, 10]})
    assert [cell.row for cell in report.bad_cells] == [3, 4]


def test_a_formulas_last_bit_does_not_count():
    assert values([1 - 0.9], {"bins": [0, 0.1, 1], "names": ["low", "high"]}) == ["high"]
    assert values([0.57 * 100], {"range": [0, 99]}) == [57]


def test_an_ambiguous_number_is_refused_with_both_meanings_and_the_option():
    [cell] = check_cells(["7", "1,234"], MONEY).bad_cells
    assert cell.row == 2
    assert "1234 or 1.234" in cell.problem
    assert "--decimal" in cell.problem
    assert values(["1,234"], MONEY, decimal=".") == [1234]
    assert values(["1,234"], MONEY, decimal=",") == [Decimal("1.234")]
    assert "does not fit" in check_cells(["1,5"], MONEY, decimal=".").bad_cells[0].problem


@pytest.mark.parametrize(("mark", "meaning"), [(",", "1.234"), (".", "1234")])
def test_two_distant_cells_settle_the_decimal_mark(mark, meaning):
    filler, witnesses = ["1"] * 5000, [f"2{mark}5", f"3{mark}5"]
    assert values(["1,234", *filler, *witnesses], MONEY)[0] == Decimal(meaning)
    assert values([*witnesses, *filler, "1,234"], MONEY)[-1] == Decimal(meaning)


@pytest.mark.parametrize("witness", ["13/06/2020", "06/13/2020"])
def test_one_row_never_decides_how_the_others_are_read(witness):
    assert check_cells(["03/04/2020"] * 10 + [witness], DAYS).bad_count == 10


def test_one_person_never_decides_how_the_others_are_read():
    schema = {"columns": {"x": MONEY}, "person": {"id": "id", "max_rows": 2}}
    rows = [{"id": 1, "x": "2,5"}, {"id": 1, "x": "3,5"}, {"id": 2, "x": "1,234"}]
    assert [cell.row for cell in crypte.check(rows, schema).bad_cells] == [3]
    assert crypte.check(rows, schema, decimal=",").ok


def test_cells_that_contradict_each_other_settle_nothing():
    report = check_cells(["2.5", "3.5", *["1"] * 5000, "1.234", "2,5"], MONEY)
    assert [cell.row for cell in report.bad_cells] == [5003]


def test_rows_that_cannot_be_read_twice_are_not_left_with_a_wrong_guess():
    rows = ({"x": cell} for cell in ["1,234", *["1"] * 5000, "2,5", "3,5"])
    assert [cell.row for cell in crypte.check(rows, {"columns": {"x": MONEY}}).bad_cells] == [1]


@pytest.mark.parametrize(
    "pattern",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y"],
        *["%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%m/%d/%Y 11:59 PM"],
        *["%Y-%m-%dT23:59:59.5-08:00", "%Y-%m-%d 00:00:00", "%d.%m.%Y 8:15"],
    ],
)
def test_spellings_of_dates(pattern):
    truth = [FIRST_DAY + timedelta(n) for n in range(0, 1099, 17)]
    assert days([day.strftime(pattern) for day in truth]) == truth


def test_typed_dates_keep_the_day_of_their_own_time_zone():
    evening = datetime(2020, 3, 4, 23, tzinfo=timezone(timedelta(hours=-8)))
    cells = [evening, pd.Timestamp(evening), np.datetime64("2020-03-04T23:00", "ns"), 20200304]
    elsewhere = evening.astimezone(timezone(timedelta(hours=1)))
    assert days([*cells, elsewhere]) == [date(2020, 3, 4)] * 4 + [date(2020, 3, 5)]


def test_an_ambiguous_date_is_refused_unless_its_bin_is_the_same():
    [cell] = check_cells(["03/04/2020"], DAYS).bad_cells
    assert "2020-04-03 or 2020-03-04" in cell.problem
    assert "--dates" in cell.problem
    assert days(["03/04/2020"], dates="dmy") == [date(2020, 4, 3)]
    assert days(["03/04/2020"], dates="mdy") == [date(2020, 3, 4)]
    assert check_cells(["03/04/2020"], {"bins": ["2020-01-01", "2021-01-01"]}).ok


def test_a_year_out_of_range_does_not_turn_the_date_round():
    assert check_cells(["20/05/30", "15/05/20"], DAYS).bad_count > 0


@pytest.mark.parametrize("cell", ["2020-02-30", "2020-13-01", "2020", "March 2020", 43900, 1.5])
def test_what_is_no_date_is_a_bad_cell(cell):
    assert "is not a date" in check_cells([cell], DAYS).bad_cells[0].problem


def test_values_match_whatever_their_case_spacing_and_typography():
    column = {"values": ["Côte d'Ivoire", "18-29"], "aliases": {"18-29": ["young", 1]}}
    curly = "CO\N{COMBINING CIRCUMFLEX ACCENT}TE  d\N{RIGHT SINGLE QUOTATION MARK}ivoire\u200b"
    young = enum.Enum("Age", {"A": "young"}).A
    cells = [curly, "18\N{EN DASH}29", " Young", 1.0, "01", young]
    assert values(cells, column) == ["Côte d'Ivoire", *["18-29"] * 5]


def test_booleans():
    column = {"boolean": True, "aliases": {"true": ["oui"]}, "missing": []}
    cells = [True, "TRUE", "y", 1, 1.0, "Oui", np.False_, "No", "0.0", None]
    assert values(cells, column) == [True] * 6 + [False] * 3 + [None]
    assert check_cells([2, "maybe"], column).bad_count == 2


@pytest.mark.parametrize(
    "column", [{"range": [-99, 9]}, {"bounds": [0, 9]}, {"bins": ["-inf", 0, 9]}, CITIES]
)
def test_a_missing_code_is_null_in_every_type(column):
    cells = ["-99", -99, -99.0, "-99,0", Decimal("-99.00"), np.int8(-99), float("nan"), " ", None]
    assert values(cells, column | {"missing": [-99, "NaN"]}) == [None] * len(cells)


def test_a_missing_date_is_null_in_every_spelling():
    cells = ["1900-01-01", datetime(1900, 1, 1), "1 Jan 1900", pd.NaT, np.datetime64("NaT", "D")]
    assert values(cells, DAYS | {"missing": ["1900-01-01"]}) == [None] * 5


def test_other_takes_undeclared_values_and_the_owner_sees_which():
    cells = ["Oslo", "Oslo", "A-", 7, "zürich", ""]
    assert values(cells, CITIES) == [*["Elsewhere"] * 4, "Zürich", None]
    assert check_cells(cells, CITIES).notes() == [
        "Values of x counted as the other value: 4.",
        "The commonest other values of x: 'Oslo', 'A-', '7'.",
    ]


@pytest.mark.parametrize(
    "cell",
    ["#N/A", "#DIV/0!", "NA", "null", "Total", "Zurich", "New-York", "Zürich.", np.nan, pd.NA, []],
    ids=repr,
)
def test_other_does_not_take_errors_nulls_or_misspellings(cell):
    assert check_cells([cell], CITIES).bad_count == 1


def test_a_bad_cell_comes_with_the_nearest_value():
    [city] = check_cells(["New Yrok"], {"values": ["Zürich", "New York"]}).bad_cells
    [age] = check_cells([130], {"range": [1, 100]}).bad_cells
    assert city.problem.endswith("the nearest is 'New York'")
    assert age.problem.endswith("the nearest is 100")


def test_all_bad_cells_are_counted_and_the_first_are_listed():
    report = check_cells(["x"] * 5000, {"range": [0, 1]})
    assert report.bad_count == 5000
    assert [cell.row for cell in report.bad_cells] == list(range(1, 1001))
