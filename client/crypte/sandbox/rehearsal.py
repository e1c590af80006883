"""A free stand-in for real datasets, on which to try a script before it spends anything."""

from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from crypte.connection.modes import Blocking
from crypte.dataset import Dataset
from crypte.owner.summaries import value_at
from crypte.query.operators import Rows
from crypte_common.accounting.budget import added
from crypte_common.errors import BudgetExceeded, InvalidInput
from crypte_common.model import UNNAMED
from crypte_common.query.conditions import ALWAYS, In
from crypte_common.schema import Schema
from crypte_common.schema.columns import PERIOD, BinnedColumn, Column, DigitsColumn
from crypte_common.wire.datasets import DatasetInfo

_MOST_ROWS = 1_000_000  # unless more are asked for
_Create = Callable[..., Dataset[Blocking]]


def stand_in(
    real: Dataset[Blocking], info: DatasetInfo, analyst: str, create: _Create, rows: int | None
) -> None:
    """Have `create` make a dataset with the budget that `analyst` has left, and fill it."""
    left = {name: info.books.periods[name].remaining_for(analyst) for name in info.open_periods}
    if not any(left.values()) or (info.lifetime and not info.lifetime.remaining):
        raise BudgetExceeded(f"No budget is left on {info.name!r} to rehearse for.")
    dataset = _with_periods(info, left, create) if info.periods else _whole(info, left, create)
    dataset.revise(info.definition)
    accounts = dataset.info().by_period
    for name, count in _rows_of_each(real, info, rows).items():
        epsilon = added(accounts[name].budget.remaining, left[name].copy_negate())
        delta = added(
            accounts[name].delta.remaining, info.period(name).delta.remaining.copy_negate()
        )
        if not (count or epsilon):
            continue
        # Only a period with rows can be charged.
        table = made_up_table(info.definition, count or 1)
        receipt = dataset.upload(table, period=name or None, again=True)
        if epsilon and delta and name:
            _within(dataset, name).group_by_count(PERIOD).stable(epsilon=epsilon, delta=delta)
        elif epsilon:  # a count could be free
            _within(dataset, name).sparse_vector(epsilon=epsilon).is_above(ALWAYS, 0)
        if not count:
            dataset.withdraw(receipt.id)


def _whole(info: DatasetInfo, left: Mapping[str, Decimal], create: _Create) -> Dataset[Blocking]:
    if info.gaussian and info.gaussian.opened:
        # The price of rho follows from the whole budget, so take it all and spend the difference.
        whole = {"budget": info.budget.total, "delta": info.delta.total, "gaussian": True}
        return create(info.revisions[0], **whole)
    return create(info.revisions[0], budget=left[UNNAMED], delta=info.delta.remaining or None)


def _with_periods(
    info: DatasetInfo, left: Mapping[str, Decimal], create: _Create
) -> Dataset[Blocking]:
    """Each has the whole budget. Those without keys are there too, since a filter may name them."""
    lifetime = None
    if info.lifetime:  # with room for what brings each period down to what it has left
        to_spend = (added(info.budget.total, each.copy_negate()) for each in left.values())
        lifetime = reduce(added, to_spend, info.lifetime.remaining)
    first, *later = info.periods
    gaussian = {each.name for each in info.periods if each.gaussian_open and each.name in left}
    dataset = create(
        info.revisions[0],
        budget=info.budget.total,
        delta=info.delta.total or None,
        period=first.name,
        gaussian=first.name in gaussian,
        lifetime_budget=lifetime,
    )
    for period in later:
        dataset.open_period(period.name, gaussian=period.name in gaussian)
    for name in info.by_period.keys() - left.keys():
        dataset.drop_period(name)
    return dataset


def _rows_of_each(real: Dataset[Blocking], info: DatasetInfo, rows: int | None) -> dict[str, int]:
    """The open periods share the rows as they do in `real`, and none loses its last."""
    counts = {
        name: _within(real, name).count().explain(epsilon=1).dataset_rows
        for name in info.open_periods
    }
    if rows is None:
        rows = min(sum(counts.values()), _MOST_ROWS) or 1000
    elif rows < 1:
        raise InvalidInput("A rehearsal needs at least one row.")
    weights = counts if any(counts.values()) else dict.fromkeys(counts, 1)
    total = sum(weights.values())
    ends = pairwise(rows * each // total for each in accumulate(weights.values(), initial=0))
    return {
        name: max(end - start, min(weight, 1))
        for (name, weight), (start, end) in zip(weights.items(), ends, strict=True)
    }


def _within(dataset: Dataset[Blocking], period: str) -> Rows[Blocking]:
    return dataset.filter(In(column=PERIOD, values=(period,))) if period else dataset


def made_up_table(schema: Schema, rows: int) -> Any:
    """An Arrow table in which every column is uniform, and independent of the others."""
    import pyarrow

    random = np.random.default_rng()
    columns = {name: _made_up(column, rows, random) for name, column in schema.columns.items()}
    if schema.person:
        # Text suits any rules for ids. Every stand-in has the same people, so that joins match.
        columns[schema.person.id] = [str(row // schema.person.max_rows) for row in range(rows)]
    return pyarrow.table(columns)


def _made_up(column: Column, rows: int, random: np.random.Generator) -> list[object]:
    if isinstance(column, DigitsColumn):
        steps = random.integers(*column.span, size=rows, endpoint=True).tolist()
        return [value_at(column, each) for each in steps]
    values: list[object] = list(column.labels)
    if isinstance(column, BinnedColumn):
        values[: len(column.declared)] = [_inside(*edges) for edges in pairwise(column.edges)]
    return [values[slot] for slot in random.integers(len(values), size=rows).tolist()]


def _inside(low: Decimal | date, high: Decimal | date) -> Decimal | date:
    if isinstance(low, Decimal) and isinstance(high, Decimal) and low.is_infinite():
        return min(high - 1, Decimal(0))
    return low
