"""The DP range tree: a table set whose levels refine one number digit by digit.

The tables are reconciled like any others, which is the consistency of Hay, Rastogi, Miklau and
Suciu (VLDB 2010). Each level takes an equal share of epsilon.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from crypte.result import checked_confidence
from crypte.table_release import TableRelease
from crypte_common import limits
from crypte_common.axes import DigitAxis
from crypte_common.columns import RangeColumn, WideColumn
from crypte_common.errors import InvalidInput
from crypte_common.estimation import statistics
from crypte_common.estimation.evidence import estimates_of, evidence_of
from crypte_common.estimation.formulas import Series, series_of
from crypte_common.estimation.reconcile import Cells
from crypte_common.estimation.tables import INTERVAL_SUFFIXES
from crypte_common.estimation.uncertain import Uncertain
from crypte_common.model import validating
from crypte_common.plan import Place
from crypte_common.schema import Schema
from crypte_common.tallies import Summand
from crypte_common.terms import Count, Quantile

_MOST_LEVELS = 4


def tree_levels(name: str, schema: Schema, leaves: int) -> list[list[Place]]:
    """The groupings of each level, from the coarsest."""
    column, unit = schema.column(name), 1
    if isinstance(column, WideColumn):
        if leaves not in range(2, limits.VALUES_PER_COLUMN + 1):
            raise InvalidInput(f"A tree has from 2 to {limits.VALUES_PER_COLUMN} leaves.")
        unit = 1 << max(0, column.digits - (int(leaves).bit_length() - 1))
        size = (column.span[1] - column.span[0]) // unit + 1
    elif isinstance(column, RangeColumn):
        size = len(column.declared)
    else:
        raise InvalidInput(f"A range tree needs a range or a wide number, and {name!r} is neither.")
    binary = isinstance(column, WideColumn)
    bases = min(_branchings(size, binary), key=lambda each: range_variance(each, size))
    places = [
        Place(name=f"digit {index}", column=name, unit=unit * math.prod(bases[index:]), base=base)
        for index, base in enumerate(bases, 1)
    ]
    return [places[:depth] for depth in range(1, len(places) + 1)]


def range_variance(bases: tuple[int, ...], size: int) -> float:
    """The mean variance of all ranges after least squares, up to a common factor.

    The differences that a level adds to the one above are seen by it and by every finer level,
    and they are orthogonal to those of other levels.
    """
    spans = [math.prod(bases[depth:]) for depth in range(1, len(bases) + 1)]  # leaves of a node
    variance = coarser = 0.0
    for depth, span in enumerate(spans):
        squares = _mean_square_of_projection(span, size)
        variance += (squares - coarser) / sum(spans[depth:])
        coarser = squares
    return variance * len(bases) ** 2


def _mean_square_of_projection(span: int, size: int) -> float:
    """Over all ranges: the squared length of a range, averaged within nodes of `span` leaves."""
    ends = np.arange(size + 1)
    total = 0.0
    for start in range(0, size, span):
        covered = (ends - start).clip(0, span)
        total += 2 * covered.var() / span
    return total


def _branchings(size: int, binary: bool) -> Iterator[tuple[int, ...]]:
    yield (size,)
    for levels in range(2, _MOST_LEVELS + 1):
        middle = size ** (1 / levels)
        bases = (
            {2**bits for bits in range(1, 8)}
            if binary
            else set(range(math.floor(middle), math.ceil(middle) + 3))
        )
        for base in sorted(bases):
            if base > 1 and (top := -(-size // base ** (levels - 1))) > 1:
                yield (top, *[base] * (levels - 1))


class RangeTree:
    """Every answer is post-processing of one release, and free. NULL is in no range.

    Without a confidence an answer is a number. With one it is a dict that adds the interval.
    """

    def __init__(self, release: TableRelease) -> None:
        self.release = release
        evidence = evidence_of(release.answer)
        self._finest = list(release)[-1]
        places = [each for each in release[self._finest].plan.by if isinstance(each, Place)]
        if not places:
            raise InvalidInput("This release is not a range tree.")
        self.branching = tuple(place.base for place in places)
        self._number, self._unit = (
            Summand.of(places[0].column, evidence.definition),
            places[-1].unit,
        )
        self._leaves = (self._number.high - self._number.low) // self._unit + 1
        self._versions: dict[float | None, Cells] = {}

    def count(self, low: float, high: float, confidence: float | None = None) -> Any:
        """The rows from `low` to `high`, both included. A bin that is cut counts in proportion."""
        number = self._number
        try:
            ends = (Fraction(str(end)) / Fraction(number.step) for end in (low, high))
            first, last = math.ceil(next(ends)), math.floor(next(ends))
        except ValueError:
            raise InvalidInput("The ends of a range must be finite numbers.") from None
        firsts, lasts = self._edges()
        overlap = (
            np.minimum(lasts, min(last, number.high))
            - np.maximum(firsts, max(first, number.low))
            + 1
        )
        covered, cells = overlap.clip(min=0) / (lasts - firsts + 1), self._cells(confidence)
        inside = Uncertain.of(cells @ (covered == 1), whole=True)
        # The rows of a bin that is cut may all lie inside the range, or all outside.
        touched = Uncertain.of(cells @ (covered > 0))
        found = replace(inside, point=(cells[:1] @ covered).round(), high=touched.high)
        return _rows("count", series_of(found, confidence))[0]

    def cdf(self, confidence: float | None = None) -> list[dict[str, Any]]:
        """For the last value of each leaf, the rows at or below it."""
        totals = statistics.running_total(
            self._cells(confidence), self.release.answer.dataset_rows, False
        )
        ends = Uncertain.of(
            statistics.in_units(self._edges()[1][None], self._number), self._number.step % 1 == 0
        )
        counts = _rows("count", series_of(totals, confidence))
        return [
            {self._number.column: end, **(count if confidence else {"count": count})}
            for end, count in zip(series_of(ends, None).values, counts, strict=True)
        ]

    def quantile(self, fraction: float, confidence: float | None = None) -> Any:
        with validating("quantile"):
            wanted = Quantile(column=self._number.column, fraction=fraction)
        bins = DigitAxis(tuple(range(self._leaves)), wanted.column, self._unit.bit_length() - 1)
        found = statistics.quantile(wanted, self._cells(confidence), bins, self._number)
        return _rows("quantile", series_of(found, confidence))[0]

    def _edges(self) -> tuple[Cells, Cells]:
        return statistics.bin_edges(self._number, self._unit, self._leaves)

    def _cells(self, confidence: float | None) -> Cells:
        if confidence not in self._versions:
            checked = None if confidence is None else checked_confidence(confidence)
            estimates = estimates_of(self.release.answer, checked)
            binding = estimates.physical.bindings[self._finest]
            cells = estimates.cells(*binding.tallies(Count(), binding.axes))
            self._versions[confidence] = cells.reshape(len(cells), -1)[:, : self._leaves]
        return self._versions[confidence]


def _rows(name: str, series: Series) -> list[Any]:
    keys = (name, *(name + suffix for suffix in INTERVAL_SUFFIXES))
    pairs = zip(series.values, series.intervals, strict=False)
    return [
        dict(zip(keys, (value, *interval), strict=True)) for value, interval in pairs
    ] or series.values
