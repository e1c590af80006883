"""Tables that people lay out by hand, in text files and spreadsheets: find the header, read on."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from crypte.owner.batches import BATCH_ROWS, Batch, RowMarks, WholeRows
from crypte.owner.cells.spellings import number_readings, text_of
from crypte.owner.doubts.finder import NOTE, TOTALS
from crypte.owner.doubts.sieve import sift
from crypte.owner.doubts.wording import is_bare_total
from crypte.owner.options import ReadOptions
from crypte.owner.readers.headers import Wanted, found_in, locate
from crypte.owner.report import BadCell
from crypte_common.schema.columns import fold

Row = Sequence[Any]

HEAD_ROWS = 200  # the header must be among these
_NO_HEADER_HINT = "If the file has no header row, give the names of its columns (--names)."
_DATA_ABOVE = "it looks like data, but the row that names the schema's columns is further down"
_REORDERED = (
    "it repeats the header in another order, so the rows below it would be misread. "
    "Give all rows one order, or say --keep-row {} if it is a record"
)
_NO_MARKS, _NO_OPTIONS = RowMarks(), ReadOptions()


@dataclass(frozen=True)
class Header:
    """The best candidate for the header among a grid's first rows."""

    names: Row
    first_data: int  # the index of the row after it
    score: tuple[int, int]  # compares readings of one file: how well it fits, then its width
    titles: int = 0
    doubt: BadCell | None = None
    lone_cells: Sequence[int] = ()


def find_header(head: Sequence[Row], wanted: Wanted | None, options: ReadOptions) -> Header:
    if options.names:
        return _given_header(head, options.names, options.header_rows)
    if not head:
        return Header([], 0, (0, 0))
    if wanted:
        # The first row with most of the names, unless it is a title that happens to be one.
        scores = [(len(found_in(row, wanted)), min(_filled(row), 2)) for row in head]
    else:
        # The first of the fullest rows. pandas leaves the name of its index, in front, empty.
        lengths = Counter(len(row) for row in head if len(row) > 1)
        scores = [(lengths[len(row)], _filled(row[1:]) + bool(_width(row))) for row in head]
    index = scores.index(max(scores))
    names = head[index]
    full = [n for n, row in enumerate(head[:index], 1) if _filled(row) >= max(3, _filled(names))]
    doubt = BadCell(full[1], None, _DATA_ABOVE) if len(full) > 1 else None
    return Header(names, index + (options.header_rows or 1), scores[index], index, doubt)


def _given_header(head: Sequence[Row], names: Row, skipped: int | None) -> Header:
    score = sum(_width(row) <= len(names) <= len(row) for row in head), 0
    if skipped is not None:
        return Header(names, skipped, score, skipped)
    start = next((i for i, row in enumerate(head) if not _is_title(row, len(names))), 0)
    # A spreadsheet pads a title to the table's width, and then it looks like a row of NULLs.
    padded = [n for n, row in enumerate(head[:start], 1) if _width(row) and len(row) >= len(names)]
    return Header(names, start, score, start, lone_cells=padded)


def _is_title(row: Row, columns: int) -> bool:
    if _width(row) != 1:
        return not _width(row) and not (columns == 1 and row == [""])
    return columns > 1 and not number_readings(fold(text_of(row[0])))


