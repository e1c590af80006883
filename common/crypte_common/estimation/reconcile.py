"""Least squares over noisy tables of the same rows, so that their common margins agree.

Margins are settled from the coarsest up: each becomes the inverse-variance mean of the tables that
have it, and each table spreads its difference evenly (Qardaji, Yang and Li, "PriView", SIGMOD
2014). For a tree of tables this is the consistency of Hay, Rastogi, Miklau and Suciu (VLDB 2010).

Common margins can be exponentially many, so beyond a few the same fit is found from `contrasts`.
The two differ in the last bit, which decides how a half is rounded: rollups and trees are settled
by margins, so that a stored answer keeps its whole numbers.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from crypte_common.checkpoints import checkpoint
from crypte_common.estimation.contrasts import Cells as Cells
from crypte_common.estimation.contrasts import Contrasts
from crypte_common.planner.axes import Axis

_MOST_SETTLINGS = 128  # of a margin with a table; a rollup of 12 groupings has 90
_MOST_ROUNDS = 300
_TOLERANCE = 1e-7


@dataclass
class NoisyTable:
    axes: tuple[Axis, ...]
    cells: Cells  # the first dimension numbers versions of the table, which are treated alike
    variance: float  # of one cell, up to a common factor

    def margin(self, axes: Sequence[Axis]) -> Cells:
        checkpoint()
        kept = [1 + self.axes.index(axis) for axis in axes]
        summed = [1 + index for index, axis in enumerate(self.axes) if axis not in axes]
        margin: Cells = self.cells.transpose(0, *kept, *summed).sum(tuple(range(-len(summed), 0)))
        return margin

    def summed(self, axes: Sequence[Axis]) -> int:
        """How many cells make one of the margin's."""
        return math.prod(axis.size for axis in self.axes if axis not in axes)

    def spread(self, axes: Sequence[Axis], difference: Cells) -> None:
        order = np.argsort([self.axes.index(axis) for axis in axes]) + 1
        shape = [axis.size if axis in axes else 1 for axis in self.axes]
        even = difference.transpose(0, *order).reshape(-1, *shape) / self.summed(axes)
        self.cells = self.cells + even


def reconcile(tables: Sequence[NoisyTable]) -> None:
    _reconciler(tables)()


def _reconciler(tables: Sequence[NoisyTable]) -> Callable[[], None]:
    """What depends only on the tables' axes is worked out once."""
    known = list(dict.fromkeys(axis for table in tables for axis in table.axes))
    numbers = {axis: number for number, axis in enumerate(known)}
    numbered = [[numbers[axis] for axis in table.axes] for table in tables]
    if (common := _common_margins(list(map(frozenset, numbered)))) is not None:

        def by_margins() -> None:
            for shared, holders in common:
                _settle([known[number] for number in shared], [tables[each] for each in holders])

        return by_margins
    contrasts = Contrasts(numbered, [axis.size for axis in known], [t.variance for t in tables])

    def by_contrasts() -> None:
        fitted = contrasts.reconciled([table.cells for table in tables])
        for table, cells in zip(tables, fitted, strict=True):
            table.cells = cells

    return by_contrasts


def _common_margins(tables: Sequence[frozenset[int]]) -> list[tuple[list[int], list[int]]] | None:
    """The axes of each and the tables that have it, coarsest first. None if they are many."""
    common: set[frozenset[int]] = set()
    for own in tables:
        common |= {own, *(own & earlier for earlier in common)}
        if len(common) > len(tables) + _MOST_SETTLINGS:
            return None
    margins = [
        (sorted(shared), holders)
        for shared in sorted(common, key=lambda each: (len(each), sorted(each)))
        if len(holders := [index for index, own in enumerate(tables) if shared <= own]) > 1
    ]
    return margins if sum(len(holders) for _, holders in margins) <= _MOST_SETTLINGS else None


def _settle(axes: Sequence[Axis], holders: Sequence[NoisyTable]) -> None:
    margins = [table.margin(axes) for table in holders]
    weights = [1 / (table.variance * table.summed(axes)) for table in holders]
    mean = np.average(margins, axis=0, weights=weights)
    for table, margin in zip(holders, margins, strict=True):
        checkpoint()
        table.spread(axes, mean - margin)


def make_nonnegative(tables: Sequence[NoisyTable]) -> None:
    """From reconciled tables, the nearest that agree, have no negative cell and keep the total.

    Merely raising negative cells to zero would inflate the total. This is Dykstra's alternating
    projection (Boyle and Dykstra, 1986).
    """
    total = max(tables[0].margin(()).item(), 0)
    removed = [np.zeros_like(table.cells) for table in tables]
    agree = _reconciler(tables)
    for _ in range(_MOST_ROUNDS):
        agree()
        agreed = [table.cells for table in tables]
        for index, table in enumerate(tables):
            wanted = table.cells + removed[index]
            table.cells = _onto_simplex(wanted, total)
            removed[index] = wanted - table.cells
        if max(np.abs(t.cells - a).max() for t, a in zip(tables, agreed, strict=True)) < _TOLERANCE:
            return
    # Not quite there: even tables agree too, so a little of them lifts what is left below zero.
    agree()
    evens = [total / table.cells.size for table in tables]
    lows = [table.cells.min() for table in tables]
    part = max(
        (low / (low - even) for low, even in zip(lows, evens, strict=True) if low < 0), default=0
    )
    for table, even in zip(tables, evens, strict=True):
        table.cells = ((1 - part) * table.cells + part * even).clip(min=0)


def _onto_simplex(cells: Cells, total: float) -> Cells:
    """Lower all cells alike, stopping at zero, until they add up to `total`."""
    largest_first = np.sort(cells, axis=None)[::-1]
    lowering = ((np.cumsum(largest_first) - total) / np.arange(1, cells.size + 1)).max()
    lowered: Cells = np.maximum(cells - lowering, 0)
    return lowered


def to_whole_numbers(cells: Cells) -> Cells:
    """Each cell up or down, carrying the remainder on.

    The shortest axes go outermost: their margins sum the most cells, and stay within 1.
    """
    order = np.argsort(cells.shape, kind="stable").tolist()
    arranged = cells.transpose(order)
    floors = np.floor(arranged)
    carried = np.diff(np.cumsum(arranged - floors).round(), prepend=0).reshape(arranged.shape)
    rounded: Cells = (floors + carried).transpose(np.argsort(order).tolist())
    return rounded
