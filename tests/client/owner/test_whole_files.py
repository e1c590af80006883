"""Files in which a reader, the judgement of rows and the reading of cells must work together."""

import openpyxl
import pandas
import pyreadstat
import pytest

import crypte

PAY = {"columns": {"pay": {"bounds": [0, 1000], "missing": [""]}}}
SHARE = {"columns": {"share": {"bounds": [0, 100], "step": 0.001, "unit": "%"}}}


def saved(tmp_path, rows, change):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(path := tmp_path / "book.xlsx")
    return path


def test_a_workbooks_hidden_row_counts_only_if_the_owner_says_so(tmp_path):
    def hide(sheet):
        sheet.row_dimensions[4].hidden = True

    path = saved(tmp_path, [["Staff"], ["name", "pay"], ["A", 110], ["B", 230], ["C", 70]], hide)
    [stop] = crypte.check(path, PAY).bad_cells
    assert (stop.row, "--hidden-rows" in stop.problem) == (4, True)
    assert [crypte.check(path, PAY, hidden_rows=each).rows for each in ("skip", "keep")] == [2, 3]
    assert crypte.check(path, PAY, hidden_rows="skip").sheet == "Sheet"


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_a_workbooks_percentages_are_what_it_shows(tmp_path, new_dataset, client, decimal):
    def as_percent(sheet):
        for [cell] in sheet["A2:A4"]:
            cell.number_format = "0%"

    dataset = new_dataset(SHARE)
    dataset.upload(
        saved(tmp_path, [["share"], [0.8], [0.5], [0.12345]], as_percent), decimal=decimal
    )
    total = client.sql(f"SELECT SUM(share) FROM {dataset.name}", epsilon=10**8).value
    assert total == pytest.approx(142.345)


def test_codes_stay_with_their_rows_when_a_labelled_row_is_skipped(tmp_path, new_dataset, client):
    frame = pandas.DataFrame({"job": [1.0, 2.0, 2.0], "pay": [10.0, 20.0, 45.0]})
    labels = {"job": {1.0: "Care", 2.0: "Sales"}}
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", variable_value_labels=labels)
    dataset = new_dataset({"columns": {"job": {"range": [1, 2]}} | PAY["columns"]})
    dataset.upload(path, skip_rows=[1])
    found = client.sql(f"SELECT job, SUM(pay) FROM {dataset.name} GROUP BY job", epsilon=10**8)
    assert [tuple(row) for row in found.rows] == [(1, 0), (2, 65)]


def test_a_name_that_recurs_beside_a_chance_mean_is_a_record():
    rows = [(10, "Ann", 266), (11, "Bo", 2.5), (10, "Cy", 44.5), (9, "Di", 143.5), (8, "Bo", 173.5)]
    table = [{"grade": grade, "name": name, "flag": 1, "pay": pay} for grade, name, pay in rows]
    report = crypte.check(table, {"columns": {"grade": {"range": [0, 20]}}})
    assert (report.ok, report.rows) == (True, 5)
