"""A free stand-in for real datasets, on which to try a script before it spends anything."""

from collections.abc import Callable
from datetime import date
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from crypte.connection.modes import Blocking
from crypte.dataset import Dataset
from crypte_common.accounting.budget import added
from crypte_common.errors import BudgetExceeded
from crypte_common.query.conditions import ALWAYS
from crypte_common.schema import Schema
from crypte_common.schema.columns import BinnedColumn, Column, WideColumn
from crypte_common.wire.datasets import DatasetInfo

_MOST_ROWS = 1_000_000  # unless more are asked for
_Create = Callable[..., Dataset[Blocking]]


def stand_in(real: Dataset[Blocking], info: DatasetInfo, create: _Create, rows: int | None) -> None:
    """Have `create` make a dataset with the budget that `real` has left, and fill it."""
    preview = real.count().explain(epsilon=1)
    if not (left := preview.remaining):
        raise BudgetExceeded(f"No budget is left on {info.name!r} to rehearse for.")
    if info.gaussian and info.gaussian.opened:
        # The price of rho follows from the whole budget, so take it all and spend the difference.
        dataset = create(budget=info.budget.total, delta=info.delta.total, gaussian=True)
    else:
        dataset = create(budget=left, delta=info.delta.remaining or None)
    count = rows if rows is not None else min(preview.dataset_rows, _MOST_ROWS) or 1000
    dataset.upload(made_up_table(info.definition, count))
    if spent := added(dataset.budget().remaining, left.copy_negate()):
        dataset.sparse_vector(epsilon=spent).is_above(ALWAYS, 0)  # a count could be free


def made_up_table(schema: Schema, rows: int) -> Any:
    """An Arrow table in which every column is uniform, and independent of the others."""
    import pyarrow

    random = np.random.default_rng()
    columns = {name: _made_up(column, rows, random) for name, column in schema.columns.items()}
    if schema.person:
        columns[schema.person.id] = [row // schema.person.max_rows for row in range(rows)]
    return pyarrow.table(columns)


def _made_up(column: Column, rows: int, random: np.random.Generator) -> list[object]:
    if isinstance(column, WideColumn):
        steps = random.integers(*column.span, size=rows, endpoint=True).tolist()
        return [each * column.step for each in steps]
    values: list[object] = list(column.labels)
    if isinstance(column, BinnedColumn):
        values[: len(column.declared)] = [_inside(*edges) for edges in pairwise(column.edges)]
    return [values[slot] for slot in random.integers(len(values), size=rows).tolist()]


def _inside(low: Decimal | date, high: Decimal | date) -> Decimal | date:
    if isinstance(low, Decimal) and isinstance(high, Decimal) and low.is_infinite():
        return min(high - 1, Decimal(0))
    return low
