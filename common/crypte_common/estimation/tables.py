"""A plan's rows: its outputs side by side, then HAVING, ORDER BY and LIMIT on the noisy values."""

import math

import numpy as np

from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.formulas import Level, Series, sorted_rows
from crypte_common.planner.binding import Binding
from crypte_common.query.conditions import Test
from crypte_common.query.matching import (
    Label,
    labels_where,
    require_numbers,
    resolve_with,
    values_where,
)
from crypte_common.query.plan import Output
from crypte_common.query.predicates import Mask, Predicate, among, may_hold
from crypte_common.query.terms import Key, RolledUp, Winner, is_noisy
from crypte_common.wire.queries import Grid

INTERVAL_SUFFIXES = ("_low", "_high", "_swamped")


def tabulate_all(estimates: Estimates, subtotals: bool = False) -> dict[str, Grid]:
    """With `subtotals`, each grouping of a rollup gets a last column: 1 where it is summed."""
    return {
        name: tabulate(_flagging_subtotals(binding) if subtotals else binding, estimates)
        for name, binding in estimates.physical.bindings.items()
    }


def _flagging_subtotals(binding: Binding) -> Binding:
    plan, outputs = binding.plan, list(binding.plan.outputs)
    for key in plan.key_names[len(plan.by) - plan.rollup :]:
        name = f"{key}_is_subtotal"
        while any(name == output.name for output in outputs):
            name += "_"
        outputs.append(Output.model_construct(name=name, term=RolledUp(name=key)))
    return binding.showing(outputs)


def tabulate(binding: Binding, estimates: Estimates) -> Grid:
    """With a confidence, each noisy output is followed by its interval and its flag."""
    table = outputs_of(binding, estimates)
    rows = _arrange(binding, table)
    shown = [output for output in binding.plan.outputs if not output.hidden]
    columns: dict[str, list[Label]] = {}
    for output in shown:
        columns[output.name] = table[output.name].values
        if estimates.confidence and is_noisy(output.term):
            for index, suffix in enumerate(INTERVAL_SUFFIXES):
                checkpoint()
                name = output.name + suffix
                while any(name == other.name for other in shown) or name in columns:
                    name += "_"
                columns[name] = [interval[index] for interval in table[output.name].intervals]
    picked = []
    for values in columns.values():
        checkpoint()
        picked.append([values[row] for row in rows])
    return Grid.model_construct(columns=tuple(columns), rows=tuple(zip(*picked, strict=True)))


def levels_of(binding: Binding, estimates: Estimates) -> list[Level]:
    return [
        Level(binding, estimates, axes, np.arange(math.prod(axis.size for axis in axes)))
        for axes in binding.levels
    ]


def outputs_of(binding: Binding, estimates: Estimates) -> dict[str, Series]:
    plan = binding.plan
    if pick := binding.pick:
        groups, winners = pick.decode(estimates.measured[pick].ravel())
        level = Level(binding, estimates, binding.axes, groups)
        return {
            output.name: Series(winners, winners, [])
            if isinstance(output.term, Winner)
            else level.series(output.term)
            for output in plan.outputs
        }
    table = {output.name: Series([], [], []) for output in plan.outputs}
    for level in levels_of(binding, estimates):
        for output in plan.outputs:
            part, whole = level.series(output.term), table[output.name]
            whole.values += part.values
            whole.ranks += part.ranks
            whole.intervals += part.intervals
    return table


def _arrange(binding: Binding, table: dict[str, Series]) -> list[int]:
    def leaf(test: Test, truth: bool) -> Predicate:
        if test.column not in table:
            raise InvalidInput(f"No output {test.column!r}. The outputs are: {', '.join(table)}.")
        return among(test.column, _rows_where(binding, test, table[test.column].values, truth))

    plan, everything = binding.plan, np.arange(len(next(iter(table.values())).values))
    kept = may_hold(resolve_with(plan.having, leaf), dict.fromkeys(table, everything))
    rows: list[int] = everything[np.broadcast_to(kept, everything.shape)].tolist()
    for order in reversed(plan.order_by):
        rows = sorted_rows(rows, table[order.output].ranks, order.descending, order.nulls_first)
    return rows[plan.offset :][: plan.limit]


def _rows_where(binding: Binding, test: Test, values: list[Label], truth: bool) -> Mask:
    """A test on a key is checked against all that the key could be, and not just what is shown."""
    plan = binding.plan
    term = next(output.term for output in plan.outputs if output.name == test.column)
    if not isinstance(term, Key):
        require_numbers(test)
        return values_where(test, values, truth)
    index = plan.key_names.index(term.name)
    verdicts: dict[Label, bool]
    if isinstance(grouping := plan.by[index], str):
        column = binding.schema.slotted(grouping)
        verdicts = dict(zip(column.labels, column.slots_where(test, truth), strict=True))
    else:
        labels = binding.axes[index].labels
        verdicts = dict(zip(labels, labels_where(test, labels, truth), strict=True))
    [on_null] = values_where(test, [None], truth)
    return np.array([verdicts.get(value, on_null) for value in values])
