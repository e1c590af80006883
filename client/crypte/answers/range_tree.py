"""The DP range tree: a table set whose levels refine one number digit by digit.

The tables are reconciled like any others, which is the consistency of Hay, Rastogi, Miklau and
Suciu (VLDB 2010). Each level takes an equal share of epsilon.
"""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from crypte.answers.result import checked_confidence
from crypte.answers.table_release import TableRelease
from crypte_common.errors import InvalidInput
from crypte_common.estimation import quantiles, statistics
from crypte_common.estimation.evidence import estimates_of, evidence_of
from crypte_common.estimation.formulas import Series, open_at_bounds, series_of
from crypte_common.estimation.reconcile import Cells
from crypte_common.estimation.tables import INTERVAL_SUFFIXES
from crypte_common.estimation.uncertain import Uncertain
from crypte_common.model import validating
from crypte_common.planner.axes import DigitAxis
from crypte_common.planner.summands import Summand
from crypte_common.query.plan import Place
from crypte_common.query.terms import Count, Quantile


class RangeTree:
    """Every answer is post-processing of one release, and free. NULL is in no range.

    Without a confidence an answer is a number. With one it is a dict that adds the interval.
    `notes` hold for every answer, and `range_tree` gives them as warnings too.
    """

    def __init__(self, release: TableRelease) -> None:
        self.release, self.notes = release, release.answer.notes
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
            ends = (Fraction(str(end)) / number.step for end in (low, high))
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
        """The value below which `fraction` of the rows lie."""
        with validating("quantile"):
            wanted = Quantile(column=self._number.column, fraction=fraction)
        bins = DigitAxis.of(self._number, self._unit, self._leaves)
        found = quantiles.quantile(
            wanted, [quantiles.of_axis(self._cells(confidence), bins, self._number)], self._number
        )
        schema = evidence_of(self.release.answer).definition
        found = open_at_bounds(found, wanted.subject, self._number, schema)
        return _rows("quantile", series_of(found, confidence))[0]

    def _edges(self) -> tuple[Cells, Cells]:
        return quantiles.bin_edges(self._number, self._unit, self._leaves)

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
