"""Excel's present format, through openpyxl."""

from collections.abc import Iterator
from typing import IO, Any
from xml.etree import ElementTree

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from crypte.owner.readers.books.sheets import Selection, Sheet, adds_up

_TRUE = ("1", "true")


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """`load_workbook` gives a cell's formula or its result, and hidden rows only in memory."""

    def parse_cell(self, element: ElementTree.Element) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        if cell["data_type"] == "e" and cell["value"] == "#GETTING_DATA":
            cell["value"] = "#DATA!"  # the one error that is not spelled like the others
        if element.find(FORMULA_TAG) is not None:
            formula = self.parse_formula(element)
            cell["formula"] = getattr(formula, "text", str(formula))
            if cell["value"] is None and element.get("t") == "str":
                cell["value"] = ""
        return cell


def sheets(file: IO[bytes], selected: Selection) -> Iterator[Sheet]:
    reader = ExcelReader(file, read_only=True, keep_links=False)
    reader.read_manifest()
    reader.read_strings()
    reader.read_workbook()
    apply_stylesheet(reader.archive, book := reader.wb)
    custom = dict(enumerate(book._number_formats, BUILTIN_FORMATS_MAX_SIZE))
    formats = {
        index: (BUILTIN_FORMATS | custom).get(style.numFmtId, "")
        for index, style in enumerate(book._cell_styles)
    }
    stale = _awaits_calculation(reader.archive.read(reader.parser.workbook_part_name))
    for entry, part in reader.parser.find_sheets():
        if part.Type.endswith("/worksheet") and selected(entry.name, entry.state != "visible"):
            with reader.archive.open(part.target) as source:
                dates = book.epoch, book._date_formats, book._timedelta_formats
                parser = _Parser(source, reader.shared_strings, True, *dates)
                yield _sheet(entry.name, parser, formats, stale)


def _awaits_calculation(workbook_xml: bytes) -> bool:
    """Libraries leave this request, and a spreadsheet program clears it. openpyxl's own object
    has it set even where the file does not."""
    return any(
        not {each.get("fullCalcOnLoad"), each.get("forceFullCalc")}.isdisjoint(_TRUE)
        or each.get("calcOnSave", "1") not in _TRUE
        for each in ElementTree.fromstring(workbook_xml).iterfind("{*}calcPr")
    )


def _sheet(name: str, parser: _Parser, formats: dict[int, str], stale: bool) -> Sheet:
    sheet = Sheet(name)
    for row, cells in parser.parse():
        if _is_hidden(parser.row_dimensions.pop(str(row), {}), "ht"):
            sheet.hidden_rows.add(row)
        for cell in cells:
            column, value = cell["column"], cell["value"]
            if "formula" in cell:
                if value is None or (stale and value in (0, "", "0")):
                    sheet.uncomputed.add((row, column))
                if adds_up(cell["formula"], row, column):
                    sheet.adding_up.add(row)
                value = "" if value is None else value
            if value is not None:
                value = unescape(value) if isinstance(value, str) else value
                sheet.put(row, column, value, formats.get(cell["style_id"], ""))
    for span in parser.column_dimensions.values():
        if _is_hidden(span, "width"):
            sheet.hidden_columns.update(range(int(span["min"]), int(span["max"]) + 1))
    merges = parser.merged_cells.mergeCell if parser.merged_cells else ()
    sheet.merged_down = [(each.min_col, each.min_row, each.max_row) for each in merges]
    return sheet


def _is_hidden(attributes: dict[str, str], size: str) -> bool:
    return attributes.get("hidden") in _TRUE or not float(attributes.get(size, 1))