class Grid:
    """The rows below a header, as batches. `content` digests them, whatever the file's format."""

    def __init__(
        self,
        rows: Iterator[Row],
        header: Header,
        wanted: Wanted,
        content: hashlib._Hash,
        all_text: bool,
        *,
        marks: RowMarks = _NO_MARKS,
        options: ReadOptions = _NO_OPTIONS,
    ) -> None:
        self._marks, self._options = marks, options
        self._places = locate(header.names, wanted, _NO_HEADER_HINT)
        self._rows, self._header, self._content = rows, header, content
        self._all_text = all_text
        self._names = [fold(text_of(name)) for name in header.names[: _width(header.names)]]
        self._key = min(self._places.values())
        self._length = 0  # of a row; a separator may end every row, or the header, or both
        self._gap: list[int] = []  # empty rows of a one-column table, until data follows them

    def batches(self, done: Callable[[], float]) -> Iterator[Batch]:
        return sift(self._batches(done), self._options, self._marks)

    def _batches(self, done: Callable[[], float]) -> Iterator[Batch]:
        header, nothing = self._header, dict.fromkeys(self._places, ())
        number = sum(1 for _ in islice(self._rows, header.first_data))
        doubts = [header.doubt] if header.doubt else []
        yield Batch(
            [], nothing, skipped_rows=header.titles, bad_rows=doubts, lone_cells=header.lone_cells
        )
        while rows := list(islice(self._rows, BATCH_ROWS)):
            batch = Batch(range(number + 1, number + len(rows) + 1), {}, done())
            number += len(rows)
            rows = self._data(rows, batch)
            cells = chain.from_iterable(rows)
            text = "\0".join(chain(cells if self._all_text else map(text_of, cells), [""]))
            self._content.update(text.encode(errors="replace"))
            batch.cells = {n: list(map(itemgetter(i), rows)) for n, i in self._places.items()}
            batch.whole = self._whole(rows, batch.cells)
            yield batch

    def _data(self, rows: list[Row], batch: Batch) -> list[Row]:
        """The rows that hold data. `batch` is told of the others."""
        lengths = set(map(len, rows))
        if not self._length:
            fitting = (len(row) for row in rows if len(row) >= len(self._names) and _width(row))
            self._length = min(fitting, default=0)
        # Only a row whose key cell is empty or a name can be an empty row or another header.
        keyed = rows if min(lengths) > self._key else (r for r in rows if len(r) > self._key)
        keys = set(map(itemgetter(self._key), keyed))
        suspects = {key for key in keys if fold(text_of(key)) in ("", *self._names)}
        usual = self._length if 0 < self._length <= len(self._header.names) else None
        if lengths == {usual} and not suspects and not self._gap:
            return rows
        kept: dict[int, Row] = {}
        for number, row in zip(batch.numbers, rows, strict=True):
            plain = len(row) == usual and row[self._key] not in suspects
            if plain or self._is_data(row, number, batch):
                batch.gaps += self._gap
                self._gap.clear()
                kept[number] = row if plain else [*row, *[""] * (len(self._names) - len(row))]
        batch.numbers = list(kept)
        return list(kept.values())

    def _is_data(self, row: Row, number: int, batch: Batch) -> bool:
        width, named = _width(row), len(self._header.names)
        # CSV writers put `""` for an empty cell that is alone in its row.
        if not width and not (self._all_text and named == 1 and row == [""]):
            if sum(map(bool, self._names)) == 1 and number not in self._options.skip_rows:
                self._gap.append(number)
        elif number in self._options.skip_rows and (len(row) != self._length or width > named):
            pass  # the sieve skips the others, after it has seen whether a total includes them
        elif len(row) < len(self._names) and (doubt := _short_row_doubt(row)):
            batch.doubts[number] = doubt
            return True
        elif len(row) not in (self._length, named) or width > named:
            problem = f"it has {len(row)} cells, but the table has {len(self._names)} columns"
            advice = f"If it is no record, say --skip-row {number}"
            batch.bad_rows.append(BadCell(number, None, f"{problem}. {advice}"))
            return False
        elif (texts := [fold(text_of(cell)) for cell in row[: len(self._names)]]) != self._names:
            if number in self._options.keep_rows or sorted(texts) != sorted(self._names):
                return True
            batch.bad_rows.append(BadCell(number, None, _REORDERED.format(number)))
            return False
        batch.skipped_rows += 1
        return False

    def _whole(self, rows: list[Row], cells: Mapping[str, Sequence[object]]) -> WholeRows:
        columns = {index: cells[name] for name, index in self._places.items()}

        def column(index: int) -> Sequence[object]:
            if index not in columns:
                columns[index] = list(map(itemgetter(index), rows))
            return columns[index]

        return WholeRows(self._names, column, all(map(all, rows)))


def _short_row_doubt(row: Row) -> str | None:
    """Any other short row may be a record that was cut off, which no blanket choice may skip."""
    first = fold(text_of(row[0]))
    if _width(row) == 1 and not number_readings(first):
        return NOTE
    return TOTALS if is_bare_total(first) else None


def _filled(row: Row) -> int:
    return sum(1 for cell in row if text_of(cell).strip())


def _width(row: Row) -> int:
    """The row's length without the empty cells at its end."""
    width = len(row)
    while width and not text_of(row[width - 1]).strip():
        width -= 1
    return width
