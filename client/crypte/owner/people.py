"""The cap on rows per person. Ids are compared here, at the owner, and go nowhere else."""

import re

import numpy as np
from numpy.typing import NDArray

from crypte.owner.batches import Batch, text_of
from crypte.owner.report import KEPT_FAULTS, BadCell, Report
from crypte_common.columns import fold
from crypte_common.schema import Person

_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:[.,]0+)?")


class People:
    """Keeps each person's first rows."""

    def __init__(self, person: Person, report: Report) -> None:
        self._person, self._report = person, report
        self._rows: dict[str, int] = {}
        report.people = 0

    def within_cap(self, batch: Batch) -> NDArray[np.bool_]:
        kept, nameless = [], []
        for number, cell in zip(batch.numbers, batch.cells[self._person.id], strict=True):
            if not (identity := _identity(cell)):
                nameless.append(number)
            rows = self._rows[identity] = self._rows.get(identity, 0) + 1
            kept.append(rows <= self._person.max_rows)
        bad = [BadCell(row, self._person.id, "the id is empty") for row in nameless[:KEPT_FAULTS]]
        self._report.add(bad, len(nameless))
        self._report.people = len(self._rows)
        self._report.cut_rows += kept.count(False)
        return np.array(kept, np.bool_)

    @property
    def blanks(self) -> int:
        """The rows that pad everyone to the cap."""
        real = self._report.rows - self._report.cut_rows
        return len(self._rows) * self._person.max_rows - real


def _identity(cell: object) -> str:
    """`007`, `7` and `7.0` are one person: to split one in two would weaken the guarantee."""
    text = fold(text_of(cell))
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text
