"""What an upload holds, column by column. It is exact, and so for the owner's eyes only."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from crypte_common.accounting.budget import plain
from crypte_common.schema.columns import BinnedColumn, RangeColumn, SlottedColumn, Value, WideColumn

_COMMONEST = 5


@dataclass(frozen=True)
class ColumnSummary:
    nulls: int
    range: tuple[Value | Decimal, Value | Decimal] | None = None  # of numbers and bins
    commonest: tuple[tuple[Value, int], ...] = ()  # each with its count; none for a wide number

    def __str__(self) -> str:
        if self.range:
            held = " to ".join(plain(e) if isinstance(e, Decimal) else str(e) for e in self.range)
        else:
            held = ", ".join(f"{value!r} ({count:,})" for value, count in self.commonest)
        return f"{held or 'no values'}. NULLs: {self.nulls:,}."


def slotted_summary(column: SlottedColumn, counts: NDArray[np.int64]) -> ColumnSummary:
    held = [(value, n) for value, n in zip(column.declared, counts.tolist(), strict=False) if n]
    is_ordered = isinstance(column, RangeColumn | BinnedColumn)
    return ColumnSummary(
        nulls=int(counts[-1]) if column.nullable else 0,
        range=(held[0][0], held[-1][0]) if held and is_ordered else None,
        commonest=tuple(sorted(held, key=lambda each: -each[1])[:_COMMONEST]),
    )


class Extremes:
    """Of a wide number, which has no histogram."""

    def __init__(self, column: WideColumn) -> None:
        self._column, self._nulls = column, 0
        self._ends: list[int] = []

    def add(self, codes: NDArray[np.int64]) -> None:
        known_bit = self._column.nullable << self._column.digits
        steps = codes[codes >= known_bit] - known_bit
        self._nulls += len(codes) - len(steps)
        if len(steps):
            ends = [*self._ends, int(steps.min()), int(steps.max())]
            self._ends = [min(ends), max(ends)]

    def summary(self) -> ColumnSummary:
        ends = [(self._column.span[0] + steps) * self._column.step for steps in self._ends]
        return ColumnSummary(self._nulls, (ends[0], ends[1]) if ends else None)
