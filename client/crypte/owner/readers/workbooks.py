"""Excel and OpenDocument workbooks."""

import hashlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from crypte.owner.batches import Batch
from crypte.owner.options import ReadOptions
from crypte.owner.readers.grids import HEAD_ROWS, Grid, Header, Row, find_header
from crypte.owner.readers.headers import Wanted
from crypte_common.errors import InvalidInput


def read_workbook(
    path: Path, wanted: Wanted, options: ReadOptions, content: "hashlib._Hash"
) -> Iterator[Batch]:
    sheet, header = _find_sheet(path, wanted, options)
    for batch in Grid(_rows(sheet), header, wanted, content, all_text=False).batches(lambda: 0):
        batch.done = batch.numbers[-1] / (sheet.total_height + 1) if batch.numbers else batch.done
        yield batch


def workbook_names(path: Path, options: ReadOptions) -> Row:
    return _find_sheet(path, None, options)[1].names


def _find_sheet(
    path: Path, wanted: Wanted | None, options: ReadOptions
) -> tuple[CalamineSheet, Header]:
    """The one sheet that has the schema's columns."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
            if options.sheet not in (None, *names):
                raise InvalidInput(f"{path} has no sheet {options.sheet!r}, only {names}.")
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=True)
                for name in ([options.sheet] if options.sheet else names)
            ]
    except CalamineError as error:
        raise InvalidInput(f"{path} cannot be read as a workbook: {error}.") from None
    found = [
        (sheet, find_header(list(islice(_rows(sheet), HEAD_ROWS)), wanted, options))
        for sheet in sheets
        if sheet.height
    ]
    if not found:
        raise InvalidInput(f"{path} is empty.")
    needed = 1 if options.names else len(wanted or ())
    fitting = [sheet.name for sheet, header in found if header.score[0] >= needed]
    if wanted and len(fitting) > 1:
        raise InvalidInput(f"The sheets {fitting} all have the columns. Choose one (--sheet).")
    return max(found, key=lambda each: each[1].score)


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    """A cell that is merged over several rows counts for each of them."""
    left, height = (sheet.start or (0, 0))[1], sheet.total_height
    merged_down = {
        (row, column - left)
        for (top, column), (bottom, _) in sheet.merged_cell_ranges or ()
        for row in range(top + 1, min(bottom, height) + 1)
    }
    rows_with_merges = {row for row, _ in merged_down}
    above: Row = []
    # Without `preserve_errors`, #N/A would pass for an empty cell.
    rows: Iterator[Row] = sheet.iter_rows(preserve_errors=True)
    for index, cells in enumerate(rows):
        row: Row = [getattr(cell, "value", cell) for cell in cells]
        if index in rows_with_merges:
            row = [above[i] if (index, i) in merged_down else cell for i, cell in enumerate(row)]
        yield (above := row)
