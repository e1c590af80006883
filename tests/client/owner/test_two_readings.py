"""Codes, percentages, dates and ids that can be read in two ways."""

import json
import tomllib
from datetime import date
from decimal import Decimal

import pytest

import crypte
from crypte.files import load_schema, schema_as_toml
from tests.client.owner.reading import check_cells, values
from tests.client.owner.test_cells import MONEY, days
from tests.support.data import EXACT

SHARE = {"bounds": [-100, 100], "step": "0.1", "unit": "%"}
BORN = {"bins": ["1900-01-01", "2000-01-01", "2030-01-01"], "names": ["old", "young"]}


def problems(cells, column, **options):
    return [cell.problem for cell in check_cells(cells, column, **options).bad_cells]


def check_ids(ids, **keys):
    schema = {"columns": {"x": {"range": [0, 1]}}, "person": {"id": "id", "max_rows": 2, **keys}}
    return crypte.check([{"id": each, "x": 1} for each in ids], schema)


def test_keys_that_are_not_used_are_not_in_the_json():
    columns = {"a": {"range": [0, 1]}, "b": {"bounds": [0, 1]}, "c": {"bins": [0, 1]}}
    schema = load_schema({"columns": columns, "person": {"id": "id", "max_rows": 2}})
    dumped = json.loads(schema.model_dump_json())
    assert dumped["person"] == {"id": "id", "max_rows": 2}
    assert not any("unit" in column for column in dumped["columns"].values())


def test_the_keys_survive_toml():
    person = {"id": "id", "max_rows": 2, "case_matters": False, "zeros_matter": True}
    schema = load_schema({"columns": {"x": SHARE}, "person": person})
    again = load_schema(tomllib.loads(schema_as_toml(schema)))
    assert (again.person.model_dump(), again.columns["x"].unit) == (person, "%")


def test_percentages_are_read_under_their_unit():
    cells = ["80%", "50 %", "%5", "12,5%", "(3%)", "0.8%", 0, 40]
    assert values(cells, SHARE) == [80, 50, 5, Decimal("12.5"), -3, Decimal("0.8"), 0, 40]
    assert values(["80%"], {"range": [0, 100], "unit": "%"}) == [80]
    assert values(["80%"], {"bins": [0, 50, "inf"], "unit": "%"}) == ["[50, inf)"]


@pytest.mark.parametrize("column", [{"bounds": [0, 100]}, {"range": [0, 100]}, {"bins": [0, 100]}])
def test_a_percentage_needs_the_unit(column):
    assert 'unit = "%"' in problems(["80%"], column)[0]


@pytest.mark.parametrize("bare", ["0.8", 0.8, 1])
def test_a_bare_fraction_is_asked_about(bare):
    [cell] = check_cells([bare, *[50] * 5000, "80%"], SHARE).bad_cells
    assert (cell.row, "with its sign" in cell.problem) == (1, True)
    assert len(problems([bare, 0.5, 0, 1.05], SHARE)) == 2
    assert values([bare, 50], SHARE) == [Decimal(str(bare)), 50]


def test_codes_match_as_texts():
    column = {"values": ["042", "250", "1.1", "1.10"], "other": "rest"}
    cells = ["0042", "042", "042.0", 250.0, "1.1", "1.10", "43"]
    assert values(cells, column) == ["rest", "042", "rest", "250", "1.1", "1.10", "rest"]
    assert problems(["0042"], {"values": ["042"]})


@pytest.mark.parametrize("other", [{}, {"other": "rest"}])
@pytest.mark.parametrize(
    ("declared", "cell"),
    [
        *[(["042"], "42"), (["042"], "42.0"), (["42"], "042"), (["042", "42"], 42)],
        *[(["1.10"], "1.1"), (["1.1"], "1.10"), (["1.1", "1.10"], 1.1), (["1"], "+1")],
        *[(["1000"], "1E3"), (["1E3"], "1000"), (["250", "250.1"], "250.0"), (["80%"], 0.8)],
    ],
)
def test_a_cell_that_equals_a_code_only_as_a_number_is_refused(declared, cell, other):
    [problem] = problems([cell], {"values": declared, **other})
    assert repr(declared[0]) in problem


