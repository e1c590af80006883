"""Post-processing: from noisy numbers to the rows of an answer. It costs no budget."""

from collections.abc import Sequence

import numpy as np

from crypte_analytics.monotone import running_total
from crypte_common.columns import BinnedColumn, SlottedColumn, Value
from crypte_common.conditions import Test, each_test
from crypte_common.errors import InvalidInput
from crypte_common.plan import BestCounts, Key, Plan, Running, Term, TopGroups
from crypte_common.planner import Indices, PhysicalPlan, cell_slots
from crypte_common.predicates import TRUE, Mask, Predicate, among, may_hold
from crypte_common.resolution import (
    is_number,
    require_numbers,
    resolve_with,
    slots_where,
    values_where,
)
from crypte_common.schema import Schema

Cell = Value | None


class _Values:
    """One column of the answer."""

    def __init__(self, values: Sequence[Cell]) -> None:
        self.values = self.ranks = values

    def where(self, test: Test, truth: bool) -> Mask:
        return values_where(test, self.values, truth)


class _Keys(_Values):
    """The groups' values in one column of the schema. Bins sort by their edges, not as text."""

    def __init__(self, column: SlottedColumn, slots: Indices) -> None:
        super().__init__([column.labels[slot] for slot in slots.tolist()])
        self._column, self._slots = column, slots
        if isinstance(column, BinnedColumn):
            self.ranks = [None if column.labels[slot] is None else slot for slot in slots.tolist()]

    def where(self, test: Test, truth: bool) -> Mask:
        return slots_where(test, self._column, truth)[self._slots]


def check_presentation(plan: Plan, schema: Schema) -> None:
    """Whatever `present` could stumble on is refused here, before the charge."""
    terms = {output.name: output.term for output in plan.outputs}
    if all(output.hidden for output in plan.outputs):
        raise InvalidInput("The plan shows no output.")
    if any(isinstance(term, Running) for term in terms.values()):
        column = schema.slotted(plan.by[0])
        if not (isinstance(column, BinnedColumn) or is_number(column.declared[0])):
            raise InvalidInput(f"A running total needs numbers, but {plan.by[0]!r} has no order.")
    for test in each_test(plan.having):
        if (term := terms.get(test.column)) is None:
            raise InvalidInput(f"No output {test.column!r}. The outputs are: {', '.join(terms)}.")
        if isinstance(term, Key):
            slots_where(test, schema.slotted(term.column), True)
        elif isinstance(plan.measures[term.measure], BestCounts):
            raise InvalidInput("The winners of a noisy max cannot be filtered.")
        else:
            require_numbers(test)


def present(
    plan: Plan, physical: PhysicalPlan, values: list[int]
) -> tuple[tuple[str, ...], tuple[tuple[Cell, ...], ...]]:
    """The names of the columns, and the rows."""
    groups, measure = physical.groups, plan.measures[0]
    results: Sequence[Sequence[Cell]] = []
    if isinstance(measure, TopGroups):
        groups = groups[values]
    elif isinstance(measure, BestCounts):
        results = [[list(measure.candidates)[winner] for winner in values]]
    else:
        results = np.reshape(values, (len(plan.measures), -1)).tolist()
    keys = {
        name: _Keys(physical.schema.slotted(name), slots[groups])
        for name, slots in cell_slots(plan.by, physical.schema).items()
    }

    def column(term: Term) -> _Values:
        if isinstance(term, Key):
            return keys[term.column]
        if not isinstance(term, Running):
            return _Values(results[term.measure])
        along = keys[plan.by[0]].ranks
        order = _sorted(range(len(groups)), along, term.descending, term.nulls_first)
        unfiltered = physical.steps[term.measure].tallies[0].predicate == TRUE
        counts_all = unfiltered and physical.schema.rows_per_person == 1
        totals = running_total(np.array(results[term.measure])[order], physical.rows, counts_all)
        return _Values(totals[np.argsort(order)].tolist())

    table = {output.name: column(output.term) for output in plan.outputs}
    shown = tuple(output.name for output in plan.outputs if not output.hidden)
    rows = _arrange(plan, table)
    return shown, tuple(tuple(table[name].values[row] for name in shown) for row in rows)


def _arrange(plan: Plan, table: dict[str, _Values]) -> list[int]:
    """The rows that HAVING keeps, in order, within the limit; all judged on the noisy values."""

    def leaf(test: Test, truth: bool) -> Predicate:
        return among(test.column, table[test.column].where(test, truth))

    everything = np.arange(len(next(iter(table.values())).values))
    kept = may_hold(resolve_with(plan.having, leaf), dict.fromkeys(table, everything))
    rows: list[int] = everything[np.broadcast_to(kept, everything.shape)].tolist()
    for ordering in reversed(plan.order_by):
        ranks = table[ordering.output].ranks
        rows = _sorted(rows, ranks, ordering.descending, ordering.nulls_first)
    return rows[plan.offset :][: plan.limit]


def _sorted(
    rows: Sequence[int], values: Sequence[Cell], descending: bool, nulls_first: bool
) -> list[int]:
    present = {row: value for row in rows if (value := values[row]) is not None}
    ordered = sorted(present, key=present.__getitem__, reverse=descending)
    nulls = [row for row in rows if row not in present]
    return nulls + ordered if nulls_first else ordered + nulls
