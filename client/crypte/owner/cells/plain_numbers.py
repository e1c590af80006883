"""Codes for many numbers at once, in floating point.

A column of salaries has few equal cells, so remembering cells does not help. Only what floating
point is sure to get right is coded here. The rest is left to the exact reader, cell by cell.
"""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crypte.owner.cells.codes import CLAMPED, ROUNDED, Codes
from crypte_common.schema.columns import BinnedColumn, WideColumn

Floats = NDArray[np.float64]

LEFT_OVER = -1
WITNESSES = 2  # different cells that it takes to rule out a spelling convention
_LARGEST = 10**15
_MARGIN = 0.01  # of a step; the error of a float is below half of that at 2^40 steps


def plain_numbers(cells: Sequence[Any], mark: str, stated: bool) -> Floats:
    """NaN for every cell but typed numbers and bare digits with at most one decimal `mark`."""
    ambiguous = "" if stated else rf"(?![1-9]\d{{0,2}}[{mark}]\d{{3}}\Z)"
    is_plain = re.compile(rf"-?{ambiguous}\d{{1,12}}(?:[{mark}]\d+)?", re.ASCII).fullmatch
    numbers = [
        (float(cell.replace(mark, ".")) if len(cell) <= 15 and is_plain(cell) else nan)
        if type(cell) is str
        else (cell if type(cell) in (int, float) and -_LARGEST < cell < _LARGEST else nan)
        for cell in cells
    ]
    # A few cells with the mark go to the exact reader, which keeps the evidence on conventions.
    witnesses: set[str] = set()
    for index, cell in enumerate(cells):
        if type(cell) is str and mark in cell and cell not in witnesses and is_plain(cell):
            numbers[index] = nan
            witnesses.add(cell)
            if len(witnesses) == WITNESSES:
                break
    return np.array(numbers, np.float64)


def plain_codes(
    column: WideColumn | BinnedColumn, numbers: Floats, nulls: Iterable[Decimal]
) -> Codes:
    sure = ~np.isnan(numbers)
    numbers = np.where(sure, numbers, 0)
    for null in nulls:
        sure &= ~_close(numbers, float(null))
    if isinstance(column, WideColumn):
        codes, clear = _steps(column, numbers)
    else:
        codes, clear = _bins(column, numbers)
    return np.where(sure & clear, codes, LEFT_OVER)


def _steps(column: WideColumn, numbers: Floats) -> tuple[Codes, NDArray[np.bool_]]:
    (low, high), (above, below) = column.span, column.step.as_integer_ratio()
    steps = numbers / float(column.step)
    whole = np.rint(steps)
    exact, distance = whole * above / below == numbers, abs(steps - whole)
    clamped = (steps < low - _MARGIN) | (steps > high + _MARGIN)
    codes = whole.clip(low, high).astype(np.int64) - low | column.nullable << column.digits
    notes = np.where(clamped, CLAMPED, ROUNDED * ~exact)
    return codes | notes, clamped | exact | ((distance > _MARGIN) & (distance < 0.5 - _MARGIN))


def _bins(column: BinnedColumn, numbers: Floats) -> tuple[Codes, NDArray[np.bool_]]:
    edges = np.array(column.bins, np.float64)
    codes = (edges.searchsorted(numbers, "right") - 1).clip(0, len(edges) - 2)
    low, high = edges[codes], edges[codes + 1]
    inside = (low < numbers) & (numbers < high)
    return codes, inside & ~_close(numbers, low) & ~_close(numbers, high)


def _close(numbers: Floats, to: Floats | float) -> NDArray[np.bool_]:
    return abs(numbers - to) <= abs(numbers) * 1e-13
