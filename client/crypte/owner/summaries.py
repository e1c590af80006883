"""What an upload holds, column by column. It is exact, and so for the owner's eyes only."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from crypte_common.accounting.budget import plain
from crypte_common.schema.columns import (
    BinnedColumn,
    DigitsColumn,
    Edge,
    RangeColumn,
    SlottedColumn,
    Value,
    WideColumn,
)

_COMMONEST = 5


@dataclass(frozen=True)
class ColumnSummary:
    nulls: int
    range: tuple[Value | Edge, Value | Edge] | None = None  # of numbers, dates and bins
    commonest: tuple[tuple[Value, int], ...] = ()  # with counts; none for a wide number or a date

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


def value_at(column: DigitsColumn, steps: int) -> Decimal | date:
    return steps * column.step if isinstance(column, WideColumn) else date.fromordinal(steps)


class Extremes:
    """Of a wide number or a date, which has no histogram."""

    def __init__(self, column: DigitsColumn) -> None:
        self._column, self._nulls = column, 0
        self._ends: list[int] = []

    def add(self, codes: NDArray[np.int64]) -> None:
        known = self._column.known_bit
        steps = codes[codes >= known] - known
        self._nulls += len(codes) - len(steps)
        if len(steps):
            ends = [*self._ends, int(steps.min()), int(steps.max())]
            self._ends = [min(ends), max(ends)]

    def summary(self) -> ColumnSummary:
        ends = [value_at(self._column, self._column.span[0] + steps) for steps in self._ends]
        return ColumnSummary(self._nulls, (ends[0], ends[1]) if ends else None)
