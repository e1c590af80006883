"""OpenDocument spreadsheets. Their XML states each cell's type, value and visibility outright."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import product
from typing import IO
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from crypte.owner.readers.books.sheets import Selection, Sheet, adds_up

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)
_CALC_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_LAST_ROW, _LAST_COLUMN = 2**24, 2**14
_MOST_REPEATS = 10**7
_OWN_SHEET = re.compile(r"\[\.([$\w]+)(?:(:)\.([$\w]+))?\]")


def sheets(file: IO[bytes], selected: Selection) -> Iterator[Sheet]:
    hidden_styles, sheet, row, column = set(), Sheet(""), 1, 1
    with ZipFile(file) as archive, archive.open("content.xml") as content:
        for _, element in iterparse(content):
            hidden = element.get(_TABLE + "visibility", "visible") != "visible"
            if element.tag == _STYLE + "style":
                if any(each.get(_TABLE + "display") == "false" for each in element):
                    hidden_styles.add(element.get(_STYLE + "name"))
            elif element.tag == _TABLE + "table-column":
                columns = _run(element, "columns", column, _LAST_COLUMN)
                sheet.hidden_columns.update(columns if hidden else ())
                column = columns.stop
            elif element.tag == _TABLE + "table-row":
                rows = _run(element, "rows", row, _LAST_ROW)
                if _put_row(sheet, element, rows) and hidden:
                    sheet.hidden_rows.update(rows)
                row = rows.stop
                element.clear()
            elif element.tag == _TABLE + "table":
                sheet.name = element.get(_TABLE + "name", "")
                if selected(sheet.name, element.get(_TABLE + "style-name") in hidden_styles):
                    yield sheet
                sheet, row, column = Sheet(""), 1, 1


def _run(element: Element, of: str, start: int, last: int) -> range:
    repeats = int(element.get(f"{_TABLE}number-{of}-repeated", 1))
    return range(start, min(start + repeats, last + 1))


def _put_row(sheet: Sheet, element: Element, rows: range) -> bool:
    columns, filled = range(1, 1), False
    for cell in element:
        columns = _run(cell, "columns", columns.stop, _LAST_COLUMN)
        if (height := int(cell.get(_TABLE + "number-rows-spanned", 1))) > 1:
            sheet.merged_down.append((columns.start, rows.start, rows.start + height - 1))
        value, formula = _value(cell), cell.get(_TABLE + "formula", "")
        if cell.tag != _TABLE + "table-cell" or (value == "" and not formula):
            continue
        if len(rows) * len(columns) > _MOST_REPEATS:
            raise ValueError(f"row {rows.start} repeats a cell over {_MOST_REPEATS:,} times")
        filled, percent = True, cell.get(_OFFICE + "value-type") == "percentage"
        formula = _OWN_SHEET.sub(r"\1\2\3", formula.partition("=")[2])
        # A spreadsheet program saves the text that it showed, beside the value.
        unseen = formula and value in (0, "") and cell.find(_TEXT + "p") is None
        for row, column in product(rows, columns):
            sheet.put(row, column, value, "0%" if percent else "")
            if unseen:
                sheet.uncomputed.add((row, column))
            if formula and adds_up(formula, row, column):
                sheet.adding_up.add(row)
    return filled


def _value(cell: Element) -> object:
    kind = cell.get(_OFFICE + "value-type")
    text = "\n".join(map(_text, cell.iterfind(_TEXT + "p")))
    if cell.get(_CALC_TYPE) == "error":
        return text if text.startswith("#") else "#VALUE!"
    if kind in ("float", "percentage", "currency"):
        return float(cell.get(_OFFICE + "value") or 0)
    if kind == "date":
        return datetime.fromisoformat(cell.attrib[_OFFICE + "date-value"])
    if kind == "boolean":
        return cell.get(_OFFICE + "boolean-value", "").lower() in ("true", "1")
    return cell.get(_OFFICE + "string-value") or text


def _text(element: Element) -> str:
    if element.tag in (_TEXT + "s", _TEXT + "tab", _TEXT + "line-break"):
        return " "
    return (element.text or "") + "".join(_text(each) + (each.tail or "") for each in element)
