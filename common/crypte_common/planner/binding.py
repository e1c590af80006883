"""A plan bound to a schema: its axes, and the measures that each of its aggregates needs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property

import numpy as np

from crypte_common import limits
from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.planner.axes import Axis, DigitAxis, axis_of, inner_axis
from crypte_common.planner.certainty import decided
from crypte_common.planner.linked_rows import person_of
from crypte_common.planner.measures import BoundCountGroups, BoundCountPeople, Measure, Tally
from crypte_common.planner.row_values import RowValues, Scope
from crypte_common.planner.selections import Selection, bind
from crypte_common.planner.spellings import as_count, as_share, quotients
from crypte_common.planner.summands import Summand
from crypte_common.planner.zoom import FINEST_FRACTION, Rounding, Zoom, digits_of_looks
from crypte_common.query.conditions import (
    ALWAYS,
    ColumnValue,
    Condition,
    IsNull,
    Test,
    all_of,
    each_test,
)
from crypte_common.query.contents import conditions_of, expressions_of
from crypte_common.query.expressions import each_part
from crypte_common.query.narrowing import Given
from crypte_common.query.plan import PLANNER, Case, Cases, Grouping, Output, Place, Plan, Planner
from crypte_common.query.predicates import FALSE, TRUE, Predicate, among, implies, join
from crypte_common.query.terms import (
    PAIR_SUMS,
    Aggregate,
    Count,
    CountGroups,
    Moment,
    Quantile,
    Running,
    Share,
    Term,
    each_term,
)
from crypte_common.schema import Schema
from crypte_common.schema.columns import PERIOD, RangeColumn

Axes = tuple[Axis, ...]

_VALUES_OF_A_SPREAD = 8
_FEW_DIGITS = 7  # up to 128 values, one histogram does as well as a zoom
_NOISELESS_EPSILON = 100


@dataclass(frozen=True)
class Reading:
    """A number for each group: a tally's cells, or their weighted sum along its last axis."""

    tally: Tally
    weights: tuple[int, ...] | None = None