def test_a_number_is_a_code_only_if_it_can_be_no_other():
    assert values([42, "7.0"], {"values": ["042", "7"]}) == ["042", "7"]
    assert len(problems([42, "7.0"], {"values": ["042", "7"], "other": "rest"})) == 2


def test_other_takes_no_changed_value():
    assert problems([date(2020, 1, 5)], {"values": ["1-5"], "other": "rest"})
    assert problems(["099"], {"values": ["042"], "other": "rest", "missing": [99]})
    assert problems(["80%"], {"values": [80], "other": 0})


def test_accountants_numbers():
    cells = ["123.00-", "$ -", " $-   ", "- €", "'-12", "1.234,50- €", "12,-", "1.200,-", "$5-"]
    assert values(cells, MONEY) == [-123, 0, 0, 0, -12, Decimal("-1234.5"), 12, 1200, -5]
    assert len(problems(["-", "-12-", "(12-)", "$", "1-2"], MONEY)) == 5


@pytest.mark.parametrize(
    "cell",
    [
        *["15JAN2020", "15jan20", "15JAN2020:15:29:24", "2020Jan15", "'2020-01-15"],
        "Wed Jan 15 2020 15:29:24 GMT-0500 (EST)",
        "Wed Jan 15 2020 23:29:24 GMT+0100 (Mitteleuropäische Normalzeit)",
        *["Wed, 15 Jan 2020 15:29:24 GMT", "Wed Jan 15 15:29:24 EST 2020", "1/15/2020 3:29 PM EST"],
    ],
)
def test_dates_as_programs_write_them(cell):
    assert days([cell]) == [date(2020, 1, 15)]


def test_a_stated_order_holds_with_a_named_month():
    assert days(["20-Jan-21"], dates="ymd") == [date(2020, 1, 21)]


def test_the_century_is_asked_for_where_it_matters():
    assert "--century" in problems(["25/01/01"], BORN)[0]
    assert values(["25/01/01"], BORN, century=1900) == ["old"]
    assert values(["25/01/01"], BORN, century=1920, dates="dmy") == ["young"]
    assert values(["25/01/45", "2001-01-25", "29/02/00"], BORN, dates="dmy") == [
        *["old", "young", "young"]
    ]
    assert check_cells(["25/01/01"], {"bins": ["1900-01-01", "2030-01-01"]}).ok


def test_an_open_century_does_not_rule_an_order_out():
    assert problems(["25/01/31"], BORN)


@pytest.mark.parametrize(
    ("ids", "key"), [(["aB1", "Ab1"], "case_matters"), (["007", "7"], "zeros_matter")]
)
def test_the_schema_says_whether_similar_ids_are_one_person(ids, key):
    [cell] = check_ids(ids).bad_cells
    assert (cell.row, key in cell.problem) == (2, True)
    for matters, people in [(True, 2), (False, 1)]:
        report = check_ids(ids, **{key: matters})
        assert (report.ok, report.people) == (True, people)


def test_an_id_may_be_a_number_unless_zeros_matter():
    report = check_ids([7, "7", 7.0, "7.0", " 7", "008", "008"])
    assert (report.ok, report.people) == (True, 2)
    assert not check_ids([7, "007"], zeros_matter=True).ok


@pytest.mark.parametrize("rounded", ["1234567890123450", 1234567890123450000, "123457000000"])
def test_rounded_ids_are_refused(rounded):
    assert "lost digits" in check_ids([rounded, "5", rounded]).bad_cells[0].problem
    assert check_ids([rounded, rounded, "1234567890123456789"]).ok


def test_empty_rows_take_only_the_room_that_is_left(client, new_dataset):
    columns = {"x": {"values": ["A"], "missing": []}, "n": {"bounds": [0, 9], "missing": []}}
    visits = {"ada": [None, None, 1, 2, 4], "bo": [None, None, 0], "cy": [None]}
    rows = [{"id": who, "x": None, "n": n} for who, each in visits.items() for n in each]
    dataset = new_dataset({"columns": columns, "person": {"id": "id", "max_rows": 2}})
    receipt = dataset.upload(rows)
    assert (receipt.rows, receipt.report.cut_rows) == (6, 4)
    answer = client.sql(f"SELECT COUNT(*), COUNT(n), SUM(n) FROM {dataset.name}", epsilon=EXACT)
    assert list(answer.rows) == [(5, 3, 3)]
