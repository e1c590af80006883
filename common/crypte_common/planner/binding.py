"""A plan bound to a schema: its axes, and the measures that each of its aggregates needs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from crypte_common import limits
from crypte_common.checkpoints import cached_property, checkpoint
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.planner.axes import Axis, axis_of, inner_axis
from crypte_common.planner.measures import BoundCountGroups, Measure, Tally
from crypte_common.planner.selections import Selection, bind
from crypte_common.planner.summands import Summand
from crypte_common.query.conditions import ALWAYS, Condition, IsNull, all_of, each_test
from crypte_common.query.plan import Case, Cases, Grouping, Place, Plan
from crypte_common.query.predicates import Predicate, join
from crypte_common.query.terms import (
    Aggregate,
    Count,
    CountGroups,
    Moment,
    Quantile,
    Share,
    Term,
    each_term,
)
from crypte_common.schema import Schema
from crypte_common.schema.columns import WideColumn

Axes = tuple[Axis, ...]

_VALUES_OF_A_SPREAD = 8


class Binding:
    def __init__(self, plan: Plan, schema: Schema) -> None:
        self.plan, self.schema = plan, schema
        self._aggregates = list(dict.fromkeys(t for t in plan.terms() if isinstance(t, Aggregate)))
        self._check_size()
        self._predicates: dict[Condition, Predicate] = {ALWAYS: schema.predicate(plan.where)}
        self._inner_axes: dict[tuple[Grouping, Predicate], Axis] = {}
        self._tallies: dict[tuple[Aggregate, Axes], list[Tally]] = {}
        self.axes = tuple(axis_of(each, schema, self._predicate(ALWAYS)) for each in plan.by)
        if not all(axis.size for axis in self.axes):
            raise InvalidInput("The filter rules out every group, whatever the data.")
        if len(set(self.axes)) < len(self.axes):
            raise InvalidInput("Two of the groupings are the same.")

    @property
    def levels(self) -> list[Axes]:
        """The plan's axes, and then those of each level of subtotals."""
        return [self.axes[: len(self.axes) - dropped] for dropped in range(self.plan.rollup + 1)]

    @cached_property
    def rows(self) -> int:
        """Of its table, before a selection, HAVING or LIMIT."""
        return sum(math.prod(axis.size for axis in axes) for axes in self.levels)

    @cached_property
    def worked_values(self) -> int:
        return sum(self.values_for(output.term) for output in self.plan.outputs)

    def values_for(self, term: Term) -> int:
        """The work of an output, in which most terms take one value for each row."""
        return self.rows * sum(map(self._values_of, each_term(term)))

    @cached_property
    def pick(self) -> Selection | None:
        def histogram(quantile: Quantile) -> Tally:
            return self.tallies(quantile, self.axes)[0]

        def count(only: Condition) -> Tally:
            return Tally(self._predicate(only), self.axes)

        return bind(self.plan.pick, count, histogram, self.schema) if self.plan.pick else None

    def measures(self) -> Iterator[Measure]:
        if pick := self.pick:
            yield pick
        for axes in self.levels:
            for aggregate in self._aggregates:
                if isinstance(aggregate, CountGroups):
                    yield self.groups_within(aggregate, axes)
                else:
                    yield from self.tallies(aggregate, axes)

    def tallies(self, aggregate: Count | Share | Moment | Quantile, axes: Axes) -> list[Tally]:
        """For a moment: the count, the centred sum and the centred squares, as far as needed."""
        checkpoint()
        if (key := (aggregate, axes)) not in self._tallies:
            self._tallies[key] = self._needed_by(aggregate, axes)
        return self._tallies[key]

    def _needed_by(self, aggregate: Count | Share | Moment | Quantile, axes: Axes) -> list[Tally]:
        if isinstance(aggregate, Count):
            return [Tally(self._predicate(aggregate.only), axes)]
        if isinstance(aggregate, Share):
            passes = Cases(name="test", cases=(Case(when=aggregate.test, then=1),), otherwise=0)
            return [self._with_inner(aggregate.only, axes, [passes])]
        summand = Summand.of(aggregate.column, self.schema)
        known = all_of(aggregate.only, ~IsNull(column=aggregate.column))
        if isinstance(aggregate, Quantile):
            return [self._with_inner(known, axes, [self._histogram(aggregate)])]
        count = Tally(self._predicate(known), axes)
        if aggregate.statistic == "sum" and not self._has_mean(aggregate):
            return [replace(count, summand=summand)]
        powers = (1,) if aggregate.statistic in ("sum", "avg") else (1, 2)
        return [count, *(replace(count, summand=summand.centred_power(p)) for p in powers)]

    def groups_within(self, aggregate: CountGroups, axes: Axes) -> BoundCountGroups:
        tally = self._with_inner(aggregate.only, axes, list(dict.fromkeys(aggregate.of)))
        return BoundCountGroups(tally, aggregate.at_least, aggregate.at_most)

    def _values_of(self, term: Term) -> int:
        if isinstance(term, Quantile):
            return self.tallies(term, self.axes)[0].axes[-1].size
        is_spread = isinstance(term, Moment) and term.statistic not in ("sum", "avg")
        return _VALUES_OF_A_SPREAD if is_spread else 1

    def _has_mean(self, moment: Moment) -> bool:
        """If so, the sum follows from what is measured for that."""
        return any(
            isinstance(other, Moment)
            and other.statistic != "sum"
            and (other.column, other.only) == (moment.column, moment.only)
            for other in self._aggregates
        )

    def _histogram(self, quantile: Quantile) -> str | Place:
        if not isinstance(column := self.schema.column(quantile.column), WideColumn):
            return quantile.column
        unit, bins = column.binned(quantile.bins)
        return Place(name="bin", column=quantile.column, unit=unit, base=bins)

    def _with_inner(self, only: Condition, axes: Axes, inner: Sequence[Grouping]) -> Tally:
        predicate = self._predicate(only)
        for each in inner:
            if (each, predicate) not in self._inner_axes:
                self._inner_axes[each, predicate] = inner_axis(each, self.schema, predicate)
        return Tally(predicate, (*axes, *(self._inner_axes[each, predicate] for each in inner)))

    def _predicate(self, only: Condition) -> Predicate:
        if only not in self._predicates:
            own = self.schema.predicate(only)
            self._predicates[only] = join(True, [self._predicates[ALWAYS], own])
        return self._predicates[only]

    def _check_size(self) -> None:
        conditions = conditions_of(self.plan, self._aggregates)
        if (
            len(conditions) > limits.CONDITIONS + 2
            or sum(1 for each in conditions for _ in each_test(each)) > limits.CONDITIONS
        ):
            raise LimitExceeded(f"A query may hold at most {limits.CONDITIONS:,} comparisons.")


def conditions_of(plan: Plan, aggregates: Sequence[Aggregate]) -> list[Condition]:
    conditions = [plan.where, plan.having, *(each.only for each in aggregates)]
    conditions += [each.test for each in aggregates if isinstance(each, Share)]
    conditions += [c.when for each in plan.by if isinstance(each, Cases) for c in each.cases]
    conditions += plan.pick.conditions if plan.pick else ()
    return conditions
