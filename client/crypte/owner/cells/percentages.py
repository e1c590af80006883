"""In a column of percentages, a bare 0.8 is 0.8% or a spreadsheet's 80%."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from crypte.owner.cells.codes import BARE_LARGE, BARE_SMALL, PERCENT, Codes
from crypte.owner.cells.spellings import text_of
from crypte.owner.report import KEPT_FAULTS, BadCell, Report, quoted
from crypte_common.schema.columns import BinnedColumn, Column, RangeColumn, WideColumn

_ADVICE = "could be a percentage or a fraction of 1. Write it with its sign, as in 0.8% or 80%"


def largest_fraction(column: Column) -> Decimal | None:
    """The number that, times 100, is at the column's far end. None unless the unit is percent."""
    if not isinstance(column, RangeColumn | WideColumn | BinnedColumn) or not column.unit:
        return None
    if isinstance(column, BinnedColumn):
        return max(abs(Decimal(100 if "inf" in edge else edge)) for edge in column.bins) / 100
    ends = column.range if isinstance(column, RangeColumn) else column.bounds
    return max(abs(Decimal(end)) for end in ends) / 100


class BareFractions:
    """Small bare numbers are percentages only among as many larger ones, and no signs."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._signs = self._large = self._count = 0
        self._cells: list[BadCell] = []

    def note(self, codes: Codes, cells: Sequence[object], rows: Sequence[int]) -> None:
        self._signs += int(np.count_nonzero(codes & PERCENT))
        self._large += int(np.count_nonzero(codes & BARE_LARGE))
        small = np.flatnonzero(codes & BARE_SMALL).tolist()
        self._count += len(small)
        self._cells += [
            BadCell(rows[i], self._name, f"{quoted(text_of(cells[i]))} {_ADVICE}")
            for i in small[: KEPT_FAULTS - len(self._cells)]
        ]

    def settle(self, report: Report) -> None:
        if self._signs or self._large < self._count:
            report.add(self._cells, self._count)
