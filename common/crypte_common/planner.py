"""From a logical plan to the work of the two servers.

Each server runs the planner for itself, on public facts alone. So the CSP takes neither a
sensitivity nor a noise scale on trust.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from crypte_common import limits
from crypte_common.budget import split
from crypte_common.conditions import ALWAYS, Condition, each_test
from crypte_common.errors import InvalidInput, LimitExceeded, NotCovered
from crypte_common.plan import BestCounts, Count, CountGroups, Measure, Noise, Plan, TopGroups
from crypte_common.predicates import Predicate, columns_of, join, leaves, may_hold
from crypte_common.resolution import resolve
from crypte_common.schema import Schema, Table
from crypte_common.sensitivity import sensitivity

Source = Literal["totals", "scan"]
Indices = NDArray[np.intp]

NOISE_TAIL = 45
"""A draw exceeds this many times its scale with probability below 2^-64."""
_ANSWER_CEILING = 2**62


@dataclass(frozen=True, eq=False)
class Tally:
    """A filtered group-by count: the one thing that a source computes."""

    predicate: Predicate
    by: tuple[str, ...]
    cells: Indices  # those wanted, as row-major positions in the cross product of `by`
    table: Table | None  # the totals that cover it, or None for a scan


@dataclass(frozen=True)
class Step:
    """One measure, with its share of epsilon and the tallies that it reads."""

    measure: Measure
    tallies: tuple[Tally, ...]
    answers: int  # the tallies' cells fall evenly to this many; a noisy max is one answer
    epsilon: Decimal
    sensitivity: int

    @property
    def scale(self) -> Fraction:
        return self.sensitivity / Fraction(self.epsilon)

    @property
    def noise_bound(self) -> int:
        """Above the sum of two independent draws, and above any joint draw."""
        return 2 * math.ceil(NOISE_TAIL * self.scale) + 2


@dataclass(frozen=True, eq=False)
class PhysicalPlan:
    schema: Schema
    noise: Noise
    groups: Indices  # the cells of `by` that the plan's filter leaves possible
    steps: tuple[Step, ...]
    rows: int = 0

    @property
    def tallies(self) -> list[Tally]:
        return [tally for step in self.steps for tally in step.tallies]

    @property
    def source(self) -> Source:
        return source_of(self.tallies)

    @property
    def needs_rounds(self) -> bool:
        """False when one masked decryption is the whole protocol."""
        counts_only = all(isinstance(step.measure, Count) for step in self.steps)
        return not (counts_only and self.source == "totals" and self.noise == "independent")

    def over(self, rows: int) -> "PhysicalPlan":
        """The plan for a snapshot of `rows` rows, if that is within the limits."""
        if any(rows + step.noise_bound >= _ANSWER_CEILING for step in self.steps):
            raise LimitExceeded("At so small an epsilon the noise could overflow the answer.")
        scanned = sum(self.schema.cells(tally.by) for tally in self.tallies if tally.table is None)
        if rows * scanned > limits.SCAN_WORK:
            raise LimitExceeded(
                f"A scan of {rows:,} rows into {scanned:,} cells is past the limit of "
                f"{limits.SCAN_WORK:,} for their product. Group by fewer columns."
            )
        return replace(self, rows=rows)


def plan_query(plan: Plan, schema: Schema, epsilon: Decimal, noise: Noise) -> PhysicalPlan:
    _check_size(plan, schema)
    where = resolve(plan.where, schema)
    groups = np.flatnonzero(cells_where(where, plan.by, schema)) if plan.by else np.zeros(1, int)
    if not len(groups):
        raise InvalidInput("The filter rules out every group, whatever the data.")
    steps = tuple(
        Step(
            measure,
            _tallies(measure, where, plan.by, groups, schema),
            1 if isinstance(measure, TopGroups) else len(groups),
            share,
            sensitivity(measure, bool(plan.by)) * schema.rows_per_person,
        )
        for measure, share in zip(plan.measures, split(epsilon, len(plan.measures)), strict=True)
    )
    physical = PhysicalPlan(schema, noise, groups, steps)
    if sum(1 for tally in physical.tallies for _ in leaves(tally.predicate)) > limits.GATES:
        raise LimitExceeded(f"The filters need more than {limits.GATES:,} gates for each row.")
    return physical


def source_of(tallies: Sequence[Tally]) -> Source:
    return "totals" if all(tally.table for tally in tallies) else "scan"


def cell_slots(names: Sequence[str], schema: Schema) -> dict[str, Indices]:
    """For each column, its slot in every cell of the columns' cross product."""
    slots, stride, cells = {}, 1, np.arange(schema.cells(names))
    for name in reversed(names):
        size = schema.slotted(name).size
        slots[name] = cells // stride % size
        stride *= size
    return slots


def cells_where(predicate: Predicate, names: Sequence[str], schema: Schema) -> NDArray[np.bool_]:
    """The cells of a cross product in which `predicate` may hold."""
    return np.broadcast_to(may_hold(predicate, cell_slots(names, schema)), schema.cells(names))


def _row_conditions(measure: Measure) -> list[Condition]:
    if isinstance(measure, BestCounts):
        return list(measure.candidates.values())
    return [ALWAYS if isinstance(measure, TopGroups) else measure.only]


def _inner_columns(measure: Measure) -> tuple[str, ...]:
    return measure.of if isinstance(measure, CountGroups) else ()


def _tallies(
    measure: Measure, where: Predicate, by: tuple[str, ...], groups: Indices, schema: Schema
) -> tuple[Tally, ...]:
    inner = schema.cells(_inner_columns(measure))
    cells = (groups[:, None] * inner + np.arange(inner)).ravel()
    by = (*by, *_inner_columns(measure))
    predicates = [join(True, [where, resolve(only, schema)]) for only in _row_conditions(measure)]
    return tuple(Tally(each, by, cells, _covering(each, by, schema)) for each in predicates)


def _covering(predicate: Predicate, by: tuple[str, ...], schema: Schema) -> Table | None:
    needed = {*by, *columns_of(predicate)}
    table = min((t for t in schema.tables if needed <= set(t)), key=schema.cells, default=None)
    if table is None and not schema.rows:
        view = json.dumps([name for name in schema.columns if name in needed], ensure_ascii=False)
        raise NotCovered(
            f"This query needs the view {view}, which the schema does not declare, and the "
            "dataset keeps no rows to scan (rows = false). Nothing was charged."
        )
    return table


def _check_size(plan: Plan, schema: Schema) -> None:
    conditions = [plan.where, plan.having]
    cells = 0
    for measure in plan.measures:
        conditions += (own := _row_conditions(measure))
        draws = measure.k if isinstance(measure, BestCounts) else 1
        cells += schema.cells((*plan.by, *_inner_columns(measure))) * len(own) * draws
        if isinstance(measure, BestCounts) and measure.k > len(own):
            raise InvalidInput(f"Cannot pick {measure.k} of {len(own)} candidates.")
    if sum(1 for each in conditions for _ in each_test(each)) > limits.CONDITIONS:
        raise LimitExceeded(f"A query may hold at most {limits.CONDITIONS:,} comparisons.")
    if cells > limits.CELLS:
        raise LimitExceeded(f"The query has {cells:,} cells; the limit is {limits.CELLS:,}.")
