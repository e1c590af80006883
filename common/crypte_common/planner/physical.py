"""From a set of logical plans to the work of the two servers.

Each server runs the planner for itself, on public facts alone. So the CSP takes neither a
sensitivity nor a noise scale on trust.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, reduce
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from crypte_common import limits
from crypte_common.accounting.accounts import Charge
from crypte_common.accounting.budget import added, split
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.planner.allocation import allocate
from crypte_common.planner.binding import Binding
from crypte_common.planner.measures import BoundCountPeople, Measure, Tally
from crypte_common.query.plan import Noise, TableSet
from crypte_common.query.predicates import may_hold
from crypte_common.schema import Schema
from crypte_common.schema.columns import PERIOD

Source = Literal["totals", "scan", "cache", "public"]

NOISE_TAIL = 45
"""A draw exceeds this many times its scale with probability below 2^-64."""
_ANSWER_CEILING = 2**62


@dataclass(frozen=True)
class Step:
    """One measure, with its share of epsilon."""

    measure: Measure
    epsilon: Decimal
    sensitivity: int  # L1, or for Gaussian noise the square of L2
    renyi_order: int | None = None  # set for Gaussian noise, whose rho is epsilon over this

    @property
    def tallies(self) -> tuple[Tally, ...]:
        return self.measure.tallies

    @property
    def results(self) -> int:
        return math.prod(self.measure.result_shape)

    @property
    def scale(self) -> Fraction:
        """Of Laplace noise, or the sigma of Gaussian noise, rounded up."""
        if self.renyi_order is None:
            return self.sensitivity / Fraction(self.epsilon)
        variance = self.sensitivity * self.renyi_order / (2 * Fraction(self.epsilon))
        return Fraction(math.isqrt(math.ceil(variance * 2**100)) + 1, 2**50)

    @property
    def noise_bound(self) -> int:
        """Above the sum of two independent draws, and above any joint draw."""
        return 2 * math.ceil(NOISE_TAIL * self.scale) + 2


@dataclass(frozen=True, eq=False)
class PhysicalPlan:
    schema: Schema
    noise: Noise
    bindings: dict[str, Binding]
    plans: TableSet
    steps: tuple[Step, ...]
    weights: tuple[Fraction, ...]  # of the steps
    epsilon: Decimal  # what it costs
    public: tuple[Measure, ...] = ()  # known without a look at the data, so they have no step
    rows: int = 0  # of the periods that its filters allow
    period_rows: Mapping[str, int] = field(default_factory=dict)  # the same, if they have names

    @property
    def delta(self) -> Decimal:
        return reduce(added, (step.measure.delta for step in self.steps), Decimal())

    def at(self, epsilon: Decimal) -> PhysicalPlan:
        """The same measures at another price. Not for a sparse vector, whose session sets it."""
        shares = zip(self.steps, split(epsilon, self.weights), strict=True)
        steps = tuple(replace(step, epsilon=share) for step, share in shares)
        return replace(self, steps=steps, epsilon=epsilon)

    def of_no_rows(self) -> PhysicalPlan:
        """Where no measure can read a row, everything is known."""
        return plan_tables(self.plans, self.schema, Decimal(), self.noise, bound=self.bindings)

    def charge_to(self, analyst: str, periods: tuple[str, ...]) -> Charge:
        charge = Charge(analyst, self.epsilon, self.delta, periods=periods)
        return replace(charge, gaussian="needs") if self.renyi_order else charge

    def rows_in(self, tally: Tally) -> NDArray[np.int64]:
        """The cells of a tally that `counts_all`, whose axes are public or have one group."""
        column = self.schema.periods
        rows = [self.period_rows.get(name, 0) for name in column.periods] if column else [self.rows]
        slots = {PERIOD: np.arange(len(rows))} if column else {}
        cells, place = np.zeros(tally.cells, np.int64), np.zeros(len(rows), np.intp)
        for axis in tally.axes:
            place = place * axis.size + (axis.groups(slots) if axis.public else 0)
        np.add.at(cells, place, rows * may_hold(tally.predicate, slots))
        return cells.reshape(tally.result_shape)

    @property
    def draws(self) -> int:
        """Of noise, on each cell."""
        return 2 if self.noise == "independent" else 1

    @property
    def renyi_order(self) -> int | None:
        return self.steps[0].renyi_order if self.steps else None

    @property
    def rho(self) -> float | None:
        return float(self.epsilon) / self.renyi_order if self.renyi_order else None

    @cached_property
    def tallies(self) -> list[Tally]:
        return list(dict.fromkeys(tally for step in self.steps for tally in step.tallies))

    @cached_property
    def named_periods(self) -> set[str]:
        """Those that some table's filter allows."""
        return {period for binding in self.bindings.values() for period in binding.named_periods}

    @property
    def periods_read(self) -> set[str]:
        return _periods_read(self.bindings, self.schema)

    @cached_property
    def marked(self) -> list[Tally]:
        """Those that count people. Linking marks the rows that stand for them."""
        return [tally for tally in self.tallies if tally.nth]

    @property
    def needs_linking(self) -> bool:
        """Even if no person can be in two uploads."""
        return bool(self.plans.join or self.plans.people or self.marked)

    def check_rows(self) -> None:
        """The limits that depend on how many rows the snapshot has."""
        for step in self.steps:
            if (
                max(self.rows, 1) * step.measure.largest_term() + step.noise_bound
                >= _ANSWER_CEILING
            ):
                raise LimitExceeded(
                    f"With {self.rows:,} rows and at this epsilon, an answer plus its noise could "
                    "overflow 2^62. A sum of squares needs a coarser step or tighter bounds, "
                    "which ROUND and LEAST can give."
                )


