"""The value of each output of a plan, for the groups of one level of its rollup."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput
from crypte_common.estimation import choices, statistics
from crypte_common.estimation.aggregates import sole_measure, value_of
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.laws import Law
from crypte_common.estimation.reconcile import Cells
from crypte_common.estimation.uncertain import Uncertain
from crypte_common.estimation.widening import Widening
from crypte_common.planner.axes import ranks_of
from crypte_common.planner.binding import Axes, Binding
from crypte_common.planner.measures import Tally
from crypte_common.planner.summands import Summand
from crypte_common.planner.zoom import Zoom
from crypte_common.query.conditions import Expression
from crypte_common.query.expressions import columns_in, name_for
from crypte_common.query.functions import label_of
from crypte_common.query.listed import Listed, Unseen
from crypte_common.query.matching import Label, is_number
from crypte_common.query.predicates import Indices
from crypte_common.query.terms import (
    Absolute,
    Arithmetic,
    Chosen,
    Count,
    CountGroups,
    Key,
    Moment,
    Number,
    OfKeys,
    Operator,
    Quantile,
    Rising,
    RolledUp,
    Rounded,
    Running,
    Share,
    Term,
    Total,
    Winner,
    is_noisy,
)
from crypte_common.schema import Schema
from crypte_common.schema.columns import WideColumn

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

    def series(self, term: Term, widening: Widening | None = None) -> Series:
        checkpoint()
        if isinstance(term, Key):
            return Series(*self._key(term.name), [])
        if isinstance(term, OfKeys):
            labels = _labels(self._certainly(term))
            return Series(labels, labels, [])
        if (direct := self._as_measured(term, widening)) is not None:
            return direct
        with np.errstate(all="ignore"):
            level = self._under(widening)
            found = series_of(level._value(term, opened=True), level._estimates.confidence)
            if found.intervals and self._is_public(term):
                found.intervals = [(value, value, False) for value in found.values]
            elif found.intervals and (core := self._unscaled(term)) is not term:
                flags = (swamped for *_, swamped in self.series(core, widening).intervals)
                found.intervals = [
                    (low, high, swamped or value is None)
                    for value, (low, high, _), swamped in zip(
                        found.values, found.intervals, flags, strict=True
                    )
                ]
        return found

    def widest_error(self, term: Term, widening: Widening | None = None) -> float:
        """Half the width of the widest interval of `series`, within the declared bounds."""
        confidence = (widening or self._estimates).confidence
        assert confidence
        if self._is_public(term):
            return 0
        if alone := self._measured_alone(term):
            _, law, in_units = alone
            return float(in_units(law.half_width(confidence)))
        with np.errstate(all="ignore"):
            level = self._under(widening)
            found, confidence = level._value(term, opened=False), level._estimates.confidence
            assert confidence
            low, high = _ends(found, *found.interval(confidence))
            return float(np.where(np.isfinite(high - low), high - low, math.inf).max()) / 2

    def _is_public(self, term: Term) -> bool:
        """Then even a NULL is certain."""
        # A quantile's second zoom may go unused. A tally with no step is a margin of a noisy one.
        return all(
            measure in self._estimates.physical.public
            or (isinstance(measure, Zoom) and measure not in self._estimates.measured)
            for measure in self._binding.measures_in(term, self._axes)
        )

    def _under(self, widening: Widening | None) -> Level:
        if widening is None:
            return self
        return Level(self._binding, widening.estimates, self._axes, self._groups)

    def _unscaled(self, term: Term) -> Term:
        """The term without its unit, sign and rounding, none of which bears on its flag."""
        match term:
            case Rounded() | Absolute():
                return self._unscaled(term.term)
            case Arithmetic() if self._only_scales(term.op, term.right):
                return self._unscaled(term.left)
            case Arithmetic() if term.op != "/" and self._only_scales(term.op, term.left):
                return self._unscaled(term.right)
        return term

    def _only_scales(self, op: Operator, operand: Term) -> bool:
        if is_noisy(operand):
            return False
        sizes = np.abs(self._value(operand, opened=False).point)
        return bool((sizes == 0 if op in "+-" else sizes > 0).all())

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

    def _as_measured(self, term: Term, widening: Widening | None) -> Series | None:
        """A count or sum that was measured alone keeps every digit, and has an exact interval."""
        if (alone := self._measured_alone(term)) is None:
            return None
        measured, law, in_units = alone
        steps, confidence = measured.ravel().tolist(), (widening or self._estimates).confidence
        values: list[Label] = list(map(in_units, steps))
        if confidence is None:
            return Series(values, values, [])
        width = law.half_width(confidence)
        ends = [(in_units(x - width), in_units(x + width), 0 < width >= abs(x)) for x in steps]
        return Series(values, values, list(ends))

    def _value(self, term: Term, opened: bool) -> Uncertain:
        """If `opened`, a quantile may lie beyond a bound that it reaches."""
        checkpoint()
        match term:
            case Quantile() if opened:
                found = self._value(term, opened=False)
                number = self._binding.number(term)
                return open_at_bounds(found, term.subject, number, self._binding.schema)
            case Count() | Share() | Moment() | Quantile() | CountGroups():
                return value_of(term, self._binding, self._axes, self._estimates)
            case Key() | OfKeys():
                labels = self.series(term).values
                if any(isinstance(label, str) for label in labels):
                    name = term.name if isinstance(term, Key) else name_for(term.of)
                    raise InvalidInput(f"{name!r} holds no numbers to calculate with.")
                return self._certain(labels)
            case Chosen():
                tested = {
                    name: self._certainly(x)
                    if isinstance(x, Key | OfKeys)
                    else self._value(x, opened)
                    for name, x in term.tested.items()
                }
                options = [
                    (x.when, self._value(x.then, opened) if x.then else None) for x in term.options
                ]
                return choices.chosen(options, tested, like=self._certain([0]))
            case RolledUp():
                return self._certain(
                    [self._binding.plan.key_names.index(term.name) >= len(self._axes)]
                )
            case Number():
                return self._certain([term.value])
            case Arithmetic():
                left, right = self._value(term.left, opened), self._value(term.right, opened)
                checkpoint()
                return left.combined(term.op, right, self._estimates.confidence)
            case Absolute():
                return self._value(term.term, opened).absolute(self._estimates.confidence)
            case Rounded():
                factor = 10.0**term.digits
                return self._value(term.term, opened).rising(
                    lambda x: np.trunc(x * factor + np.copysign(0.5, x)) / factor, term.digits <= 0
                )
            case Rising():
                return statistics.rising(self._value(term.term, opened), term)
            case Total():
                return self._total(term)
            case Running():
                return self._running(term)
            case Winner():
                raise AssertionError("a winner is not a number")
            case _:
                assert_never(term)

    def _certainly(self, term: Key | OfKeys) -> Listed:
        if isinstance(term, OfKeys):
            keys = {name: self._certainly(Key(name=name)) for name in columns_in(term.of)}
            return choices.on_keys(term.of, keys, len(self._groups))
        axis = self._binding.axes[self._binding.plan.key_names.index(term.name)]
        return choices.of_labels(self._key(term.name)[0], axis.of_dates)

    def _certain(self, values: Sequence[Label]) -> Uncertain:
        versions = (1 + self._estimates.simulations, len(self._groups))
        whole = not any(isinstance(value, float) for value in values)
        return Uncertain.of(np.broadcast_to(np.array(values, float), versions), whole)

    def _total(self, total: Total) -> Uncertain:
        keys, part = self._binding.plan.key_names, self._value(total.term, opened=False)
        summed = tuple(1 + index for index, key in enumerate(keys) if key not in total.within)

        def over_groups(values: Cells) -> Cells:
            grid = values.reshape(-1, *self._shape)
            sums = np.nansum(grid, axis=summed, keepdims=True)
            return np.broadcast_to(sums, grid.shape).reshape(values.shape)

        point, low, high = map(over_groups, (part.point, part.low, part.high))
        return Uncertain(point, low, high, part.whole)

    def _running(self, running: Running) -> Uncertain:
        keys, physical = self._binding.plan.key_names, self._estimates.physical
        ranks = self._key(name := running.along(keys)[0])[1]
        if not all(rank is None or is_number(rank) for rank in ranks):
            raise InvalidInput(f"A running total needs numbers, but {name!r} has no order.")
        [tally] = self._binding.tallies(running.term, self._axes)
        counts_all = tally.counts_all(physical.schema) and not physical.schema.person
        rows = int(physical.rows_in(replace(tally, axes=()))) if counts_all else physical.rows
        counts = self._estimates.cells(tally).reshape(-1, len(ranks))
        lines = np.moveaxis(np.arange(len(ranks)).reshape(self._shape), keys.index(name), -1)

        def summed(nulls_first: bool) -> list[Cells]:
            point, truths = np.empty(len(ranks)), np.empty((2, len(counts) - 1, len(ranks)))
            for line in lines.reshape(-1, lines.shape[-1]).tolist():
                order = sorted_rows(line, ranks, running.descending, nulls_first)
                is_all = counts_all and len(line) == len(ranks)
                totals = statistics.running_total(counts[:, order], rows, is_all)
                point[order], truths[..., order] = totals.point, (totals.low, totals.high)
            return [point, *truths]

        if running.nulls_first is None:  # NULL's own count, and the totals that leave it out
            is_null = [rank is None for rank in ranks]
            pairs = zip(summed(nulls_first=True), summed(nulls_first=False), strict=True)
            point, low, high = (np.where(is_null, first, last) for first, last in pairs)
        else:
            point, low, high = summed(running.nulls_first)
        return Uncertain(point, low, high, whole=True)


def open_at_bounds(found: Uncertain, of: Expression, number: Summand, schema: Schema) -> Uncertain:
    """Only a wide number was clamped. A bound of 0 counts too, since negatives became 0."""
    if not any(isinstance(schema.column(name), WideColumn) for name in columns_in(of)):
        return found
    return found.clamped_to(*statistics.in_units(np.array(number.bounds, float), number))


def _labels(listed: Listed) -> list[Label]:
    return [None if each is Unseen.CELL else label_of(each) for each in listed.values]


def series_of(found: Uncertain, confidence: float | None) -> Series:
    values = _numbers(found.point, found.whole)
    return Series(values, values, _intervals(found, confidence) if confidence else [])


def _numbers(values: Cells, whole: bool) -> list[Label]:
    """Reconciled counts can be fractions; they are shown to six places."""
    checkpoint()
    listed = (values.round(6) if whole else values).tolist()
    return [
        None if not math.isfinite(x) else int(x) if whole and x.is_integer() else x for x in listed
    ]


def _intervals(found: Uncertain, confidence: float) -> list[Interval]:
    """Swamped: the error is as large as the value, or the interval is half of what is possible."""
    low, high = found.interval(confidence)
    width = high - low
    swamped = np.isnan(found.point) | (width > 0) & (
        (width >= 2 * np.abs(found.point)) | found.is_vague(confidence)
    )
    lows, highs = (_numbers(end, found.whole) for end in _ends(found, low, high))
    return list(zip(lows, highs, swamped.tolist(), strict=True))


def _ends(found: Uncertain, low: Cells, high: Cells) -> tuple[Cells, Cells]:
    return (np.floor(low.round(6)), np.ceil(high.round(6))) if found.whole else (low, high)
