"""HAVING, ORDER BY and LIMIT on the noisy values, and the rows among which noise chooses."""

from collections.abc import Container, Mapping, Sequence
from itertools import groupby, takewhile

import numpy as np

from crypte_common.errors import InvalidInput
from crypte_common.estimation.choices import of_labels
from crypte_common.estimation.formulas import Series, sorted_rows
from crypte_common.planner.binding import Binding
from crypte_common.query import narrowing
from crypte_common.query.conditions import Test, each_test
from crypte_common.query.matching import (
    Label,
    labels_where,
    require_numbers,
    resolve_with,
    values_where,
)
from crypte_common.query.plan import Ordering
from crypte_common.query.predicates import TRUE, Mask, Predicate, among, may_hold
from crypte_common.query.terms import ByValue, Key, OfKeys, is_noisy
from crypte_common.schema.columns import SlottedColumn

Table = Mapping[str, Series]


def arrange(binding: Binding, table: Table) -> list[int]:
    """The rows that are shown, in their order."""
    plan, size = binding.plan, len(next(iter(table.values())).values)
    rows = _sorted(_passing(binding, table, size, ()), plan.order_by, table)
    return rows[plan.offset :][: plan.limit]


class Contest:
    """What noise decides about which rows a plan shows."""

    def __init__(self, binding: Binding) -> None:
        self._binding, plan = binding, binding.plan
        self._noisy = {output.name for output in plan.outputs if is_noisy(output.term)}
        tested = {test.column for test in each_test(plan.having)}
        pages = plan.offset or (plan.limit is not None and plan.limit < binding.rows)
        deciding = tested | {order.output for order in plan.order_by if pages}
        self.is_filtered = bool(tested & self._noisy)  # so noise decides how many rows there are
        self.noisy_deciders = deciding & self._noisy
        self.certain_deciders = deciding - self._noisy

    def entrants(self, table: Table) -> int:
        """How many rows some noise would show. `table` needs only the certain deciders."""
        plan = self._binding.plan
        rows = _passing(self._binding, table, self._binding.rows, self._noisy)
        if self.is_filtered:
            return len(rows)
        leading = list(takewhile(lambda order: order.output not in self._noisy, plan.order_by))
        ties = groupby(
            _sorted(rows, leading, table),
            lambda row: [table[order.output].ranks[row] for order in leading],
        )
        sizes = np.array([len(list(tied)) for _, tied in ties], int)
        ends, stop = sizes.cumsum(), len(rows) if plan.limit is None else plan.offset + plan.limit
        return int(sizes[(ends > plan.offset) & (ends - sizes < stop)].sum())

    def fewest_shown(self, table: Table) -> int:
        """In an answer that has any rows."""
        if self.is_filtered:
            return 1
        plan, rows = self._binding.plan, _passing(self._binding, table, self._binding.rows, ())
        return len(rows[plan.offset :][: plan.limit])


def _passing(binding: Binding, table: Table, size: int, unknown: Container[str]) -> list[int]:
    """The rows that meet HAVING, or could for some values of the `unknown` outputs."""

    def leaf(test: Test, truth: bool) -> Predicate:
        if test.column in unknown:
            return TRUE
        if test.of or test.column not in table:
            raise InvalidInput(f"No output {test.column!r}. The outputs are: {', '.join(table)}.")
        return among(test.column, _rows_where(binding, test, table[test.column].values, truth))

    everything = np.arange(size)
    kept = may_hold(resolve_with(binding.plan.having, leaf), dict.fromkeys(table, everything))
    rows: list[int] = everything[np.broadcast_to(kept, everything.shape)].tolist()
    return rows


def _sorted(rows: list[int], orderings: Sequence[Ordering], table: Table) -> list[int]:
    for order in reversed(orderings):
        rows = sorted_rows(rows, table[order.output].ranks, order.descending, order.nulls_first)
    return rows


def _rows_where(binding: Binding, test: Test, values: list[Label], truth: bool) -> Mask:
    """A test on a key is checked against all that the key could be, and not just what is shown."""
    plan = binding.plan
    term = next(output.term for output in plan.outputs if output.name == test.column)
    if isinstance(term, OfKeys):
        return narrowing.verdicts(of_labels(values), test, truth)
    if not isinstance(term, Key):
        require_numbers(test)
        return values_where(test, values, truth)
    index = plan.key_names.index(term.name)
    verdicts: dict[Label, bool]
    grouping = plan.by[index]
    if isinstance(grouping, str) and isinstance(
        x := binding.schema.column(grouping), SlottedColumn
    ):
        verdicts = dict(zip(x.labels, x.slots_where(test, truth), strict=True))
    elif isinstance(grouping, str | ByValue):
        labels = binding.axes[index].labels
        keys = of_labels(labels, binding.axes[index].of_dates)
        verdicts = dict(zip(labels, narrowing.verdicts(keys, test, truth), strict=True))
    else:
        labels = binding.axes[index].labels
        verdicts = dict(zip(labels, labels_where(test, labels, truth), strict=True))
    [on_null] = values_where(test, [None], truth)
    return np.array([verdicts.get(value, on_null) for value in values])
