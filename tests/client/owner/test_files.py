"""The same table, however it was saved."""

import csv
import io
import json
import random
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import crypte
from tests.client.owner.reading import faults, read

COLUMNS = {
    "age": {"range": [18, 70]},
    "home_town": {"values": ["Zürich", "Rome, NY"], "missing": []},
    "pay": {"bounds": [0, 10000], "step": "0.01", "missing": []},
}
ROWS = [(30, "Zürich", 1234.5), (41, "Rome, NY", None), (52, None, 7.0)]
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
CLEAN = 'age,home_town,pay\n30,Zürich,1234.5\n41,"Rome, NY",\n52,,7\n'
BODY = CLEAN.partition("\n")[2]
NULLABLE = {name: column | {"missing": []} for name, column in COLUMNS.items()}

LAYOUTS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "semicolons": "sep=;\nage;home_town;pay\n30;Zürich;1.234,5\n41;Rome, NY;\n52;;7\n",
    "tabs": "age\thome_town\tpay\n30\tZürich\t1234,5\n41\tRome, NY\t\n52\t\t7\n",
    "spaces": ' AGE , Home Town, Pay\n30 , zürich , 1234.5\n41, "Rome, NY", \n52, , 7\n',
    "reordered": 'pay,note,home_town,age\n1234.5,"a\nb",Zürich,30\n,,"Rome, NY",41\n7,age,,52\n',
    "title": "Age\nExported:,today\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "separator after every row": CLEAN.replace("\n", ",\n"),
    "separator after data rows": "age,home_town,pay\n" + BODY.replace("\n", ",\n"),
    "separator after the header": "age,home_town,pay,\n" + BODY,
    "joined files": CLEAN.replace("52", "\ufeffage,home_town,pay\n52"),
}


@pytest.fixture
def workbook(tmp_path):
    def save(merged=(), **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        book.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return save


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_of_text(saved, layout):
    assert read(saved(LAYOUTS[layout]), COLUMNS) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_are_recognised_in_short_tables(saved, encoding):
    rng, words = random.Random(0), ["Zürich", "São", "é", "€5", "ß", "Ñ", "x\x1b[0m", "<=50K"]
    for _ in range(25):
        cells = rng.choices(words, k=rng.choice([1, 2, 20]))
        path = saved('"x"\n' + "\n".join(cells), encoding=encoding)
        assert read(path, {"x": {"values": words}}) == [(cell,) for cell in cells]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "cp1252"])
def test_encodings_are_recognised_in_long_tables(saved, encoding):
    text = "\ufeff" * (encoding == "utf-16-be") + "x,y\n" + f"é,{'é' * 1001}\n" * 1200
    assert read(saved(text, encoding=encoding), {"x": {"values": ["é"]}}) == [("é",)] * 1200


def test_any_other_encoding_can_be_named(saved):
    path, columns = saved("x\n" + "Львів", encoding="cp1251"), {"x": {"values": ["Львів"]}}
    assert len(faults(path, columns)) == 1
    assert read(path, columns, encoding="cp1251") == [("Львів",)]
    with pytest.raises(crypte.InvalidInput, match="--encoding"):
        faults(path, columns, encoding="utf-8")


def test_utf_16_without_its_mark_is_not_read_as_empty_cells(saved):
    path, pay = saved("pay\n1\n", encoding="utf-16-le"), {"pay": COLUMNS["pay"]}
    with pytest.raises(crypte.InvalidInput, match="--encoding"):
        faults(path, pay)
    assert read(path, pay, encoding="utf-16-le") == [(1,)]


@pytest.mark.parametrize("title", ["", "Staff list\n\n", "Staff list,,\n,,\n", CLEAN[:18]])
def test_names_for_a_file_without_a_header(saved, title):
    columns = COLUMNS | {"pay": {"bounds": [0, 10000], "step": "0.01"}}
    rows = read(saved(title + "30,Zürich,5\n"), columns, names=list(columns))
    assert rows == [(30, "Zürich", 5)]


def test_decimal_commas_are_not_taken_for_separators_without_a_header(saved):
    columns = {"town": {"values": ["Bern"], "other": "Elsewhere"}, "pay": COLUMNS["pay"]}
    assert read(saved("Bern;1,5\n"), columns, names=list(columns)) == [("Bern", 1.5)]


def test_a_first_row_of_nulls_is_not_taken_for_a_title(saved):
    assert read(saved("30,,\n" + BODY), NULLABLE, names=list(COLUMNS)) == [(30, None, None), *ROWS]
    path, names = saved("Zürich,,\n,30,5\n"), ["home_town", "age", "pay"]
    assert "--header-rows" in faults(path, NULLABLE, names=names)[0]
    assert len(read(path, NULLABLE, names=names, header_rows=0)) == 2
    assert read(path, NULLABLE, names=names, header_rows=1) == [(30, None, 5)]


