"""Tables that people lay out by hand, in text files and spreadsheets: find the header, read on."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from crypte.owner.batches import BATCH_ROWS, Batch, Wanted, found_in, locate, text_of
from crypte.owner.options import ReadOptions
from crypte.owner.report import BadCell
from crypte_common.columns import fold

Row = Sequence[Any]

HEAD_ROWS = 200  # the header must be among these
_NO_HEADER_HINT = "If the file has no header row, give the names of its columns (--names)."


@dataclass(frozen=True)
class Header:
    """The best candidate for the header among a grid's first rows."""

    names: Row
    first_data: int  # the index of the row after it
    score: tuple[int, int]  # compares readings of one file: columns found, then width
    given: bool = False  # by the owner, for a file that has none


def find_header(head: Sequence[Row], wanted: Wanted | None, options: ReadOptions) -> Header:
    """With no `wanted` to look for, the header is the first of the widest rows."""
    if options.names:
        # A title fills one cell. Any other row is data, even one of the wrong length.
        titles = min(1, len(options.names) - 1)
        start = next((i for i, row in enumerate(head) if _filled(row) > titles), 0)
        fitting = sum(_width(row) <= len(options.names) <= len(row) for row in head)
        return Header(options.names, start, (fitting, 0), given=True)
    candidates = (
        Header(row, index + options.header_rows, (len(found_in(row, wanted or {})), _filled(row)))
        for index, row in enumerate(head)
    )
    return max(candidates, key=lambda header: header.score, default=Header([], 0, (0, 0)))


class Grid:
    """The rows below a header, as batches. `content` digests them, whatever the file's format."""

    def __init__(
        self,
        rows: Iterator[Row],
        header: Header,
        wanted: Wanted,
        content: "hashlib._Hash",
        all_text: bool,
    ) -> None:
        self._places = locate(header.names, wanted, _NO_HEADER_HINT)
        self._rows, self._header, self._content = rows, header, content
        self._all_text = all_text
        self._width, self._length = _width(header.names), len(header.names)
        self._folded = [fold(text_of(name)) for name in header.names[: self._width]]
        self._filled_names = _filled(header.names)
        self._key = min(self._places.values())
        self._gap: list[int] = []  # empty rows of a one-column table, until data follows them

    def batches(self, done: Callable[[], float]) -> Iterator[Batch]:
        number = sum(1 for _ in islice(self._rows, self._header.first_data))
        titles = number - (not self._header.given)
        yield Batch([], dict.fromkeys(self._places, ()), skipped_rows=titles)
        while rows := list(islice(self._rows, BATCH_ROWS)):
            batch = Batch(range(number + 1, number + len(rows) + 1), {}, done(), self._all_text)
            number += len(rows)
            if not self._all_plain(rows):
                rows = self._sift(rows, batch)
            cells = chain.from_iterable(rows)
            text = "\0".join(chain(cells if self._all_text else map(text_of, cells), [""]))
            self._content.update(text.encode(errors="replace"))
            batch.cells = {n: list(map(itemgetter(i), rows)) for n, i in self._places.items()}
            yield batch

    def _all_plain(self, rows: list[Row]) -> bool:
        """A quick test, at C speed, that no row is ragged, empty or another header."""
        if self._gap or self._width < self._length or set(map(len, rows)) != {self._length}:
            return False
        keys = {text_of(key).strip().casefold() for key in set(map(itemgetter(self._key), rows))}
        return keys.isdisjoint(["", text_of(self._header.names[self._key]).strip().casefold()])

    def _sift(self, rows: list[Row], batch: Batch) -> list[Row]:
        kept: dict[int, Row] = {}
        for number, row in zip(batch.numbers, rows, strict=True):
            if not _width(row) and not self._is_quoted_null(row):
                if self._filled_names == 1:
                    self._gap.append(number)
                batch.skipped_rows += 1
            elif not self._width <= len(row) or _width(row) > self._length:
                problem = f"it has {len(row)} cells, but the table has {self._width} columns"
                batch.bad_rows.append(BadCell(number, None, problem))
            elif self._is_header(row):
                batch.skipped_rows += 1
            else:
                batch.gaps += self._gap
                self._gap.clear()
                kept[number] = row
        batch.numbers = list(kept)
        return list(kept.values())

    def _is_quoted_null(self, row: Row) -> bool:
        """CSV writers put `""` for an empty cell that is alone in its row."""
        return self._all_text and self._length == 1 and row == [""]

    def _is_header(self, row: Row) -> bool:
        """Files that were joined end to end repeat it, each perhaps with a byte-order mark."""
        cells = (fold(text_of(cell).lstrip("\ufeff")) for cell in row)
        return all(cell == name for cell, name in zip(cells, self._folded, strict=False))


def _filled(row: Row) -> int:
    return sum(1 for cell in row if text_of(cell).strip())


def _width(row: Row) -> int:
    """The row's length without the empty cells at its end."""
    width = len(row)
    while width and not text_of(row[width - 1]).strip():
        width -= 1
    return width
