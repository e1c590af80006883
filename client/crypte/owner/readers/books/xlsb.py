"""Excel's binary format. calamine gives the values, and the records of [MS-XLSB] the rest."""

import io
import struct
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS
from python_calamine import CalamineWorkbook

from crypte.owner.readers.books.sheets import Place, Selection, Sheet

_ROW, _FORMAT, _STYLE, _COLUMNS, _SHEET, _MERGE, _CELL_STYLES = 0, 44, 47, 60, 156, 176, 617
_FILLED_CELLS, _FORMULA = range(2, 12), 9
_AREAS, _FIRST_TOKEN = (b"\x25", b"\x45", b"\x65"), 22
_MOST_EMPTY_CELLS = 10**7  # calamine keeps every cell between the outermost ones


def sheets(file: IO[bytes], selected: Selection) -> Iterator[Sheet]:
    book, archive = CalamineWorkbook.from_filelike(file), ZipFile(file)
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.bin.rels"))
    parts = {link.get("Id"): link.get("Target", "") for link in links}
    formats = _number_formats(archive)
    entries = [data for kind, data in _records(archive, "workbook.bin") if kind == _SHEET]
    for name, entry in zip(book.sheet_names, entries, strict=True):
        part = parts.get(_text(entry, 8), "")
        if part.startswith("worksheets/") and selected(name, entry[0] != 0):
            styles = _layout(sheet := Sheet(name), _records(archive, part))
            source = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = source.to_python(False, preserve_errors=True, empty_as_none=True)
            for row, cells in enumerate(rows, 1):
                for column, cell in enumerate(cells, 1):
                    if cell is not None:
                        number_format = formats.get(styles.get((row, column), 0), "")
                        sheet.put(row, column, getattr(cell, "value", cell), number_format)
            yield sheet


def _layout(sheet: Sheet, records: Iterator[tuple[int, bytes]]) -> dict[Place, int]:
    """Notes what is hidden, merged or summed, and returns each filled cell's style."""
    styles, row = {}, 0
    for kind, data in records:
        if kind == _ROW:
            row = int.from_bytes(data[:4], "little") + 1
            if data[11] & 0x10:
                sheet.hidden_rows.add(row)
        elif kind in _FILLED_CELLS:
            column, style = struct.unpack_from("<2I", data)
            styles[row, column + 1] = style & 0xFFFFFF
            if kind == _FORMULA and data[_FIRST_TOKEN : _FIRST_TOKEN + 1] in _AREAS:
                top, bottom, left, right = struct.unpack_from("<2I2H", data, _FIRST_TOKEN + 1)
                if top < bottom and left & 0x3FFF == right & 0x3FFF == column:
                    sheet.adding_up.add(row)
        elif kind == _COLUMNS and data[16] & 1:
            left, right = struct.unpack_from("<2I", data)
            sheet.hidden_columns.update(range(left + 1, min(right, 0x3FFF) + 2))
        elif kind == _MERGE:
            top, bottom, left = struct.unpack_from("<3I", data)
            sheet.merged_down.append((left + 1, top + 1, bottom + 1))
    height, width = (max((place[axis] for place in styles), default=0) for axis in (0, 1))
    if height * width - len(styles) > _MOST_EMPTY_CELLS:
        raise ValueError(f"the cells of {sheet.name!r} lie too far apart for the binary format")
    return styles


def _number_formats(archive: ZipFile) -> dict[int, str]:
    codes, styles = dict(BUILTIN_FORMATS), list[int]()
    for kind, data in _records(archive, "styles.bin"):
        if kind == _FORMAT:
            codes[int.from_bytes(data[:2], "little")] = _text(data, 2)
        elif kind == _CELL_STYLES:
            styles.clear()  # those before it are named styles, to which no cell refers
        elif kind == _STYLE:
            styles.append(int.from_bytes(data[2:4], "little"))
    return {index: codes.get(code, "") for index, code in enumerate(styles)}


def _records(archive: ZipFile, part: str) -> Iterator[tuple[int, bytes]]:
    stream = io.BytesIO(data := archive.read(f"xl/{part}"))
    while stream.tell() < len(data):
        yield _seven_bit_number(stream), stream.read(_seven_bit_number(stream))


def _seven_bit_number(stream: IO[bytes]) -> int:
    [byte] = stream.read(1)
    return byte if byte < 0x80 else byte & 0x7F | _seven_bit_number(stream) << 7


def _text(data: bytes, offset: int) -> str:
    [length] = struct.unpack_from("<I", data, offset)
    return data[offset + 4 : offset + 4 + 2 * length].decode("utf-16-le")