def test_a_second_header_row_is_pointed_out(saved):
    path = saved("age,home_town,pay\nyears,name,CHF\n" + BODY)
    assert "--header-rows" in faults(path, COLUMNS)[0]
    assert read(path, COLUMNS, header_rows=2) == ROWS


@pytest.mark.parametrize(
    ("row", "cause"),
    [("30,Zürich", "2 cells"), ("30,Zürich,1,234", "4 cells"), ("30,,1,", "4 cells")],
)
def test_a_row_of_another_length_is_never_shifted(saved, row, cause):
    [fault] = faults(saved(CLEAN + row), COLUMNS)
    assert fault.startswith(f"row 5: it has {cause}")


def test_a_row_of_totals_is_not_a_person(saved):
    [fault] = faults(saved("name,pay\nAda,5\nBo,6\nTotal,11\n\n"), {"pay": COLUMNS["pay"]})
    assert fault.startswith("row 4: it looks like a row of totals")


def test_data_above_a_later_header_is_not_taken_for_titles(saved):
    path = saved("years,home_town,pay\n30,Zürich,5\n31,Zürich,6\n" + CLEAN)
    assert "looks like data" in faults(path, COLUMNS)[0]


def test_one_column_files(saved):
    pay = {"pay": COLUMNS["pay"]}
    assert read(saved('pay\n1,5\n""\n7\n\n'), pay) == [(1.5,), (None,), (7,)]
    assert read(saved("age\n30\n\n41\n"), {"age": COLUMNS["age"]}) == [(30,), (41,)]
    for gap in ("", "  "):
        assert faults(saved(f"pay\n1\n{gap}\n7\n"), pay)[0].startswith("row 3: it is empty")


