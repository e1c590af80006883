"""The two ways to measure what a logistic regression needs, and the noise of each.

It needs the rows of each combination of the predictors, and the hits, which have the outcome, of
each value of each predictor.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from crypte.models.counts.tails import variance_of
from crypte.models.measurements import Floats
from crypte_common.estimation.laws import Law
from crypte_common.estimation.reconcile import NoisyTable, reconcile
from crypte_common.planner.axes import CodeAxis


def prefers_margins(sizes: Sequence[int]) -> bool:
    """A value's noise grows with its cells in a full table, and with the square of the number of
    predictors in margins. The factor is for shares of hits that vary by about 0.2 across cells."""
    cells_of_a_value = math.prod(sizes) * len(sizes) / sum(sizes)
    return cells_of_a_value > 4 * len(sizes) ** 2


def margins_of(table: Floats) -> list[Floats]:
    return [np.moveaxis(table, n, 0).reshape(size, -1).sum(1) for n, size in enumerate(table.shape)]


class FullTable:
    """An axis for each predictor, and last the outcome: no, then yes."""

    def __init__(self, counts: Floats, law: Law) -> None:
        self.shape, self.law = counts.shape[:-1], law
        self.rows, self.hits = counts.sum(-1).ravel(), counts[..., 1].ravel()

    def noise(self, of_hits: Floats, of_rows: Floats) -> Floats:
        """The variance that each draw gives a weighted sum of hits and rows."""
        return variance_of(self.law) * np.concatenate([of_hits + of_rows, of_rows]) ** 2


class Margins:
    """The rows of each combination, and a table of each predictor by the outcome. Once least
    squares has made them agree, most of the large table's noise cancels in the fit."""

    def __init__(self, rows: Floats, law: Law, margins: Sequence[Floats], margin_law: Law) -> None:
        self.shape, self.law = rows.shape, law
        self._variances = variance_of(law), variance_of(margin_law)
        sizes = enumerate((*rows.shape, 2))
        self._axes = [CodeAxis((n,) * size, ()) for n, size in sizes]
        rows, margins = self._agreed(rows, margins)
        # Any table with these margins gives the same fit.
        excess = ((x[:, 1] - x[:, 1].mean()) * len(x) for x in margins)
        hits = (margins[0][:, 1].sum() + reduce(np.add.outer, excess)) / rows.size
        self.rows, self.hits = rows.ravel(), hits.ravel()

    def noise(self, of_hits: Floats, of_rows: Floats) -> Floats:
        """As for a full table. Least squares is a projection, and so its own adjoint."""
        large, small = self._variances
        shared = of_hits.mean() * (1 - 1 / len(self.shape))
        means = (x * x.size / of_hits.size for x in margins_of(of_hits.reshape(self.shape)))
        of_margins = [np.outer(each - shared, [0, small]) for each in means]
        rows, margins = self._agreed(of_rows.reshape(self.shape) * large, of_margins)
        return np.concatenate([rows**2 / large, np.concatenate(margins) ** 2 / small], None)

    def _agreed(self, rows: Floats, margins: Sequence[Floats]) -> tuple[Floats, list[Floats]]:
        (*axes, outcome), (large, small) = self._axes, self._variances
        tables = [NoisyTable(tuple(axes), rows[None], large)]
        for axis, margin in zip(axes, margins, strict=True):
            tables.append(NoisyTable((axis, outcome), margin[None], small))
        reconcile(tables)
        return tables[0].cells[0], [table.cells[0] for table in tables[1:]]
