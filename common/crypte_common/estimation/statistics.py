"""Means, variances, shares, quantiles and running totals, from noisy counts and sums."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from crypte_common.checkpoints import checkpoint
from crypte_common.estimation.reconcile import Cells
from crypte_common.estimation.uncertain import Uncertain
from crypte_common.planner.axes import Axis, DigitAxis
from crypte_common.planner.summands import Summand
from crypte_common.query.terms import Quantile, Statistic


def in_units(steps: Cells, summand: Summand, power: int = 1) -> Cells:
    """Dividing last keeps 3 steps of 0.1 at 0.3."""
    top, bottom = (summand.step**power).as_integer_ratio()
    return steps * float(top) / float(bottom)


def moment(
    statistic: Statistic, cells: Sequence[Cells], summand: Summand, confidence: float | None
) -> Uncertain:
    """`cells` holds a plain sum, or the count, the centred sum and perhaps the centred squares."""
    whole = summand.step % 1 == 0
    if len(cells) == 1:
        return Uncertain.of(in_units(cells[0], summand), whole)
    count, centred, *squares = cells
    total = centred + summand.centre * count
    if statistic == "sum":
        return Uncertain.of(in_units(total, summand), whole)
    if statistic == "avg":
        mean = Uncertain.within(total / count, count - 0.5, summand.low, summand.high)
        return mean.rising(lambda steps: in_units(steps, summand))
    lost = statistic.endswith("samp")  # degrees of freedom
    # No population is more spread than one at the two bounds, and no sample more than two rows.
    widest = (summand.high - summand.low) ** 2 / (2 if lost else 4)

    def spread(mean_part: Cells) -> Uncertain:
        deviations = squares[0] + summand.shift * count - mean_part
        return Uncertain.within(deviations / (count - lost), count - lost - 0.5, 0, widest)

    # Near the centre, noise in the squared mean only ever lowers the variance.
    central = Uncertain.of(centred).may_be_zero(confidence).reshape(centred.shape[1:])
    variance = replace(spread(centred**2 / count), high=spread(centred**2 / count * ~central).high)
    variance = variance.rising(lambda steps: in_units(steps, summand, power=2))
    return variance.rising(np.sqrt) if statistic.startswith("stddev") else variance


def share(cells: Cells, test: Axis) -> Uncertain:
    count = cells.sum(axis=-1)
    return Uncertain.within(cells @ np.array(test.labels, float) / count, count - 0.5, 0, 1)


def bin_edges(summand: Summand, unit: int, bins: int) -> tuple[Cells, Cells]:
    """The first and the last step of each bin."""
    firsts = summand.low + np.arange(bins, dtype=np.float64) * unit
    return firsts, np.append(firsts[1:] - 1, summand.high)


def quantile(wanted: Quantile, histograms: Cells, bins: Axis, summand: Summand) -> Uncertain:
    """An end of the interval is the outermost bin in which a truth's ranks cross the wanted one."""
    if isinstance(bins, DigitAxis):
        firsts, lasts = bin_edges(summand, 2**bins.first_plane, bins.size)
    else:
        values = np.array([summand.low if label is None else label for label in bins.labels], float)
        histograms = histograms[..., np.argsort(values)]
        firsts = lasts = np.sort(values)
    ranks = histograms.reshape(len(histograms), -1, bins.size).cumsum(axis=-1)

    checkpoint()
    count = ranks[1:, :, -1:]
    lower, upper = _wanted_ranks(wanted, count)
    reached, short = ranks[1:] > lower, ranks[1:] < upper + 1
    may_be_empty = count[..., 0] < 0.5
    low = np.where(may_be_empty | ~reached.any(axis=-1), firsts[0], firsts[reached.argmax(axis=-1)])
    after_last_short = np.where(short.any(axis=-1), bins.size - short[..., ::-1].argmax(axis=-1), 0)
    high = np.where(may_be_empty, lasts[-1], lasts[after_last_short.clip(max=bins.size - 1)])
    point = _best_quantiles(wanted, ranks[0], firsts, lasts)
    found = Uncertain(point, low, high, limits=(summand.low, summand.high))
    whole = not wanted.interpolated and summand.step % 1 == 0
    return found.rising(lambda steps: in_units(steps, summand), whole)


def running_total(counts: Cells, rows: int, counts_all: bool) -> Uncertain:
    """Totals that never fall and lie within [0, rows].

    If the histogram counts every row, its true sum is the public `rows`. Spreading the difference
    evenly is then the least-squares estimate, with a third of the squared error.
    """
    if counts_all:
        counts = counts + (rows - counts.sum(axis=1, keepdims=True)) / counts.shape[1]
    totals = Uncertain.of(counts.cumsum(axis=1))
    fitted = replace(totals, point=isotonic(totals.point))
    return fitted.rising(lambda each: each.clip(0, rows).round(), whole=True)


def _wanted_ranks(wanted: Quantile, count: Cells) -> tuple[Cells, Cells]:
    """Counted from zero: the rows at or between which the quantile lies."""
    # Rounded, so that 0.7 of 10 rows is 7 and not a hair more.
    if wanted.interpolated:
        place = (wanted.fraction * (count - 1)).round(6)
        return np.floor(place), np.ceil(place)
    rank = np.maximum(np.ceil((wanted.fraction * count).round(6)) - 1, 0)
    return rank, rank


def _best_quantiles(wanted: Quantile, noisy_ranks: Cells, firsts: Cells, lasts: Cells) -> Cells:
    """`noisy_ranks` has a row for each group."""
    count, fitted = noisy_ranks[:, -1:].round(), noisy_ranks.copy()
    for group in np.flatnonzero((np.diff(noisy_ranks) < 0).any(axis=1) & (count[:, 0] >= 1)):
        checkpoint()
        fitted[group] = isotonic(noisy_ranks[group])
    ranks = np.pad(fitted.clip(0, count).round(), ((0, 0), (1, 0)))
    places = np.hstack(_wanted_ranks(wanted, count))
    found = ((ranks[:, None] <= places[..., None]).sum(axis=-1) - 1).clip(0, len(firsts) - 1)
    before, after = (np.take_along_axis(ranks, each, axis=1) for each in (found, found + 1))
    # The rows of a bin are taken to be spread evenly over it.
    into_bin = (places - before + 0.5) / np.maximum(after - before, 1)
    lower, upper = (firsts[found] + np.floor(into_bin * (lasts[found] - firsts[found] + 1))).T
    best = lower + (upper - lower) * (wanted.fraction * (count[:, 0] - 1) - places[:, 0])
    return np.where(count[:, 0] < 1, math.nan, best)


def isotonic(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The least-squares non-decreasing fit, by pooling adjacent violators."""
    means: list[float] = []
    sizes: list[int] = []
    for mean in values.tolist():
        size = 1
        while means and means[-1] > mean:
            pooled = size + sizes[-1]
            mean, size = (mean * size + means.pop() * sizes.pop()) / pooled, pooled
        means.append(mean)
        sizes.append(size)
    return np.repeat(means, sizes)