def test_a_column_is_not_lent_to_a_similar_name(saved):
    columns = {"a_b": {"range": [0, 9]}, "ab": {"range": [0, 9]}}
    assert read(saved("ab,a b\n1,2\n"), columns) == [(2, 1)]
    with pytest.raises(crypte.InvalidInput, match="no column 'a_b'"):
        faults(saved("ab\n1\n"), columns)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        *((f"t.{kind}", "", "is empty") for kind in ("csv", "xlsx", "jsonl", "parquet")),
        ("t.csv", "age,home_town,pay\n\n\n", "no rows"),
        ("t.csv", "\n\n", "no column"),
        ("t.csv", BODY, "--names"),
        ("t.csv", CLEAN.replace("pay", "pays"), r"'pay' \(is it 'pays'\?\)"),
        ("t.csv", CLEAN.replace("pay", "pay,Age"), "2 columns named 'age'"),
        ("t.csv", CLEAN + '30,"Zürich,5\n31,,6\n', "unclosed quote"),
        pytest.param("t.csv", CLEAN + "x" * (2**24 + 1), "overlong cell", id="overlong"),
        ("t.xlsx", CLEAN, "workbook"),
        ("t.parquet", CLEAN, "Parquet"),
        ("t.json", json.dumps(RECORDS[0], indent=1), "one whole object a line"),
        ("t.jsonl", '{"age": 30}\n{"age": ', "Line 2"),
        ("t.jsonl", '{"age": 30, "pay": 1}', "no column 'home_town'"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(saved, name, text, cause):
    with pytest.raises(crypte.InvalidInput, match=cause):
        faults(saved(text, name), COLUMNS)


@pytest.mark.parametrize(
    "options",
    [{"encoding": "hex"}, {"names": "age"}, {"header_rows": 0}, {"decimal": ";"}, {"sep": ","}],
)
def test_bad_options_are_refused(saved, options):
    with pytest.raises(crypte.InvalidInput, match="Invalid option"):
        faults(saved(CLEAN), COLUMNS, **options)


def test_what_is_no_table_is_refused(tmp_path):
    for source in (tmp_path, tmp_path / "absent.csv", 5, [1], io.StringIO(CLEAN), pl.LazyFrame()):
        with pytest.raises(crypte.InvalidInput):
            faults(source, COLUMNS)


def test_json_lines_may_leave_out_null_keys(saved):
    lines = [json.dumps({k.upper(): v for k, v in each.items() if v}) for each in RECORDS]
    assert read(saved("\r\n\r\n".join(lines), "t.jsonl", "utf-8-sig"), COLUMNS) == ROWS


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(workbook):
    table = [[], [None, "Staff"], *([None, *row] for row in (COLUMNS, *ROWS))]
    assert read(workbook(notes=[["Read me"]], staff=table), COLUMNS) == ROWS
    path = workbook(q1=table, q2=table[:-1])
    with pytest.raises(crypte.InvalidInput, match="--sheet"):
        faults(path, COLUMNS)
    assert read(path, COLUMNS, sheet="q2") == ROWS[:-1]


def test_a_spreadsheet_error_is_not_null(workbook):
    [fault] = faults(workbook(staff=[[], list(COLUMNS), [30, "Zürich", "#N/A"]]), COLUMNS)
    assert fault.startswith("row 3, column pay: '#N/A'")


def test_a_cell_merged_downwards_counts_for_each_row(workbook):
    rows = [list(COLUMNS), (30, "Zürich", 1), (31, None, 2), (32, None, 3)]
    path = workbook(["C3:C4"], staff=[[], *([None, *row] for row in rows)])
    assert read(path, COLUMNS) == [(30, "Zürich", 1), (31, "Zürich", 2), (32, None, 3)]


def test_a_workbooks_dates_and_booleans(workbook):
    columns = {
        "day": {"bins": ["2020-01-01", "2020-03-04", "2021-01-01"], "names": ["early", "late"]},
        "left": {"boolean": True},
    }
    rows = [list(columns), (date(2020, 3, 4), True), (datetime(2020, 3, 3, 23, 59), False)]
    assert read(workbook(staff=rows), columns) == [("late", True), ("early", False)]


FRAMES = {
    "pandas": lambda: pd.DataFrame(RECORDS, index=[7, 7, 3]),
    "pandas nullable": lambda: pd.DataFrame(RECORDS).convert_dtypes(),
    "pandas on arrow": lambda: pd.DataFrame(RECORDS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categories": lambda: pd.DataFrame(RECORDS).astype("category"),
    "pandas objects": lambda: pd.DataFrame(RECORDS).astype(object).assign(age=[30, "41", 52.0]),
    "pandas sparse": lambda: pd.DataFrame(RECORDS).astype({"pay": pd.SparseDtype(float)}),
    "pandas numbered": lambda: pd.DataFrame([each | {0: 1} for each in RECORDS]),
    "polars": lambda: pl.DataFrame(RECORDS),
    "polars narrow": lambda: pl.DataFrame(RECORDS).cast(
        {"age": pl.UInt8, "home_town": pl.Categorical, "pay": pl.Decimal(8, 2)}
    ),
    "arrow": lambda: pa.Table.from_pylist(RECORDS),
    "arrow dictionary": lambda: pa.table(pd.DataFrame(RECORDS).astype({"home_town": "category"})),
    "dicts": lambda: iter(RECORDS),
    "dict reader": lambda: csv.DictReader(io.StringIO(CLEAN)),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames(kind):
    assert read(FRAMES[kind](), COLUMNS) == ROWS


@pytest.mark.parametrize("kind", ["pandas", "pandas nullable", "polars", "arrow", "parquet"])
def test_narrow_floats_and_timestamps(kind, tmp_path):
    stamps = pd.to_datetime(["2020-03-03 23:59:59.999999999", None])
    frame = pd.DataFrame(
        {"share": np.float32([0.7, np.nan]), "at": stamps, "local": stamps.tz_localize("-08:00")}
    )
    frame["local"] = frame["local"].dt.tz_convert("America/Los_Angeles")
    parquet.write_table(table := pa.table(frame), tmp_path / "t.parquet")
    sources = {
        "pandas": frame,
        "pandas nullable": frame.astype({"share": "Float32"}),
        "polars": pl.DataFrame(table),
        "arrow": table,
        "parquet": tmp_path / "t.parquet",
    }
    day = {"bins": ["2020-03-03", "2020-03-04"], "names": ["third"], "missing": []}
    share = {"bounds": [0, 1], "step": "1e-9", "missing": []}
    rows = read(sources[kind], {"share": share, "at": day, "local": day})
    assert rows == [(Decimal("0.7"), "third", "third"), (None, None, None)]


@pytest.mark.parametrize(("number", "dtype"), [(2**30, pl.Date), (2**62, pl.Datetime("ms"))])
def test_a_date_beyond_the_calendar_is_a_bad_cell(number, dtype):
    column = {"bins": ["2020-01-01", "2021-01-01"], "missing": []}
    assert len(faults(pl.DataFrame({"x": [number, None]}).cast(dtype), {"x": column})) == 1


def test_nan_is_null_only_where_the_library_says_so():
    cells, pay = {"pay": [1.0, float("nan")]}, {"pay": COLUMNS["pay"]}
    assert read(pd.DataFrame(cells), pay) == [(1,), (None,)]
    assert faults(pl.DataFrame(cells), pay)[0].startswith("row 2, column pay: 'nan'")


def test_damaged_files_never_crash(saved, workbook, tmp_path):
    parquet.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "t.parquet")
    lines = saved("\n".join(map(json.dumps, RECORDS)), "t.jsonl")
    rng, refused = random.Random(0), 0
    for path in (saved(CLEAN), lines, workbook(s=[list(COLUMNS), *ROWS]), tmp_path / "t.parquet"):
        whole = path.read_bytes()
        for _ in range(60):
            damaged = bytearray(whole)
            damaged[rng.randrange(len(whole))] = rng.randrange(256)
            path.write_bytes(damaged)
            try:
                refused += bool(faults(path, COLUMNS))
            except crypte.CrypteError:
                refused += 1
    assert refused > 100
