"""Tables of the old shape, after a revision has added columns."""

import json

import openpyxl
import pandas as pd
import pytest

import crypte
from tests.support.data import AMPLE_BUDGET, EXACT

OLD = {"site": {"values": ["North", "South"]}, "days": {"range": [1, 9], "missing": []}}
WARD = {"ward": {"values": ["A", "B"], "missing": [], "headers": ["Station"]}}
ROWS = [{"site": "North", "days": 2}, {"site": "South", "days": 5}]
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "json": lambda frame, path: path.write_text(json.dumps(frame.to_dict("records"))),
}
KINDS = ["dicts", "frame", *WRITERS]


def source(kind, rows, folder):
    if kind not in WRITERS:
        return rows if kind == "dicts" else pd.DataFrame(rows)
    WRITERS[kind](pd.DataFrame(rows), path := folder / f"rows.{kind}")
    return path


def grown_by(new_dataset, columns):
    dataset = new_dataset({"columns": OLD})
    dataset.revise({"columns": OLD | columns})
    dataset.accept_terms(epsilon=AMPLE_BUDGET)
    return dataset


@pytest.fixture(scope="module")
def checked(new_dataset):
    return grown_by(new_dataset, WARD | {"days2": {"bounds": [0, 99], "missing": []}})


def test_an_absent_column_is_null_and_the_receipt_says_so(client, new_dataset, tmp_path):
    dataset = grown_by(new_dataset, WARD)
    receipt = dataset.upload(source("csv", ROWS, tmp_path))
    assert receipt.report.notes() == [
        "The table has no column ward, which a revision added. It is NULL in every row."
    ]
    assert not dataset.upload([ROWS[0], ROWS[1] | {"station": "B"}]).report.notes()
    sql = f"SELECT ward, COUNT(*) FROM {dataset.name} GROUP BY ward"
    assert dict(client.sql(sql, epsilon=EXACT).rows) == {"A": 0, "B": 1, None: 3}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_may_lack_new_columns_but_no_old_one(checked, kind, tmp_path):
    report = checked.check(source(kind, ROWS, tmp_path))
    assert (report.ok, report.rows, report.absent_columns) == (True, 2, ["ward", "days2"])
    with pytest.raises(crypte.InvalidInput, match="has no column 'days'"):
        checked.check(source(kind, [{"site": "North"}], tmp_path))
    with pytest.raises(crypte.InvalidInput, match=r"no column 'ward'.*but it has 'wrad'"):
        checked.check(source(kind, [row | {"wrad": "A"} for row in ROWS], tmp_path))


@pytest.mark.parametrize("header", ["Wards", "Ward no.", "patient_ward", "wardName", "Statoin"])
def test_a_near_miss_does_not_become_null(checked, header):
    rows = [row | {header: "A"} for row in ROWS]
    with pytest.raises(crypte.InvalidInput, match=f"but it has {header!r}"):
        checked.check(rows)
    assert checked.check([row | {"ward": None} for row in rows]).ok


def test_a_column_that_comes_late_among_dicts_is_read(checked):
    report = checked.check([*ROWS * 3000, ROWS[0] | {"ward": "Z"}])
    assert (report.absent_columns, report.bad_cells[0].row) == (["days2"], 6001)


def test_sheets_of_both_shapes_need_a_choice(checked, tmp_path):
    book = openpyxl.Workbook()
    for name, rows in {
        "old": [["site", "days"], ["North", 1]],
        "new": [["site", "days", "ward"], ["North", 1, "A"]],
    }.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path := tmp_path / "both.xlsx")
    with pytest.raises(crypte.InvalidInput, match="Choose one"):
        checked.check(path)


def test_a_new_column_without_missing_is_required(new_dataset):
    dataset = grown_by(new_dataset, {"flag": {"boolean": True}})
    with pytest.raises(crypte.InvalidInput, match="A revision added 'flag' without `missing`"):
        dataset.upload(ROWS)
    assert dataset.uploads() == []
