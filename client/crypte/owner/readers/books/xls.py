"""Excel's format from before 2007, through xlrd."""

import io
import struct
from collections.abc import Iterator
from typing import IO, Any

import xlrd
from openpyxl.styles.numbers import is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from crypte.owner.readers.books.sheets import Selection, Sheet

_FORMULA, _END_OF_SHEET = 0x06, 0x0A
_AREAS = (0x25, 0x45, 0x65)
_FIRST_TOKEN = 22  # its offset in a formula's record


def sheets(file: IO[bytes], selected: Selection) -> Iterator[Sheet]:
    with xlrd.open_workbook(
        file_contents=file.read(),
        logfile=io.StringIO(),
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
    ) as book:
        for index in range(book.nsheets):
            source = book.sheet_by_index(index)
            if selected(source.name, bool(source.visibility)):
                sheet = _sheet(book, source)
                _note_formulas(sheet, book, index)
                yield sheet
            book.unload_sheet(index)


def _sheet(book: Any, source: Any) -> Sheet:
    sheet = Sheet(source.name)
    for row, cells in enumerate(source.get_rows(), 1):
        for column, cell in enumerate(cells, 1):
            if cell.ctype not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
                number_format = (style and style.format_str) or ""
                sheet.put(row, column, _value(cell, book, number_format), number_format)
    sheet.hidden_rows = {index + 1 for index, row in source.rowinfo_map.items() if row.hidden}
    sheet.hidden_columns = {index + 1 for index, each in source.colinfo_map.items() if each.hidden}
    sheet.merged_down = [(left + 1, top + 1, end) for top, end, left, _ in source.merged_cells]
    return sheet


def _value(cell: Any, book: Any, number_format: str) -> object:
    if cell.ctype == xlrd.XL_CELL_DATE:
        epoch = MAC_EPOCH if book.datemode else WINDOWS_EPOCH
        return from_excel(cell.value, epoch, is_timedelta_format(number_format))
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code[cell.value]
    return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value


def _note_formulas(sheet: Sheet, book: Any, index: int) -> None:
    """xlrd gives only their results, so this looks at their records ([MS-XLS] 2.4.127)."""
    places = set()
    book._position = book._sh_abs_posn[index]
    while (record := book.get_record_parts())[0] != _END_OF_SHEET:
        kind, length, data = record
        if kind == _FORMULA:
            row, column = struct.unpack_from("<2H", data)
            places.add((row + 1, column + 1))
            if length > _FIRST_TOKEN + 8 and data[_FIRST_TOKEN] in _AREAS:
                top, bottom, left, right = struct.unpack_from("<4H", data, _FIRST_TOKEN + 1)
                if top < bottom and left & 0xFF == right & 0xFF == column:
                    sheet.adding_up.add(row + 1)
    # The format does not say whether results were computed. A library leaves them all 0 or empty.
    if not any(sheet.cells[row].get(column) for row, column in places):
        sheet.uncomputed = places
