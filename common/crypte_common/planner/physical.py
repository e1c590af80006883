"""From a set of logical plans to the work of the two servers.

Each server runs the planner for itself, on public facts alone. So the CSP takes neither a
sensitivity nor a noise scale on trust.
"""

import json
import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, reduce
from typing import Literal

from crypte_common import limits
from crypte_common.accounting.accounts import Charge
from crypte_common.accounting.budget import added, split
from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput, LimitExceeded, NotCovered
from crypte_common.planner.allocation import allocate
from crypte_common.planner.binding import Binding
from crypte_common.planner.measures import Measure, Tally
from crypte_common.query.plan import Noise, TableSet
from crypte_common.query.predicates import Predicate, gates_of
from crypte_common.schema import Histogram, Schema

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
    rows: int = 0
    on_cluster: bool = False

    @property
    def delta(self) -> Decimal:
        return reduce(added, (step.measure.delta for step in self.steps), Decimal())

    def at(self, epsilon: Decimal) -> PhysicalPlan:
        """The same measures at another price. Not for a sparse vector, whose session sets it."""
        shares = zip(self.steps, split(epsilon, self.weights), strict=True)
        steps = tuple(replace(step, epsilon=share) for step, share in shares)
        return replace(self, steps=steps, epsilon=epsilon)

    def of_no_rows(self) -> PhysicalPlan:
        """Of an empty dataset, everything is known."""
        return plan_tables(self.plans, self.schema, Decimal(), self.noise, bound=self.bindings)

    def charge_to(self, analyst: str) -> Charge:
        return Charge(analyst, self.epsilon, self.delta, "needs" if self.renyi_order else None)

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
    def covering(self) -> dict[Tally, Histogram | None]:
        """For each tally, the smallest histogram of the totals that covers it, if any."""
        return {t: _covering(t, self.schema) for step in self.steps for t in step.tallies}

    @property
    def scanned(self) -> list[Tally]:
        return [tally for tally, table in self.covering.items() if table is None]

    @cached_property
    def row_facts(self) -> list[Predicate]:
        """What the mechanisms must know of each row."""
        return list(dict.fromkeys(fact for step in self.steps for fact in step.measure.row_facts))

    @property
    def source(self) -> Source:
        return self.source_of(self.steps)

    def source_of(self, steps: Sequence[Step], cached: Container[Tally] = ()) -> Source:
        if not steps:
            return "public"
        if any(step.measure.row_facts for step in steps):
            return "scan"
        uncovered = [tally for step in steps for tally in step.tallies if not self.covering[tally]]
        if not uncovered:
            return "totals"
        return "cache" if all(tally in cached for tally in uncovered) else "scan"

    @property
    def needs_rounds(self) -> bool:
        """False when one masked decryption is the whole protocol."""
        linear = all(isinstance(step.measure, Tally) for step in self.steps)
        return not (linear and self.source == "totals" and self.noise == "independent")

    def check_rows(self) -> None:
        """The limits that depend on how many rows the snapshot has."""
        for step in self.steps:
            if (
                max(self.rows, 1) * step.measure.largest_term() + step.noise_bound
                >= _ANSWER_CEILING
            ):
                raise LimitExceeded(
                    f"With {self.rows:,} rows and at this epsilon, an answer plus its noise could "
                    "overflow 2^62. A sum of squares needs a coarser step or tighter bounds."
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

    With a `renyi_order` the noise is Gaussian, and each server adds a full draw. `bound` has
    the tables' bindings, if the caller has made them.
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
    if not (weights and epsilon):  # only an empty dataset's answer was stored with no epsilon
        weights, cost, public = {}, Decimal(), [*public, *(measure for measure, _ in wanted)]
    shares = split(epsilon, list(weights.values())) if weights else []
    steps = tuple(
        _step(measure, share, schema, noise, renyi_order)
        for measure, share in zip(weights, shares, strict=True)
    )
    noise = "independent" if renyi_order else noise
    physical = PhysicalPlan(
        schema, noise, bindings, tables, steps, tuple(weights.values()), cost, tuple(public)
    )
    _check_size(physical)
    return physical


def _step(
    measure: Measure, epsilon: Decimal, schema: Schema, noise: Noise, renyi_order: int | None
) -> Step:
    cap = schema.rows_per_person
    if renyi_order:
        return Step(
            measure, epsilon, measure.squared_l2_sensitivity(schema.rows) * cap**2, renyi_order
        )
    if measure.needs_joint_noise and noise != "joint":
        raise InvalidInput("This mechanism needs joint noise.")
    if measure.needs_checked_rows and not schema.rows:
        raise InvalidInput("This mechanism is private only on checked uploads, so it needs rows.")
    return Step(measure, epsilon, measure.sensitivity(schema.rows) * cap)


def row_predicates(tally: Tally) -> list[Predicate]:
    """All that a scan must know of each row."""
    checkpoint()
    digits = tally.summand.digits() if tally.summand else []
    return [tally.predicate, *digits, *(bit for axis in tally.axes for bit in axis.code_bits())]


def covering_histogram(tally: Tally, schema: Schema) -> Histogram | None:
    needed = tally.columns
    candidates = schema.histograms_with[min(needed, default=None)]
    return next(filter(needed.issubset, candidates), None)


def _covering(tally: Tally, schema: Schema) -> Histogram | None:
    if (table := covering_histogram(tally, schema)) is None and not schema.rows:
        needed = tally.columns
        view = json.dumps([name for name in schema.columns if name in needed], ensure_ascii=False)
        raise NotCovered(
            f"This query needs the view {view}, which the schema does not declare, and the "
            "dataset keeps no rows to scan (rows = false). Nothing was charged."
        )
    return table


def _check_size(physical: PhysicalPlan) -> None:
    cells = sum(step.measure.work for step in physical.steps)
    if (
        cells := cells + sum(each.work for each in physical.public if each.cells > 1)
    ) > limits.CELLS:
        raise LimitExceeded(f"The query has {cells:,} cells; the limit is {limits.CELLS:,}.")
    if (
        gates_of(each for tally in physical.scanned for each in row_predicates(tally))
        > limits.GATES
    ):
        raise LimitExceeded(f"The conditions need more than {limits.GATES:,} gates for each row.")
