"""A draft is what a careful person would have written, and it accepts its own sample."""

import tomllib

import pandas as pd
import pytest

import crypte
from crypte.files import schema_as_toml
from crypte.owner.drafting import draft_schema
from tests.support.data import ADULT_COLUMNS, public_file


def drafted(path, **options):
    schema, left_out = draft_schema(path, **options)
    written = tomllib.loads(schema_as_toml(schema))
    report = crypte.check(path, written, **options)
    assert (report.bad_cells, report.cut_rows, report.clamped) == ([], 0, {})
    return written, left_out


@pytest.fixture
def column(saved):
    def draft(cells, **options):
        path = saved("x;y\n" + "".join(f"{cell};a\n" for cell in cells.split("|")))
        return drafted(path, **options)[0]["columns"]["x"]

    return draft


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("042|0042|250", {"values": ["0042", "042", "250"]}),
        ("042.1|250.0", {"values": ["042.1", "250.0"]}),
        ("0|0.5|7", {"bounds": [0, 8], "step": 0.1}),
        ("10|N|25", {"range": [10, 25], "missing": ["N"]}),
        ("10|**|2500|", {"bounds": [0, 3000], "missing": ["**"]}),
        (
            "|".join(map(str, range(20, 40))) + "|keine Angabe",
            {"range": [20, 39], "missing": ["keine Angabe"]},
        ),
        ("1|2|10|many", {"values": ["1", "2", "10", "many"]}),
        ("1|2|3+", {"values": ["1", "2", "3+"]}),
        ("2020-03-01|x|2020-05-01", {"bins": ["2020-01-01", "2021-01-01"], "missing": ["x"]}),
        ("80%|12,5 %", {"bounds": [0, 100], "step": 0.1, "unit": "%"}),
        ("March|April|January", {"values": ["January", "March", "April"]}),
        ("Dez.|Okt.|Mai", {"values": ["Mai", "Okt.", "Dez."]}),
        ("Fri|Other|Sun|Mon", {"values": ["Mon", "Fri", "Sun", "Other"]}),
        ("May|Ann|June|Zoe", {"values": ["Ann", "June", "May", "Zoe"]}),
    ],
)
def test_a_column(column, cells, expected):
    assert column(cells) == expected


def test_two_readings_are_asked_about(column):
    with pytest.raises(crypte.InvalidInput, match=r"'x', '16/07/35'.*--century"):
        column("16/07/35|25/01/36")
    bins = column("16/07/35|25/01/36", century=1920)["bins"]
    assert bins == ["1935-01-01", "1936-01-01", "1937-01-01"]
    with pytest.raises(crypte.InvalidInput, match="--decimal"):
        column("1.234|2.500")
    assert column("1.234|2.500", decimal=",") == {"bounds": [0, 3000]}


def test_typed_numbers_have_one_reading(tmp_path):
    pd.DataFrame({"x": [1.234, 2.345]}).to_parquet(path := tmp_path / "t.parquet")
    assert drafted(path)[0]["columns"] == {"x": {"bounds": [0, 3], "step": 0.001}}


def test_a_repeated_name_leaves_the_rest(saved):
    schema, left_out = drafted(saved("note,age,Note\na,30,b\nc,40,d\n"))
    assert schema["columns"] == {"age": {"range": [30, 40]}}
    assert list(left_out) == ["note", "Note"]


@pytest.mark.parametrize("name", ["id", "PatientID", "subject no", "id_paciente"])
def test_a_repeating_id_is_the_person(saved, name):
    rows = "".join(f"{n},{who},{n % 2},a\n" for n, who in enumerate([7, 7, 8, 9, 7, 9, 5]))
    schema, left_out = drafted(saved(f"visit_id,{name},ward_id,x\n{rows}"))
    assert schema["person"] == {"id": name, "max_rows": 3}
    assert (list(schema["columns"]), list(left_out)) == (["x"], ["visit_id", "ward_id"])


def test_a_cap_that_would_refuse_the_sample_waits_for_the_decimal_mark(saved):
    path = saved("id,x\n1,1.5\n1,2.5\n2,1.234\n")
    assert "--decimal" in drafted(path)[1]["id"]
    assert drafted(path, decimal=".")[0]["person"] == {"id": "id", "max_rows": 2}


def test_the_id_of_a_group_is_no_person(saved):
    rows = "".join(f"{n},{n % 2},a\n" for n in range(9))
    assert "person" not in drafted(saved(f"staff_id,ward_id,x\n{rows}"))[0]


def test_a_row_of_totals_shapes_nothing(saved):
    schema, _ = draft_schema(saved(",pay\nA,10\nB,20\nTotal,30\n"))
    assert schema.columns["pay"].range == (10, 20)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("adult.data", {"names": ADULT_COLUMNS}),
        ("adult.test", {"names": ADULT_COLUMNS}),
        ("penguins_raw.csv", {}),
        ("pums_california_1000.csv", {}),
        ("steak-risk-survey.csv", {"header_rows": 2}),
    ],
)
def test_a_public_file_fits_its_draft(name, options):
    assert len(drafted(public_file(name), **options)[0]["columns"]) > 5
