"""Excel and OpenDocument workbooks, as their owner sees them."""

import hashlib
import warnings
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from zipfile import ZipFile, is_zipfile

from openpyxl.utils import get_column_letter

from crypte.owner.batches import Batch, RowMarks
from crypte.owner.options import ReadOptions
from crypte.owner.readers.books import ods, xls, xlsb, xlsx
from crypte.owner.readers.books.sheets import Place, Selection, Sheet
from crypte.owner.readers.grids import HEAD_ROWS, Grid, Header, Row, find_header
from crypte.owner.readers.headers import Wanted, found_in, locate, required
from crypte.owner.readers.streams import check_expansion
from crypte_common.errors import InvalidInput

_ARCHIVES = {"content.xml": ods.sheets, "xl/workbook.bin": xlsb.sheets}
_UNCOMPUTED = "#UNCOMPUTED!"
_SAVE_AGAIN = "Open it in a spreadsheet program, and save it as .xlsx"


class Workbook:
    """The one sheet that has the schema's columns."""

    def __init__(self, path: Path, wanted: Wanted | None, options: ReadOptions) -> None:
        self._path, self._options = path, options
        hidden: dict[str, bool] = {}

        def selected(name: str, is_hidden: bool) -> bool:
            hidden[name] = is_hidden
            return name == options.sheet if options.sheet else not is_hidden

        found = [
            (sheet, find_header(list(islice(sheet.rows(sheet.shown), HEAD_ROWS)), wanted, options))
            for sheet in _load(path, selected)
            if sheet.cells
        ]
        if options.sheet not in (None, *hidden):
            raise InvalidInput(f"{path} has no sheet {options.sheet!r}, only {list(hidden)}.")
        unread = [name for name in hidden if hidden[name] and not options.sheet]
        hint = f" The hidden sheets {unread} are read only by name (--sheet)." if unread else ""
        if not found:
            raise InvalidInput(f"{path} is empty.{hint}")
        fitting = [sheet.name for sheet, header in found if _fits(header, wanted or {}, options)]
        if wanted and len(fitting) > 1:
            raise InvalidInput(f"The sheets {fitting} all have the columns. Choose one (--sheet).")
        self._sheet, self._header = max(
            found, key=lambda each: (each[0].name in fitting, each[1].score)
        )
        self.sheet_name, self._columns = self._sheet.name, self._sheet.columns()
        self._unseen = set() if options.sheet else self._sheet.hidden_columns
        if wanted and hint:
            try:
                locate(self._header.names, wanted)
            except InvalidInput as error:
                raise InvalidInput(f"{error}{hint}") from None

    def names(self) -> Row:
        columns = dict(enumerate(self._columns))
        return [n for i, n in enumerate(self._header.names) if columns.get(i) not in self._unseen]

    def batches(self, wanted: Wanted, content: hashlib._Hash) -> Iterator[Batch]:
        sheet, mark = self._sheet, self._options.decimal or "."
        read, height = self._read_columns(wanted), sheet.height
        replaced = {place: text.replace(".", mark) for place, text in sheet.shown.items()}
        replaced |= {place: _UNCOMPUTED for place in sheet.uncomputed if place[1] in read}
        for batch in self._batches(replaced, wanted, hashlib.sha256() if replaced else content):
            for name, cells in batch.cells.items():
                if _UNCOMPUTED in cells:
                    raise InvalidInput(
                        f"{self._path} has a formula that was never computed, in row "
                        f"{batch.numbers[cells.index(_UNCOMPUTED)]}, column {name!r}. "
                        f"{_SAVE_AGAIN}, once it has recalculated all formulas."
                    )
            batch.done = batch.numbers[-1] / height if batch.numbers else batch.done
            yield batch
        if replaced:  # stored receipts know a workbook by its values, without their formats
            deque(self._batches({}, wanted, content), maxlen=0)

    def _batches(
        self, replaced: dict[Place, str], wanted: Wanted, content: hashlib._Hash
    ) -> Iterator[Batch]:
        sheet = self._sheet
        marks = RowMarks(frozenset(sheet.hidden_rows), frozenset(sheet.adding_up))
        rows, options = sheet.rows(replaced), self._options
        grid = Grid(rows, self._header, wanted, content, False, marks=marks, options=options)
        return grid.batches(lambda: 0)

    def _read_columns(self, wanted: Wanted) -> set[int]:
        places = found_in(self._header.names[: len(self._columns)], wanted)
        read = {self._columns[indices[0]]: name for name, indices in places.items()}
        for column in sorted(read.keys() & self._unseen):
            raise InvalidInput(
                f"Column {get_column_letter(column)}, {read[column]!r}, is hidden. Show it, or "
                f"name its sheet to read hidden columns too (--sheet {self.sheet_name!r})."
            )
        return set(read)


def _fits(header: Header, wanted: Wanted, options: ReadOptions) -> bool:
    if options.names:
        return header.score[0] > 0
    return found_in(header.names, wanted).keys() >= set(required(wanted))


def _load(path: Path, selected: Selection) -> list[Sheet]:
    """The content tells the format, since programs save one under the name of another."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            reader = xls.sheets
            # An .xls file may hold an archive too, for its theme.
            if file.read(2) == b"PK" and is_zipfile(file):
                archive = ZipFile(file)
                check_expansion(path, sum(part.file_size for part in archive.infolist()))
                names = archive.namelist()
                reader = next((_ARCHIVES[name] for name in _ARCHIVES if name in names), xlsx.sheets)
            file.seek(0)
            return list(reader(file, selected))
        except InvalidInput:
            raise
        except Exception as error:  # the libraries raise errors of any type on a damaged file
            raise InvalidInput(
                f"{path} cannot be read as a workbook: {error}. {_SAVE_AGAIN}, with no password."
            ) from None
