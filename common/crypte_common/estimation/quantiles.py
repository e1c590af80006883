"""Quantiles from noisy histograms: one of equal bins, or one around the value that a zoom found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crypte_common.checkpoints import checkpoint
from crypte_common.estimation.reconcile import Cells
from crypte_common.estimation.statistics import in_units, isotonic
from crypte_common.estimation.uncertain import Uncertain
from crypte_common.planner.axes import Axis, DigitAxis
from crypte_common.planner.summands import Summand
from crypte_common.planner.zoom import Zoom
from crypte_common.query.predicates import Mask
from crypte_common.query.terms import Quantile

_SIGMAS = 2


@dataclass(frozen=True)
class Histograms:
    """One for each group. Values are in steps, and a row's place counts from zero."""

    counts: Cells  # (versions, groups, bins)
    firsts: Cells  # (groups, bins)
    lasts: Cells
    # For each group, in places: how far the estimate moves towards the middle bin.
    trust: Cells = field(default_factory=lambda: np.zeros(1))
    is_lost: Mask = field(default_factory=lambda: np.array(False))  # noise hides the rows beyond
    hidden: int = 0  # the rows at either end that noise can hide

    @cached_property
    def ranks(self) -> Cells:
        return self.counts.cumsum(axis=-1)

    @property
    def rows(self) -> Cells:
        return self.ranks[..., -1:]

    def best(self, places: Cells) -> Cells:
        """`places` has a row for each group."""
        count, fitted = self.rows[0].round(), self.ranks[0].copy()
        for group in np.flatnonzero((np.diff(fitted) < 0).any(axis=1) & (count[:, 0] >= 1)):
            checkpoint()
            fitted[group] = isotonic(fitted[group])
        # Nearer to an end, the estimate would follow the noise of empty bins out to the bounds.
        margin = np.minimum(self.hidden, (count - 1).clip(min=0) // 2)
        places = places.clip(margin, count - 1 - margin)
        ranks = np.pad(fitted.clip(0, count).round(), ((0, 0), (1, 0)))
        bins = self.firsts.shape[1]
        start, end = ranks[:, [bins // 2]], ranks[:, [bins // 2 + 1]]
        away = places.clip(start, np.maximum(end - 1, start)) - places
        places = places + away.clip(-self.trust, self.trust).round()
        found = ((ranks <= places).sum(axis=-1, keepdims=True) - 1).clip(0, bins - 1)
        before, after, first, last = (
            np.take_along_axis(each, found, axis=1)
            for each in (ranks, ranks[:, 1:], self.firsts, self.lasts)
        )
        # The rows of a bin are taken to be spread evenly over it.
        into_bin = (places - before + 0.5) / np.maximum(after - before, 1)
        values = first + np.floor(into_bin * (last - first + 1))
        return np.where(abs(away) + 1 <= self.trust, self.firsts[:, [bins // 2]], values)[:, 0]

    def lowest(self, places: Cells) -> Cells:
        """Under each simulated truth: the start of the first bin that reaches the place."""
        reached = (self.ranks[1:] > places) & (self.rows[1:] >= 0.5)
        return np.take_along_axis(self.firsts.T, reached.argmax(axis=-1), axis=0)

    def highest(self, places: Cells) -> Cells:
        """The end of the bin after the last that falls short of it."""
        short, bins = (self.ranks[1:] < places + 1) | (self.rows[1:] < 0.5), self.lasts.shape[1]
        after = np.where(short.any(axis=-1), bins - short[..., ::-1].argmax(axis=-1), 0)
        return np.take_along_axis(self.lasts.T, after.clip(max=bins - 1), axis=0)


def bin_edges(summand: Summand, unit: int, bins: int) -> tuple[Cells, Cells]:
    """The first and the last step of each bin."""
    firsts = summand.low + np.arange(bins, dtype=np.float64) * unit
    return firsts, np.append(firsts[1:] - 1, summand.high)


def of_axis(counts: Cells, bins: Axis, summand: Summand) -> Histograms:
    counts = counts.reshape(len(counts), -1, bins.size)
    if isinstance(bins, DigitAxis):
        firsts, lasts = bin_edges(summand, 2**bins.first_plane, bins.size)
    else:
        values = np.array([summand.low if label is None else label for label in bins.labels], float)
        counts = counts[..., np.argsort(values)]
        firsts = lasts = np.sort(values)
    shape = counts.shape[1:]
    return Histograms(counts, np.broadcast_to(firsts, shape), np.broadcast_to(lasts, shape))


def of_zoom(zoom: Zoom, results: Cells, counts_scale: float) -> Histograms:
    results, looks = results.reshape(len(results), zoom.groups, -1), len(zoom.looks)
    edges = zoom.number.low + edges_of(zoom, results[0, :, :looks].astype(np.int64)).astype(float)
    counts = results[..., looks:] * (np.diff(edges) > 0)  # a bin of no values holds only noise
    # The found value misses by a Laplace law of places, and the counts' estimate by a normal one.
    # The likeliest place then lies nearer to that value by this much.
    part = float(zoom.fraction)
    variance = zoom.counts * (part**2 + (1 - part) ** 2) * counts_scale**2
    choices_scale = counts_scale / float(zoom.counts_scale(Fraction(1)))
    trust = variance * zoom.whole / choices_scale if variance else 0
    beyond = min(part, 1 - part) * counts[0].sum(axis=1, keepdims=True)
    was_aimed_at = beyond >= zoom.safe_distance(Fraction(choices_scale))
    hidden = math.floor(_SIGMAS * math.sqrt(variance))
    is_lost, ends = beyond[:, 0].clip(min=0) < hidden, (edges[:, :-1], edges[:, 1:] - 1)
    return Histograms(counts, *ends, trust * was_aimed_at, is_lost, hidden * zoom.is_in_a_tail)


def edges_of(zoom: Zoom, choices: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each group's choices, the edges of its histogram, in steps above the lower bound."""
    start, end = np.zeros(len(choices), np.int64), zoom.number.high - zoom.number.low + 1
    below, above = [start[None]], [start[None] + end]
    for look, chosen in zip(zoom.looks, choices.T, strict=True):
        lows, highs = (start + (ring[:, chosen] << look.digit) for ring in look.rings)
        below, above, start = [*below, lows], [highs, *above], lows[-1]
    return np.concatenate([*below, *above]).T.clip(max=end)


def results_if_uniform(zoom: Zoom, rows: float) -> NDArray[np.int64]:
    """Without noise, for groups of so many rows that are spread evenly between the bounds."""
    values = zoom.number.high - zoom.number.low + 1
    inside, choices = math.floor(zoom.fraction * (values - 1)), []
    for look in zoom.looks:
        nearest = round(inside / 2**look.digit) - look.window + 1
        choices.append(min(max(nearest, 0), look.bins - look.window))
        inside -= choices[-1] << look.digit
    ranks = (edges_of(zoom, np.array([choices]))[0] * (rows / values)).round().astype(np.int64)
    return np.tile([*choices, *np.diff(ranks)], zoom.groups)


def quantile(wanted: Quantile, histograms: Sequence[Histograms], summand: Summand) -> Uncertain:
    """The first histogram gives the row before the quantile, and the last the row after."""
    checkpoint()
    before, after = histograms[0], histograms[-1]
    count = before.rows[0].round()
    lower = before.best(place := _places(wanted, count)[0])
    upper = after.best(_places(wanted, after.rows[0].round())[1])
    point = (
        lower
        + (upper - lower) * (wanted.fraction * (count - 1) - place)[:, 0] * wanted.interpolated
    )
    found = Uncertain(
        np.where(count[:, 0] < 1, math.nan, point).clip(summand.low, summand.high),
        before.lowest(_places(wanted, before.rows[1:])[0]).clip(max=summand.high),
        after.highest(_places(wanted, after.rows[1:])[1]).clip(min=summand.low),
        limits=(summand.low, summand.high),
        of_vague=before.is_lost,
    )
    whole = not wanted.interpolated and summand.step % 1 == 0
    return found.rising(lambda steps: in_units(steps, summand), whole)


def _places(wanted: Quantile, count: Cells) -> tuple[Cells, Cells]:
    """Of the rows at or between which the quantile lies."""
    # Rounded, so that 0.7 of 10 rows is 7 and not a hair more.
    if wanted.interpolated:
        place = (wanted.fraction * (count - 1)).round(9)
        return np.floor(place), np.ceil(place)
    rank = np.maximum(np.ceil((wanted.fraction * count).round(9)) - 1, 0)
    return rank, rank
