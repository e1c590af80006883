"""Least squares over tables with any number of common margins, in time linear in their cells.

Along each axis, a table's cells are traded for their sum and their differences from the first.
Each such contrast belongs to the margin over the axes along which it is a difference, and means
the same in every table that has those axes. The errors of different margins' contrasts are
uncorrelated, so the best estimate of each is its own inverse-variance mean.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from crypte_common.checkpoints import checkpoint

Cells = NDArray[np.float64]


class Contrasts:
    def __init__(
        self, axes: Sequence[Sequence[int]], sizes: Sequence[int], variances: Sequence[float]
    ) -> None:
        """`axes` numbers the axes of each table, and `sizes` has the size of each number."""
        self._shapes = [[sizes[axis] for axis in own if sizes[axis] > 1] for own in axes]
        numbers: dict[frozenset[tuple[int, int]], int] = {}
        self._places = []
        for own in axes:
            checkpoint()
            names = [frozenset[tuple[int, int]]()]
            for axis in own:
                steps = [frozenset(), *(frozenset({(axis, at)}) for at in range(1, sizes[axis]))]
                names = [name | step for name in names for step in steps]
            self._places.append(np.array([numbers.setdefault(n, len(numbers)) for n in names]))
        weights = [1 / (v * len(places)) for v, places in zip(variances, self._places, strict=True)]
        self._totals = np.zeros(len(numbers))
        for places, weight in zip(self._places, weights, strict=True):
            self._totals[places] += weight
        self._shares = [
            (weight / self._totals[places])[:, None]
            for places, weight in zip(self._places, weights, strict=True)
        ]

    def reconciled(self, tables: Sequence[Cells]) -> list[Cells]:
        """The first dimension of each table numbers its versions."""
        own = list(map(_to_contrasts, tables, self._shapes, strict=True))
        means = np.zeros((len(self._totals), len(tables[0])))
        for places, shares, contrasts in zip(self._places, self._shares, own, strict=True):
            checkpoint()
            means[places] += shares * contrasts
        return [
            table + _to_cells(means[places] - contrasts, shape).reshape(table.shape)
            for table, places, contrasts, shape in zip(
                tables, self._places, own, self._shapes, strict=True
            )
        ]


def _to_contrasts(table: Cells, shape: Sequence[int]) -> Cells:
    """From (versions, *shape) to (contrasts, versions). Each axis takes its turn at the front."""
    values = table
    for size in reversed(shape):
        checkpoint()
        lines = values.reshape(-1, size).T.copy()
        values = lines - lines[0]
        values[0] = lines.sum(axis=0)
    return values.reshape(math.prod(shape), -1)


def _to_cells(contrasts: Cells, shape: Sequence[int]) -> Cells:
    """The way back."""
    values = contrasts
    for size in shape:
        checkpoint()
        lines = values.reshape(size, -1)
        first = (lines[0] - lines[1:].sum(axis=0)) / size
        values = lines + first
        values[0] = first
        values = values.T
    return values
