"""The cap on rows per person. Ids are compared here, at the owner, and go nowhere else."""

import re

import numpy as np
from numpy.typing import NDArray

from crypte.owner.batches import Batch
from crypte.owner.cells.spellings import is_no_value, is_total, plain_cell, text_of
from crypte.owner.report import KEPT_FAULTS, BadCell, Report, quoted
from crypte_common.schema import Person
from crypte_common.schema.columns import fold

_WHOLE_NUMBER = re.compile(r"(-?)0*(\d+?)(?:[.,]0+)?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")
_CUT_SHORT = re.compile(r"\d[.,]\d+e\+\d+|\de\+(1[5-9]|[2-9]\d)")


class People:
    """Keeps each person's first rows."""

    def __init__(self, person: Person, report: Report) -> None:
        self._person, self._report = person, report
        self._rows: dict[str, int] = {}
        report.people = 0

    def within_cap(self, batch: Batch) -> NDArray[np.bool_]:
        kept, bad = [], []
        for number, cell in zip(batch.numbers, batch.cells[self._person.id], strict=True):
            identity = _identity(cell)
            if not identity.isdecimal() and (fault := _fault(identity)):
                bad.append(BadCell(number, self._person.id, fault))
            rows = self._rows[identity] = self._rows.get(identity, 0) + 1
            kept.append(rows <= self._person.max_rows)
        self._report.add(bad[:KEPT_FAULTS], len(bad))
        self._report.people = len(self._rows)
        self._report.cut_rows += kept.count(False)
        return np.array(kept, np.bool_)

    @property
    def blanks(self) -> int:
        """The rows that pad everyone to the cap."""
        real = self._report.rows - self._report.cut_rows
        return len(self._rows) * self._person.max_rows - real


def _identity(cell: object) -> str:
    """`07`, `7` and `7.0` are one person, as are `1,000` and `1000`: a split would double a cap."""
    text = text_of(cell if type(cell) in (str, int) else plain_cell(cell))
    if text.isascii() and text.isdecimal():
        return text.lstrip("0") or "0"
    text = fold(text)
    if _GROUPED.fullmatch(text):
        return text.replace(",", "").replace(".", "")
    return match[1] + match[2] if (match := _WHOLE_NUMBER.fullmatch(text)) else text


def _fault(identity: str) -> str | None:
    """Such ids would make one person of many, and the cap would drop their rows."""
    if not identity:
        return "the id is empty"
    if is_no_value(identity) or is_total(identity):
        return f"{quoted(identity)} is not an id"
    if _CUT_SHORT.fullmatch(identity):
        return f"the id {quoted(identity)} has lost digits as a number: keep the ids as text"
    return None
