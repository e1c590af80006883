"""A table in one-hot form, ready to encrypt: its totals, and its planes in parts."""

import secrets
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from crypte.owner.cells.codes import Codes
from crypte.owner.contents import Content
from crypte.owner.runs import BLANK, Runs
from crypte.owner.summaries import ColumnSummary, Extremes, slotted_summary
from crypte_common.crypto.paillier import Slots
from crypte_common.encoding.masked_rows import (
    NO_IDS,
    REAL_ROW,
    Ids,
    Planes,
    RowLayout,
    pad,
    plane_bytes,
)
from crypte_common.encoding.totals import Layout
from crypte_common.schema import Schema
from crypte_common.schema.columns import CodesColumn, DigitsColumn

_IN_MEMORY_BYTES = 2**23


class Encoded:
    """Parts wait in a temporary file, under a pad whose seed is only ever in memory."""

    def __init__(self, schema: Schema, earlier: Sequence[Schema] = ()) -> None:
        self._schema, self._layout = schema, RowLayout(schema)
        self._counts = {
            histogram: np.zeros(schema.cells(histogram), np.int64)
            for histogram in schema.histograms
        }
        self._extremes = {
            name: Extremes(column)
            for name, column in schema.columns.items()
            if isinstance(column, DigitsColumn)
        }
        self._long_lists: dict[tuple[str, ...], Codes] = {  # counted for the summary alone
            (name,): np.zeros(column.size, np.int64)
            for name, column in schema.columns.items()
            if isinstance(column, CodesColumn)
        }
        self.contents = [Content(len(s.columns), n) for n, s in enumerate((*earlier, schema))]
        self._waiting: list[Codes] = []
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._seed = secrets.token_bytes(32)
        self.part_rows: list[int] = []
        self._runs = Runs(len(schema.columns), schema.rows_per_person)
        self.rows, self.ids = 0, NO_IDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def add(self, codes: Codes, earlier: Iterable[Codes], ids: Ids) -> None:
        """`codes` has a row for each column of the schema, and a column for each record.
        `earlier` has the same records under each earlier revision. `ids` says whose they are."""
        by_name = dict(zip(self._schema.columns, codes, strict=True))
        for histogram, counts in self._counts.items():
            cells = np.ravel_multi_index(
                [by_name[n] for n in histogram], self._schema.shape(histogram)
            )
            counts += np.bincount(cells, minlength=len(counts))
        for (name,), counts in self._long_lists.items():
            counts += np.bincount(by_name[name], minlength=len(counts))
        for name, extremes in self._extremes.items():
            extremes.add(by_name[name])
        for content, own in zip(self.contents, (*earlier, codes), strict=True):
            content.add(own)
        if self._schema.has_ids:
            self._runs.add(codes, ids)
        else:
            self._queue(codes)

    def finish(self, people: int | None) -> None:
        if self._schema.has_ids:
            self.ids, blocks = self._runs.laid_out(self._layout.part_rows)
            for codes in blocks:
                self._queue(codes)
        elif people:  # blank rows add nothing to the totals
            self.rows = people * self._schema.rows_per_person
        self._flush(at_least=1)

    def summaries(self) -> dict[str, ColumnSummary]:
        counts = self._counts | self._long_lists
        return {
            name: self._extremes[name].summary()
            if isinstance(column, DigitsColumn)
            else slotted_summary(column, counts[name,])
            for name, column in self._schema.columns.items()
        }

    def totals(self, layout: Layout) -> Slots:
        slots = np.zeros(layout.ciphertexts * layout.slots, np.uint64)
        for histogram, counts in self._counts.items():
            slots[layout.positions[histogram]] = counts
        return slots.reshape(-1, layout.slots)

    def parts(self) -> Iterator[tuple[Planes, int]]:
        self._spool.seek(0)
        for index, rows in enumerate(self.part_rows):
            data = self._spool.read(self._layout.planes * plane_bytes(rows))
            cover = self._cover(index, rows)
            yield np.frombuffer(data, np.uint8).reshape(cover.shape) ^ cover, rows

    def ids_of_part(self, index: int) -> Ids:
        """Of the people whose first row it holds."""
        step, cap = self._layout.part_rows, self._schema.rows_per_person
        return self.ids[-(-index * step // cap) : -(-(index + 1) * step // cap)]

    def _queue(self, codes: Codes) -> None:
        self.rows += codes.shape[1]
        if self._schema.rows:
            self._waiting.append(codes)
            self._flush(at_least=self._layout.part_rows)

    def _flush(self, at_least: int) -> None:
        """Every part but the last is full, so that their sizes tell nothing but the total."""
        while sum(codes.shape[1] for codes in self._waiting) >= at_least:
            codes, rest = np.hsplit(np.hstack(self._waiting), [self._layout.part_rows])
            self._waiting, rows = [rest], codes.shape[1]
            self._spool.write((self._planes(codes) ^ self._cover(len(self.part_rows), rows)).data)
            self.part_rows.append(rows)

    def _planes(self, codes: Codes) -> Planes:
        planes = np.empty((self._layout.planes, plane_bytes(codes.shape[1])), np.uint8)
        real = codes[0] != BLANK
        for (name, column), own in zip(self._schema.columns.items(), codes, strict=True):
            bits = column.planes_of(own)
            planes[self._layout.columns[name]] = np.packbits(bits, axis=1, bitorder="little")
        if self._schema.person:
            planes[self._layout.columns[REAL_ROW.column]] = np.packbits(real, bitorder="little")
        return planes

    def _cover(self, index: int, rows: int) -> Planes:
        return pad(self._seed, index.to_bytes(8), self._layout.planes, rows)
