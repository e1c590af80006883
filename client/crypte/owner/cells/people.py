"""The cap on rows per person. Ids are compared here, at the owner, and go nowhere else."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from crypte.owner.batches import BATCH_ROWS, Batch
from crypte.owner.cells.codes import Codes, null_code
from crypte.owner.cells.ids import Ids
from crypte.owner.report import Report
from crypte_common.schema import Person
from crypte_common.schema.columns import Column


class People:
    """Keeps each person's first rows. Rows that are all NULL get only the room that is left."""

    def __init__(self, person: Person, columns: Iterable[Column], report: Report) -> None:
        self._person, self._report, self._ids = person, report, Ids(person, report)
        self._nulls = np.array([[null_code(c) if c.nullable else -1] for c in columns], np.int64)
        self._rows: dict[str, int] = {}
        self._empty_rows = Counter[str]()
        self._kept_empty = 0
        report.people = 0

    def within_cap(self, batch: Batch, codes: Codes) -> NDArray[np.bool_]:
        kept, cap, counts = [], self._person.max_rows, self._rows
        empty: list[bool] = (codes == self._nulls).all(axis=0).tolist()
        for identity, is_empty in zip(self._ids.identities(batch), empty, strict=True):
            rows = counts[identity] = counts.get(identity, 0) + (not is_empty)
            if is_empty:
                self._empty_rows[identity] += 1
            kept.append(rows <= cap and not is_empty)
        self._report.people = len(counts)
        self._report.cut_rows += kept.count(False)
        return np.array(kept, np.bool_)

    def settle(self) -> None:
        """After the last batch."""
        self._ids.report_rounded()
        self._kept_empty = sum(
            min(count, max(0, self._person.max_rows - self._rows[identity]))
            for identity, count in self._empty_rows.items()
        )
        self._report.cut_rows -= self._kept_empty

    def empty_rows(self) -> Iterator[Codes]:
        for start in range(0, self._kept_empty, BATCH_ROWS):
            yield self._nulls.repeat(min(BATCH_ROWS, self._kept_empty - start), axis=1)

    @property
    def blanks(self) -> int:
        """The rows that pad everyone to the cap."""
        real = self._report.rows - self._report.cut_rows
        return len(self._rows) * self._person.max_rows - real