def plan_tables(
    tables: TableSet,
    schema: Schema,
    epsilon: Decimal,
    noise: Noise,
    renyi_order: int | None = None,
    bound: dict[str, Binding] | None = None,
) -> PhysicalPlan:
    """A table's weight is spread evenly over the measures that it needs.

    With a `renyi_order` the noise is Gaussian. `bound` has the tables' bindings, if the caller
    has made them.
    """
    bindings = bound or {
        name: Binding(table.plan, schema, tables.planner, len(tables.tables) == 1)
        for name, table in tables.tables.items()
    }
    wanted: list[tuple[Measure, Fraction]] = []
    public: list[Measure] = []
    for name, binding in bindings.items():
        measures: list[Measure] = []
        for measure in dict.fromkeys(binding.measures(epsilon)):
            (public if binding.is_public(measure) else measures).append(measure)
        wanted += [(m, Fraction(tables.tables[name].weight) / len(measures)) for m in measures]
        if len(wanted) + len(public) > limits.MEASURES:
            raise LimitExceeded(f"A release may need at most {limits.MEASURES} measures.")
    weights, cost = allocate(wanted, gaussian=bool(renyi_order)), epsilon
    if question := tables.sparse_vector:
        epsilon, cost = question.epsilon, Decimal() if question.number else question.epsilon
    if not (weights and epsilon):  # only an answer that read no rows is stored with no epsilon
        weights, cost, public = {}, Decimal(), [*public, *(measure for measure, _ in wanted)]
    shares = split(epsilon, list(weights.values())) if weights else []
    # One person is one row of a table of people. A joined row is copied to all periods read.
    cap = 1 if tables.people else schema.rows_per_person
    if tables.join and not tables.people:
        cap *= max(1, len(_periods_read(bindings, schema)))
    steps = tuple(
        _step(measure, share, schema, noise, renyi_order, cap, bool(tables.join))
        for measure, share in zip(weights, shares, strict=True)
    )
    physical = PhysicalPlan(
        schema, noise, bindings, tables, steps, tuple(weights.values()), cost, tuple(public)
    )
    _check_size(physical)
    return physical


def _periods_read(bindings: Mapping[str, Binding], schema: Schema) -> set[str]:
    named = {period for binding in bindings.values() for period in binding.named_periods}
    return named.difference(schema.periods.empty if schema.periods else ())


def _step(
    measure: Measure,
    epsilon: Decimal,
    schema: Schema,
    noise: Noise,
    renyi_order: int | None,
    cap: int,
    is_joined: bool,
) -> Step:
    """One person can change `cap` rows."""
    if isinstance(measure, BoundCountPeople):  # cells change by 1, so this is L2 squared too
        changed = min(measure.sensitivity(True) * cap, measure.cells_within_reach(is_joined))
        return Step(measure, epsilon, changed, renyi_order)
    if renyi_order:
        return Step(
            measure, epsilon, measure.squared_l2_sensitivity(schema.rows) * cap**2, renyi_order
        )
    if measure.needs_joint_noise and noise != "joint":
        raise InvalidInput("This mechanism needs joint noise.")
    if measure.needs_checked_rows and not schema.rows:
        raise InvalidInput("This mechanism is private only on checked uploads, so it needs rows.")
    return Step(measure, epsilon, measure.sensitivity(schema.rows) * cap)


def _check_size(physical: PhysicalPlan) -> None:
    cells = sum(step.measure.work for step in physical.steps)
    if (
        cells := cells + sum(each.work for each in physical.public if each.cells > 1)
    ) > limits.CELLS:
        raise LimitExceeded(f"The query has {cells:,} cells; the limit is {limits.CELLS:,}.")
