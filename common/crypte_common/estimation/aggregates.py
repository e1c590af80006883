"""The value of each aggregate, from the estimates of the measures that it needs."""

import numpy as np

from crypte_common.estimation import quantiles, statistics
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.pairs import of_pair
from crypte_common.estimation.reconcile import Cells
from crypte_common.estimation.uncertain import Uncertain
from crypte_common.planner.binding import Axes, Binding, Reading
from crypte_common.planner.measures import BoundCountGroups, Tally
from crypte_common.planner.summands import Summand
from crypte_common.query.terms import (
    PAIR_SUMS,
    Aggregate,
    Count,
    CountGroups,
    Moment,
    Quantile,
    Share,
    Term,
)


def sole_measure(term: Term, binding: Binding, axes: Axes) -> Tally | BoundCountGroups | None:
    """The measure whose cells are the term's values, if there is one."""
    if isinstance(term, CountGroups):
        return binding.groups_within(term, axes)
    if isinstance(term, Count | Moment):
        reading, *others = binding.readings(term, axes)
        return None if others or reading.weights else reading.tally
    return None


def value_of(term: Aggregate, binding: Binding, axes: Axes, estimates: Estimates) -> Uncertain:
    if isinstance(term, CountGroups):
        return _count(estimates.cells(binding.groups_within(term, axes)), estimates)
    if isinstance(term, Quantile):
        return _quantile(term, binding, axes, estimates)
    readings = binding.readings(term, axes)
    cells = [_read(reading, estimates) for reading in readings]
    if isinstance(term, Share):
        return statistics.share(*cells)
    if isinstance(term, Moment) and term.beside:
        sums = dict(zip(PAIR_SUMS[term.statistic], cells, strict=True))
        return of_pair(term.statistic, sums, *binding.pair(term), estimates.confidence)
    summand = readings[-1].tally.summand
    if isinstance(term, Count) or (term.statistic == "sum" and not summand):
        return _count(cells[0], estimates)
    if not summand:
        number = Summand.of(term.column, binding.schema)
        cells = statistics.sums_of_two_values(cells[0], cells[1], number)
        summand = number.centred_power(2)
    return statistics.moment(term.statistic, cells, summand, estimates.confidence)


def _read(reading: Reading, estimates: Estimates) -> Cells:
    cells = estimates.cells(reading.tally)
    return cells @ np.array(reading.weights, float) if reading.weights else cells


def _quantile(term: Quantile, binding: Binding, axes: Axes, estimates: Estimates) -> Uncertain:
    summand = binding.number(term)
    histograms = [
        quantiles.of_zoom(zoom, estimates.cells(zoom), estimates.laws[zoom].scale)
        for zoom in binding.zooms(term, axes)
        if zoom in estimates.measured
    ]
    if not histograms:
        [tally] = binding.tallies(term, axes)
        histograms = [quantiles.of_axis(estimates.cells(tally), tally.axes[-1], summand)]
    return quantiles.quantile(term, histograms, summand)


def _count(cells: Cells, estimates: Estimates) -> Uncertain:
    return Uncertain.of(cells.clip(min=0) if estimates.physical.plans.nonnegative else cells, True)
