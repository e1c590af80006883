"""Answers as files for a spreadsheet, in which no text can run as a formula."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TextIO

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(file: TextIO, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    csv.writer(file).writerows(map(_inert, row) for row in (columns, *rows))


def csv_file(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> bytes:
    write_csv(text := io.StringIO(), columns, rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles all but ASCII


def _inert(cell: object) -> object:
    return (
        f"'{cell}"
        if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
        else cell
    )


def write_workbook(path: Path, sheets: Mapping[str, Sequence[Sequence[object]]]) -> None:
    import xlsxwriter

    with path.open("wb") as file, xlsxwriter.Workbook(file) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            sheet.autofit()
