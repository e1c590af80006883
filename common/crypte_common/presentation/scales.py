"""Axes that end on round numbers."""

import math
from collections.abc import Iterable
from decimal import Decimal

from crypte_common.presentation.shown import Cell, Scale, Tick

_MOST_STEPS = 5  # so that the labels fit on a telephone
_SUFFIXES = ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "K"))
_LARGEST = 1e300


def value_scale(cells: Iterable[Cell], name: str) -> Scale:
    """From zero over the sound intervals. Swamped values count only if there are no others."""
    drawn = [cell for cell in cells if isinstance(cell.value, Decimal)]
    fitted = [cell for cell in drawn if not cell.swamped] or drawn
    numbers = [0.0] + [
        max(-_LARGEST, min(float(number), _LARGEST))
        for cell in fitted
        for number in (cell.value, cell.low, cell.high)
        if isinstance(number, Decimal)
    ]
    low, high = min(numbers), max(numbers)
    step = _step(high - low or 1)
    first, last = math.floor(low / float(step)), math.ceil(high / float(step))
    marks = [step * n for n in range(first, max(last, first + 1) + 1)]
    largest = max(map(abs, marks))
    ticks = tuple(Tick(float(mark), _short(mark, largest)) for mark in marks)
    # An interval that dips just below zero must not take a whole step of the axis.
    left = max(ticks[0].at, low - 0.02 * (high - low)) if low else 0
    return Scale(left, ticks[-1].at, tuple(tick for tick in ticks if tick.at >= left), name)


def number_scale(low: float, high: float, name: str) -> Scale:
    """For a grouping, whose numbers may be years."""
    step = _step(high - low)
    if float(low).is_integer() and float(high).is_integer():
        step = max(step, Decimal(1))
    steps = range(math.ceil(low / float(step)), math.floor(high / float(step)) + 1)
    largest = Decimal(max(abs(low), abs(high)))
    is_long = largest >= 10**4 and step * 100 >= largest
    texts = ((step * n, _short(step * n, largest) if is_long else f"{step * n:f}") for n in steps)
    return Scale(low, high, tuple(Tick(float(at), text) for at, text in texts), name)


def _step(width: float) -> Decimal:
    unit = Decimal(1).scaleb(math.floor(math.log10(width / _MOST_STEPS)))
    return next(unit * n for n in (1, 2, 5, 10, 20) if width / float(unit * n) <= _MOST_STEPS)


def _short(number: Decimal, largest: Decimal) -> str:
    for size, suffix in _SUFFIXES:
        if number and largest >= max(size, 10**4):
            return f"{(number / size).normalize():,f}{suffix}"
    return f"{number.normalize():z,f}"
