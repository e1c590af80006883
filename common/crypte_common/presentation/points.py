"""The points of a chart: each noisy cell with its group, and how they make up lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby

from crypte_common.presentation.shown import Cell, Mark, Scale, Series


@dataclass(frozen=True, slots=True)
class Point:
    keys: tuple[Cell, ...]
    cell: Cell
    is_total: bool

    def mark(self, at: float, scale: Scale) -> Mark:
        def on_scale(number: Decimal | None, open_end: float) -> float:
            return open_end if number is None else max(scale.low, min(float(number), scale.high))

        cell, value, low, high = self.cell, None, None, None
        text = cell.text
        if isinstance(cell.value, Decimal):
            value = on_scale(cell.value, 0)
            text += " (off scale)" * (value != float(cell.value))
        if cell.interval:
            low, high = on_scale(cell.low, scale.low), on_scale(cell.high, scale.high)
        return Mark(at, label_of(self.keys), text, value, low, high, cell.swamped, self.is_total)


def label_of(cells: Sequence[Cell]) -> str:
    return ", ".join(cell.text for cell in cells)


def in_order(points: Sequence[Point], along: int) -> list[Point]:
    """Those that have a place on the grouping's axis, in its order."""
    known = (point for point in points if point.keys[along].rank is not None)
    return sorted(known, key=lambda point: point.keys[along].rank or 0)


def split(points: Sequence[Point], along: int) -> dict[tuple[Cell, ...], list[Point]]:
    lines: dict[tuple[Cell, ...], list[Point]] = {}
    for point in points:
        lines.setdefault(point.keys[:along] + point.keys[along + 1 :], []).append(point)
    return lines


def series_of(name: str, marks: Sequence[Mark], joinable: Sequence[bool]) -> Series:
    alone, strokes = [], []
    for joins, pairs in groupby(zip(marks, joinable, strict=True), key=lambda pair: pair[1]):
        run = tuple(mark for mark, _ in pairs)
        if joins and len(run) > 1:
            strokes.append(run)
        else:
            alone += [mark for mark in run if mark.value is not None]
    return Series(name, tuple(alone), tuple(strokes))
