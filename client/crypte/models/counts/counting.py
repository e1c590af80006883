"""What the models that rest on counts share."""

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


def counted(
    rows: CompleteRows, by: Sequence[Variable], name: str = TABLE, weight: float = 1
) -> dict[str, Weighted]:
    return {name: rows.table(by, {"count": Count()}, weight)}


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
    def of(cls, measured: Measurements, axes: Sequence[int], name: str = TABLE) -> Self:
        """`axes` says how many it may have."""
        binding = measured.physical.bindings[name]
        [tally] = binding.tallies(Count(), binding.axes)
        if len(tally.axes) not in axes:
            raise LookupError
        kept = ([x is not None for x in axis.labels] for axis in tally.axes)
        cells = measured.measured[tally][np.ix_(*kept)].astype(float)
        return cls(cells, list(measured.tables[name].levels.values()), measured.laws[tally])

    @property
    def rows(self) -> int:
        return max(0, round(self.cells.sum()))