class Binding:
    def __init__(
        self, plan: Plan, schema: Schema, planner: Planner = PLANNER, is_alone: bool = True
    ) -> None:
        """Unless `is_alone`, the plan is one of a set, whose tables must stay reconcilable."""
        self.plan, self.schema, self._planner, self._is_alone = plan, schema, planner, is_alone
        self._aggregates = list(dict.fromkeys(t for t in plan.terms() if isinstance(t, Aggregate)))
        self._check_size()
        self.row_values = RowValues(schema)
        self._asked = self.row_values.predicate(plan.where)
        with_rows = among(PERIOD, schema.periods.has_rows) if schema.periods else TRUE
        self._where = join(True, [self._asked, with_rows])
        self._predicates: dict[Condition, Predicate] = {}
        self._inner_axes: dict[tuple[Grouping, Condition, Predicate], Axis] = {}
        self._zooms: dict[tuple[Quantile, Axes], list[Zoom]] = {}
        self._readings: dict[tuple[Aggregate, Axes], list[Reading]] = {}
        where = self._predicate(ALWAYS) if not self.is_void else self._groups_of_no_rows()
        scope = () if self.is_void else self._scope(ALWAYS)
        self.axes = tuple(axis_of(each, self.row_values, where, scope) for each in plan.by)
        if not all(axis.size for axis in self.axes):
            raise InvalidInput("The filter rules out every group, whatever the data.")
        if len(set(self.axes)) < len(self.axes):
            raise InvalidInput("Two of the groupings are the same.")

    def showing(self, outputs: Sequence[Output]) -> Binding:
        """With other outputs, which must have the same aggregates."""
        plan = self.plan.model_copy(update={"outputs": tuple(outputs)})
        return Binding(plan, self.schema, self._planner, self._is_alone)

    @property
    def is_void(self) -> bool:
        """No row can meet its filter."""
        return self._predicate(ALWAYS) == FALSE

    @cached_property
    def named_periods(self) -> list[str]:
        """Those that its filter allows, whether or not they have rows."""
        return self.schema.periods_allowed_by(self._asked)

    def _groups_of_no_rows(self) -> Predicate:
        """All groups are shown as empty, of the periods that the filter allows."""
        if not (self.schema.periods and (named := set(self.named_periods))):
            return TRUE
        return among(PERIOD, np.array([each in named for each in self.schema.periods.periods]))

    def is_public(self, measure: Measure) -> bool:
        """It is of no rows at all, or it counts whole periods, checked and free of padding."""
        if self._planner == 1 or isinstance(measure, Selection):
            return False
        if all(tally.predicate == FALSE for tally in measure.tallies):
            return True
        return (
            isinstance(measure, Tally)
            and measure.counts_all(self.schema)
            and all(axis.public or axis.size == 1 for axis in measure.axes)
            and self.schema.has_public_count
        )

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

    def measures(self, epsilon: Decimal) -> Iterator[Measure]:
        if pick := self.pick:
            yield pick
        for axes in self.levels:
            for aggregate in self._aggregates:
                needed = self.measures_of(aggregate, axes)
                # Both rows around a quantile are worth finding only if noise hides neither.
                is_one_enough = isinstance(aggregate, Quantile) and epsilon < _NOISELESS_EPSILON
                yield from needed[:1] if is_one_enough else needed

    def measures_of(self, aggregate: Aggregate, axes: Axes) -> Sequence[Measure]:
        if isinstance(aggregate, CountGroups):
            return [self.groups_within(aggregate, axes)]
        if isinstance(aggregate, Quantile) and (zooms := self.zooms(aggregate, axes)):
            return zooms
        return self.tallies(aggregate, axes)

    def measures_in(self, term: Term, axes: Axes) -> set[Measure]:
        aggregates = (part for part in each_term(term) if isinstance(part, Aggregate))
        return {measure for each in aggregates for measure in self.measures_of(each, axes)}

    def zooms(self, quantile: Quantile, axes: Axes) -> list[Zoom]:
        """On the row before the quantile, and the one after. None if a histogram serves."""
        if (key := (quantile, axes)) not in self._zooms:
            self._zooms[key] = self._zooms_on(quantile, axes)
        return self._zooms[key]

    def _zooms_on(self, quantile: Quantile, axes: Axes) -> list[Zoom]:
        if self._planner == 1 or quantile.histogram or not self.schema.rows:
            return []
        number, groups = self.number(quantile), math.prod(axis.size for axis in self.axes)
        column = None if quantile.of else self.schema.column(quantile.column)
        has_slots = bool(column and column.is_one_hot)
        if (has_slots and not isinstance(column, RangeColumn)) or number.width <= _FEW_DIGITS:
            return []
        later = digits_of_looks(number.width, groups)
        unit = 1 if has_slots else 2 ** sum(later)
        tally = self._histogram(quantile, axes, (unit, (number.high - number.low) // unit + 1))
        fraction = Fraction(quantile.fraction).limit_denominator(FINEST_FRACTION)
        roundings: list[Rounding] = ["down", "up"] if quantile.interpolated else ["discrete"]
        zooms = [Zoom(tally, number, fraction, each, later) for each in roundings]
        return zooms if zooms[0].work // zooms[0].groups * self.rows <= limits.CELLS else []

    def readings(self, aggregate: Count | Share | Moment | Quantile, axes: Axes) -> list[Reading]:
        """For a share, or a moment of a column of two values: the rows, and those that pass. For
        another moment: the count, the centred sum and the centred squares, as far as needed."""
        checkpoint()
        if (key := (aggregate, axes)) not in self._readings:
            self._readings[key] = self._needed_by(aggregate, axes)
        return self._readings[key]

    def tallies(self, aggregate: Count | Share | Moment | Quantile, axes: Axes) -> list[Tally]:
        return [reading.tally for reading in self.readings(aggregate, axes)]

    def _needed_by(self, aggregate: Count | Share | Moment | Quantile, axes: Axes) -> list[Reading]:
        if isinstance(aggregate, Quantile):
            return [Reading(self._histogram(aggregate, axes, self.bins_of(aggregate)))]
        if isinstance(aggregate, Share):
            return self._whole_and_part(aggregate, axes)
        if isinstance(aggregate, Count):
            return [self._count(aggregate.only, axes)]
        summand, count = self.number(aggregate), self._weighed(aggregate, axes)
        if aggregate.beside:
            y, x = (each.centred_power(1) for each in self.pair(aggregate))
            terms = {"n": None, "x": x, "y": y, "xy": replace(y, weight=x)}
            terms |= {"xx": x.centred_power(2), "yy": y.centred_power(2)}
            return [
                Reading(replace(count, summand=terms[n])) for n in PAIR_SUMS[aggregate.statistic]
            ]
        if self._planner > 1:
            if counted := as_count(aggregate, self.schema):
                return [self._count(counted.only, axes)]
            if share := as_share(aggregate, self.schema):
                return self._whole_and_part(share, axes)
        if aggregate.statistic == "sum" and not self._is_centred(aggregate, summand):
            return [Reading(replace(count, summand=summand))]
        summand = replace(summand, weight=count.summand)
        powers = (1,) if aggregate.statistic in ("sum", "avg") else (1, 2)
        sums = (replace(count, summand=summand.centred_power(power)) for power in powers)
        return list(map(Reading, (count, *sums)))

    def _count(self, only: Condition, axes: Axes) -> Reading:
        if of_share := self._counts_in_shares.get(predicate := self._predicate(only)):
            share, which = of_share
            return self._whole_and_part(share, axes)[which]
        return Reading(Tally(predicate, axes))

    @cached_property
    def _counts_in_shares(self) -> dict[Predicate, tuple[Share, int]]:
        """The counts that come with the plan's shares, however those are spelt."""
        if self._planner == 1 or any(isinstance(term, Running) for term in self.plan.terms()):
            return {}
        spelt = (as_share(each, self.schema) for each in self._aggregates)
        shares = [share for share in spelt if share and not share.weight]
        for dividend, whole in self._quotients:
            if part := as_count(dividend, self.schema):
                within, around = self._predicate(part.only), self._predicate(whole.only)
                if within != around and implies(within, around):
                    shares.append(Share(test=part.only, only=whole.only))
        return {
            predicate: (share, which)
            for share in shares
            for which, only in enumerate((share.only, all_of(share.only, share.test)))
            if not self.is_public(Tally(predicate := self._predicate(only), self.axes))
        }

    @cached_property
    def _quotients(self) -> list[tuple[Aggregate, Count]]:
        return list(dict.fromkeys(quotients(self.plan, self.schema)))

    def _whole_and_part(self, share: Share, axes: Axes) -> list[Reading]:
        if not share.weight and self._has_public_divisor(self._predicate(share.only)):
            conditions = share.only, all_of(share.only, share.test)
            return [Reading(Tally(self._predicate(only), axes)) for only in conditions]
        passes = Cases(name="test", cases=(Case(when=share.test, then=1),), otherwise=0)
        tally = self._with_inner(self._weighed(share, axes), share.only, [passes])
        labels = tally.axes[-1].labels
        return [Reading(tally, (1,) * len(labels)), Reading(tally, tuple(x == 1 for x in labels))]

    def _has_public_divisor(self, counted: Predicate) -> bool:
        is_one_table = self._is_alone and not self.plan.rollup
        return is_one_table and self.is_public(Tally(counted, self.axes))

    def groups_within(self, aggregate: CountGroups, axes: Axes) -> BoundCountGroups:
        if (person := self.schema.person) and aggregate.of == (person.id,):
            person_of(self.schema)
            if self.plan.people:
                raise InvalidInput("Each row is one person here, so count the rows.")
            rows = Tally(self._predicate(aggregate.only), axes)
            return BoundCountPeople(rows, aggregate.at_least, aggregate.at_most)
        computed = {each.name: each for each in aggregate.computed}
        inner = [computed.get(name, name) for name in dict.fromkeys(aggregate.of)]
        tally = self._with_inner(
            Tally(self._predicate(aggregate.only), axes), aggregate.only, inner
        )
        return BoundCountGroups(tally, aggregate.at_least, aggregate.at_most)

    def _values_of(self, term: Term) -> int:
        if isinstance(term, Quantile):
            if zooms := self.zooms(term, self.axes):
                return zooms[0].counts
            return self.tallies(term, self.axes)[0].axes[-1].size
        is_spread = isinstance(term, Moment) and term.statistic not in ("sum", "avg")
        return _VALUES_OF_A_SPREAD if is_spread else 1

    def _is_centred(self, total: Moment, summand: Summand) -> bool:
        """Whether a sum is best had from a count and a centred sum, as a mean is."""
        if any(
            isinstance(other, Moment)
            and other.statistic != "sum"
            and not other.beside
            and (other.subject, other.only, other.weight) == (total.subject, total.only, None)
            for other in self._aggregates
        ):
            return True
        if self._planner == 1:
            return False
        if self._has_public_divisor(known := self._weighed(total, ()).predicate):
            return summand.low * summand.high > 0
        return any(
            dividend == total and self._predicate(divisor.only) == known
            for dividend, divisor in self._quotients
        )

    def number(self, aggregate: Moment | Quantile) -> Summand:
        """Within the bounds that the filters leave. A column's bins do not depend on those."""
        is_binned = isinstance(aggregate, Quantile) and not aggregate.of
        scope = () if is_binned else self._scope(aggregate.only)
        return Summand.of_expression(aggregate.subject, self.row_values, scope)

    def pair(self, moment: Moment) -> tuple[Summand, Summand]:
        """Its y and its x."""
        assert moment.beside
        x = Summand.of_expression(moment.beside, self.row_values, self._scope(moment.only))
        return self.number(moment), x

    def bins_of(self, quantile: Quantile) -> tuple[int, int] | None:
        """The steps in a bin of its one histogram, and the bins. None if each value has a cell."""
        if not quantile.of and self.schema.column(quantile.column).is_one_hot:
            return None
        return self.number(quantile).binned(quantile.bins)

    def _histogram(self, quantile: Quantile, axes: Axes, bins: tuple[int, int] | None) -> Tally:
        number, rows = self.number(quantile), self._weighed(quantile, axes)
        if bins is None:
            return self._with_inner(rows, quantile.only, [quantile.column])
        if not quantile.of and isinstance(self.schema.column(quantile.column), RangeColumn):
            place = Place(name="bin", column=quantile.column, unit=bins[0], base=bins[1])
            return self._with_inner(rows, quantile.only, [place])
        return replace(rows, axes=(*axes, replace(DigitAxis.of(number, *bins), inner=True)))

    def _weighed(self, aggregate: Share | Moment | Quantile, axes: Axes) -> Tally:
        """The count or the total weight of its rows: those that have its number and a weight."""
        only, scope, weight = aggregate.only, self._scope(aggregate.only), None
        used = [] if isinstance(aggregate, Share) else [aggregate.subject]
        if isinstance(aggregate, Moment) and aggregate.beside:
            used.append(aggregate.beside)
        if aggregate.weight:
            used.append(aggregate.weight)
            weight = Summand.of_expression(aggregate.weight, self.row_values, scope)
            if weight.low < 0:
                raise InvalidInput(
                    f"The weight {weight.column!r} can be negative. Filter on it being at least 0."
                )
        # An expression's bounds hold only where it is known as it was worked out in this scope.
        known = [self.row_values.number(x, scope).known for x in used if x.kind != "column"]
        columns = (~IsNull(column=each.name) for each in used if isinstance(each, ColumnValue))
        return Tally(join(True, [self._predicate(all_of(only, *columns)), *known]), axes, weight)

    def _with_inner(self, rows: Tally, only: Condition, inner: Sequence[Grouping]) -> Tally:
        """`rows` all meet `only`."""
        for each in inner:
            if (key := (each, only, rows.predicate)) not in self._inner_axes:
                scope = self._scope(only)
                self._inner_axes[key] = inner_axis(each, self.row_values, rows.predicate, scope)
        added = (self._inner_axes[each, only, rows.predicate] for each in inner)
        return replace(rows, axes=(*rows.axes, *added))

    def _scope(self, only: Condition) -> Scope:
        conditions = (self.plan.where, only) if self._planner > 1 else ()
        return tuple(Given(each) for each in conditions if each != ALWAYS)

    def _predicate(self, only: Condition) -> Predicate:
        if only not in self._predicates:
            predicate = join(True, [self._where, self.row_values.predicate(only)])
            if self._planner > 1:
                predicate = decided(predicate, all_of(self.plan.where, only), self.schema)
            self._predicates[only] = predicate
        return self._predicates[only]

    def _check_size(self) -> None:
        conditions = conditions_of(self.plan, self._aggregates)
        parts = each_part(*conditions, *expressions_of(self.plan, self._aggregates))
        if (
            len(conditions) > limits.CONDITIONS + 2
            or sum(1 for each in conditions for _ in each_test(each)) > limits.CONDITIONS
            or sum(isinstance(part, Test) for part in parts) > limits.CONDITIONS
        ):
            raise LimitExceeded(f"A query may hold at most {limits.CONDITIONS:,} comparisons.")
