"""What the models that rest on one table of counts share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from crypte.models.design import CompleteRows
from crypte.models.measurements import Floats, Measurements
from crypte_common.errors import InvalidInput
from crypte_common.estimation.laws import Law
from crypte_common.query.matching import Label
from crypte_common.query.plan import Weighted, name_of
from crypte_common.query.terms import Count
from crypte_common.wire.models import Variable

TABLE = "counts"


def counted(rows: CompleteRows, by: Sequence[Variable]) -> dict[str, Weighted]:
    return {TABLE: rows.table(by, {"count": Count()})}


def is_two_valued(rows: CompleteRows, variable: Variable) -> bool:
    if rows.is_category(variable) or rows.is_listed(variable):
        return len(rows.levels(variable)) == 2
    number = rows.number(variable)
    return number.high - number.low == 1


def not_two_valued(variable: Variable, role: str) -> InvalidInput:
    name = name_of(variable)
    return InvalidInput(
        f"{name!r} is not true or false, as {role} must be. Give a comparison, such as "
        f"col({name!r}) == ..."
    )


@dataclass(frozen=True)
class Counts:
    cells: Floats  # as they were measured
    levels: list[tuple[Label, ...]]  # of each axis
    law: Law

    @classmethod
    def of(cls, measured: Measurements, axes: Sequence[int]) -> Self:
        """`axes` says how many it may have."""
        table = measured.tables[TABLE]
        if len(table.levels) not in axes or len(measured.laws) != 1:
            raise LookupError
        [law] = measured.laws.values()
        return cls(table.outputs["count"][0].astype(float), list(table.levels.values()), law)

    @property
    def rows(self) -> int:
        return max(0, round(self.cells.sum()))

    def margin(self, axis: int) -> Floats:
        return np.moveaxis(self.cells, axis, 0).reshape(self.cells.shape[axis], -1).sum(1)
