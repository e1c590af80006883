"""A free stand-in for real datasets, on which to try a script before it spends anything."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import date
from decimal import Decimal
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from crypte.client import Client
from crypte.connection.modes import Blocking
from crypte.dataset import Dataset
from crypte.sandbox.servers import local
from crypte_common.accounting.budget import added
from crypte_common.errors import BudgetExceeded
from crypte_common.schema import Schema
from crypte_common.schema.columns import BinnedColumn, Column, WideColumn
from crypte_common.wire.datasets import DatasetInfo

_MOST_ROWS = 1_000_000  # unless more are asked for


def start_rehearsal(
    real: Client[Blocking], names: Sequence[str], rows: int | None
) -> Client[Blocking]:
    infos = [real.dataset(name).info() for name in names] or real.datasets()
    with ExitStack() as stack:
        stage = stack.enter_context(local())
        for info in infos:
            preview = real.dataset(info.name).count().explain(epsilon=1)
            if not preview.remaining:
                raise BudgetExceeded(f"No budget is left on {info.name!r} to rehearse for.")
            count = rows if rows is not None else min(preview.dataset_rows, _MOST_ROWS) or 1000
            _stand_in(stage, info, preview.remaining).upload(made_up_table(info.definition, count))
        stack.pop_all()
    return stage


def _stand_in(stage: Client[Blocking], info: DatasetInfo, left: Decimal) -> Dataset[Blocking]:
    create = partial(stage.create_dataset, info.name, info.definition, key_bits=2048)
    if not info.accounts.is_gaussian_open:
        return create(budget=left, delta=info.delta.remaining or None)
    # The price of rho follows from the whole budget, so take all of it and spend the difference.
    dataset = create(budget=info.budget.total, delta=info.delta.total, gaussian=True)
    if spent := added(dataset.budget().remaining, left.copy_negate()):
        dataset.count().laplace(spent)
    return dataset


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
