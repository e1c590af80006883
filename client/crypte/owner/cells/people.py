"""The cap on rows per person. A person is known by the hash of their id."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from crypte.owner.batches import BATCH_ROWS, Batch
from crypte.owner.cells.codes import Codes, null_code
from crypte.owner.cells.ids import IdReader
from crypte.owner.report import Report
from crypte_common.encoding.masked_rows import Ids
from crypte_common.schema import Person
from crypte_common.schema.columns import Column


class People:
    """Keeps each person's first rows. Rows that are all NULL get only the room that is left."""

    def __init__(self, person: Person, columns: Iterable[Column], report: Report) -> None:
        self._person, self._report, self._ids = person, report, IdReader(person, report)
        self._nulls = np.array([[null_code(c) if c.nullable else -1] for c in columns], np.int64)
        self._rows: dict[int, int] = {}
        self._empty_rows = Counter[int]()
        self._kept_empty: list[int] = []  # whose each such row is
        report.people = 0

    def within_cap(self, batch: Batch, codes: Codes) -> tuple[NDArray[np.bool_], Ids]:
        """Which rows are kept, and whose those are."""
        ids = self._ids.ids(batch)
        kept, cap, counts = [], self._person.max_rows, self._rows
        empty: list[bool] = (codes == self._nulls).all(axis=0).tolist()
        for identity, is_empty in zip(ids.tolist(), empty, strict=True):
            rows = counts[identity] = counts.get(identity, 0) + (not is_empty)
            if is_empty:
                self._empty_rows[identity] += 1
            kept.append(rows <= cap and not is_empty)
        self._report.people = len(counts)
        self._report.cut_rows += kept.count(False)
        marks = np.array(kept, np.bool_)
        return marks, ids[marks]

    def settle(self) -> None:
        """After the last batch."""
        self._ids.report_rounded()
        self._kept_empty = [
            identity
            for identity, count in self._empty_rows.items()
            for _ in range(min(count, self._person.max_rows - self._rows[identity]))
        ]
        self._report.cut_rows -= len(self._kept_empty)
        del self._ids, self._rows, self._empty_rows  # sorting the rows needs the memory

    def empty_rows(self) -> Iterator[tuple[Codes, Ids]]:
        for start in range(0, len(self._kept_empty), BATCH_ROWS):
            ids = np.array(self._kept_empty[start : start + BATCH_ROWS], np.uint64)
            yield self._nulls.repeat(len(ids), axis=1), ids
