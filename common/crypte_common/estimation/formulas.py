"""The value of each output of a plan, for the groups of one level of its rollup."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput
from crypte_common.estimation import statistics
from crypte_common.estimation.aggregates import sole_measure, value_of
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.laws import Law
from crypte_common.estimation.reconcile import Cells
from crypte_common.estimation.uncertain import Uncertain
from crypte_common.planner.axes import ranks_of
from crypte_common.planner.binding import Axes, Binding
from crypte_common.planner.measures import Tally
from crypte_common.query.matching import Label, is_number
from crypte_common.query.predicates import TRUE, Indices
from crypte_common.query.terms import (
    Absolute,
    Arithmetic,
    Count,
    CountGroups,
    Key,
    Moment,
    Number,
    Quantile,
    RolledUp,
    Rounded,
    Running,
    Share,
    Term,
    Total,
    Winner,
)

Interval = tuple[Label, Label, bool]
"""Low, high, and whether noise swamps the value. None is an open end."""


@dataclass
class Series:
    """One output, for some rows. A noisy one has intervals if a confidence was given."""

    values: list[Label]
    ranks: list[Label]  # what it sorts by
    intervals: list[Interval]


def sorted_rows(
    rows: Sequence[int], ranks: Sequence[Label], descending: bool, nulls_first: bool
) -> list[int]:
    checkpoint()
    known = {row: rank for row in rows if (rank := ranks[row]) is not None}
    ordered = sorted(known, key=known.__getitem__, reverse=descending)
    nulls = [row for row in rows if row not in known]
    return nulls + ordered if nulls_first else ordered + nulls


class Level:
    def __init__(self, binding: Binding, estimates: Estimates, axes: Axes, groups: Indices) -> None:
        """`groups` numbers the cells of `axes` that become rows: all of them, or the winners."""
        self._binding, self._estimates, self._axes, self._groups = binding, estimates, axes, groups
        self._shape = tuple(axis.size for axis in axes)

    def series(self, term: Term) -> Series:
        checkpoint()
        if isinstance(term, Key):
            return Series(*self._key(term.name), [])
        if (direct := self._as_measured(term)) is not None:
            return direct
        with np.errstate(all="ignore"):
            return series_of(self._value(term), self._estimates.confidence)

    def widest_error(self, term: Term) -> float:
        """Half the width of the widest interval of `series`, without listing its rows."""
        confidence = self._estimates.confidence
        assert confidence
        if alone := self._measured_alone(term):
            _, law, in_units = alone
            return float(in_units(law.half_width(confidence)))
        with np.errstate(all="ignore"):
            found = self._value(term)
            low, high = _ends(found, *found.interval(confidence))
            return float(np.where(np.isfinite(high - low), high - low, math.inf).max()) / 2

    def _key(self, name: str) -> tuple[list[Label], list[Label]]:
        plan = self._binding.plan
        if (index := plan.key_names.index(name)) >= len(self._axes):
            return [None] * len(self._groups), [None] * len(self._groups)
        axis = self._axes[index]
        ranks = ranks_of(plan.by[index], axis, self._binding.schema)
        positions = np.unravel_index(self._groups, self._shape)[index].tolist()
        return [axis.labels[each] for each in positions], [ranks[each] for each in positions]

    def _measured_alone(
        self, term: Term
    ) -> tuple[NDArray[np.int64], Law, Callable[[int], float]] | None:
        """Its steps, their noise, and the way from steps to units."""
        if (measure := sole_measure(term, self._binding, self._axes)) is None:
            return None
        if (untouched := self._estimates.untouched(measure)) is None:
            return None
        summand = measure.summand if isinstance(measure, Tally) else None
        return *untouched, summand.in_units if summand else int

    def _as_measured(self, term: Term) -> Series | None:
        """A count or sum that was measured alone keeps every digit, and has an exact interval."""
        if (alone := self._measured_alone(term)) is None:
            return None
        measured, law, in_units = alone
        steps, confidence = measured.ravel().tolist(), self._estimates.confidence
        values: list[Label] = list(map(in_units, steps))
        if confidence is None:
            return Series(values, values, [])
        width = law.half_width(confidence)
        ends = [(in_units(x - width), in_units(x + width), 0 < width >= abs(x)) for x in steps]
        return Series(values, values, list(ends))

    def _value(self, term: Term) -> Uncertain:
        checkpoint()
        match term:
            case Count() | Share() | Moment() | Quantile() | CountGroups():
                return value_of(term, self._binding, self._axes, self._estimates)
            case Key():
                labels = self._key(term.name)[0]
                if any(isinstance(label, str) for label in labels):
                    raise InvalidInput(f"{term.name!r} holds no numbers to calculate with.")
                return self._certain(labels)
            case RolledUp():
                return self._certain(
                    [self._binding.plan.key_names.index(term.name) >= len(self._axes)]
                )
            case Number():
                return self._certain([term.value])
            case Arithmetic():
                left, right = self._value(term.left), self._value(term.right)
                checkpoint()
                return left.combined(term.op, right, self._estimates.confidence)
            case Absolute():
                return self._value(term.term).absolute(self._estimates.confidence)
            case Rounded():
                factor = 10.0**term.digits
                return self._value(term.term).rising(
                    lambda x: np.trunc(x * factor + np.copysign(0.5, x)) / factor, term.digits <= 0
                )
            case Total():
                return self._total(term)
            case Running():
                return self._running(term)
            case Winner():
                raise AssertionError("a winner is not a number")
            case _:
                assert_never(term)

    def _certain(self, values: Sequence[Label]) -> Uncertain:
        versions = (1 + self._estimates.simulations, len(self._groups))
        whole = not any(isinstance(value, float) for value in values)
        return Uncertain.of(np.broadcast_to(np.array(values, float), versions), whole)

    def _total(self, total: Total) -> Uncertain:
        keys, part = self._binding.plan.key_names, self._value(total.term)
        summed = tuple(1 + index for index, key in enumerate(keys) if key not in total.within)

        def over_groups(values: Cells) -> Cells:
            grid = values.reshape(-1, *self._shape)
            sums = np.nansum(grid, axis=summed, keepdims=True)
            return np.broadcast_to(sums, grid.shape).reshape(values.shape)

        point, low, high = map(over_groups, (part.point, part.low, part.high))
        return Uncertain(point, low, high, part.whole)

    def _running(self, running: Running) -> Uncertain:
        [name], physical = self._binding.plan.key_names, self._estimates.physical
        ranks = self._key(name)[1]
        if not all(rank is None or is_number(rank) for rank in ranks):
            raise InvalidInput(f"A running total needs numbers, but {name!r} has no order.")
        order = sorted_rows(range(len(ranks)), ranks, running.descending, running.nulls_first)
        [tally] = self._binding.tallies(running.term, self._axes)
        counts_all = tally.predicate == TRUE and physical.schema.rows_per_person == 1
        counts = self._estimates.cells(tally)[:, order]
        totals, back = (
            statistics.running_total(counts, physical.rows, counts_all),
            np.argsort(order),
        )
        return Uncertain(totals.point[back], totals.low[:, back], totals.high[:, back], whole=True)


def series_of(found: Uncertain, confidence: float | None) -> Series:
    values = _numbers(found.point, found.whole)
    return Series(
        values, values, _intervals(found, *found.interval(confidence)) if confidence else []
    )


def _numbers(values: Cells, whole: bool) -> list[Label]:
    """Reconciled counts can be fractions; they are shown to six places."""
    checkpoint()
    listed = (values.round(6) if whole else values).tolist()
    return [
        None if not math.isfinite(x) else int(x) if whole and x.is_integer() else x for x in listed
    ]


def _intervals(found: Uncertain, low: Cells, high: Cells) -> list[Interval]:
    """Swamped: the error is as large as the value, or the interval is half of what is possible."""
    width, possible = high - low, found.limits[1] - found.limits[0]
    swamped = np.isnan(found.point) | (width > 0) & (
        (width >= 2 * np.abs(found.point)) | (2 * width >= possible)
    )
    lows, highs = (_numbers(end, found.whole) for end in _ends(found, low, high))
    return list(zip(lows, highs, swamped.tolist(), strict=True))


def _ends(found: Uncertain, low: Cells, high: Cells) -> tuple[Cells, Cells]:
    return (np.floor(low.round(6)), np.ceil(high.round(6))) if found.whole else (low, high)
