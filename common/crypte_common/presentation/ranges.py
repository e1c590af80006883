"""A level of a range tree groups by digits. A reader wants the range that those digits spell."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

from crypte_common.planner.summands import Summand
from crypte_common.presentation.shown import Cell
from crypte_common.query.functions import decimal_of
from crypte_common.query.matching import Label
from crypte_common.query.plan import Place, Plan
from crypte_common.schema import Schema


class Ranges:
    def __init__(self, places: Sequence[Place], number: Summand) -> None:
        self._places, self._number, self.column = places, number, number.column

    @classmethod
    def of(cls, plan: Plan, schema: Schema) -> Self | None:
        """If the plan's groupings are the leading digits of one number."""
        places = [each for each in plan.by if isinstance(each, Place)]
        if not places or len(places) < len(plan.by) or plan.rollup:
            return None
        number = Summand.of(places[0].column, schema)
        is_leading = places[0].unit * places[0].base > number.high - number.low and all(
            (upper.column, upper.unit) == (lower.column, lower.unit * lower.base)
            for upper, lower in pairwise(places)
        )
        return cls(places, number) if is_leading else None

    def cell(self, digits: Sequence[Label]) -> Cell | None:
        """None for digits that spell a number past the column's highest."""
        number, pairs = self._number, zip(self._places, digits, strict=True)
        first = number.low + sum(place.unit * int(digit or 0) for place, digit in pairs)
        if first > number.high:
            return None
        last = min(first + self._places[-1].unit - 1, number.high)
        low, high = (steps * decimal_of(number.step) for steps in (first, last))
        if low == high:
            return Cell(f"{low:f}", low, rank=float(low))
        return Cell(text := f"{low:,f} to {high:,f}", text, rank=float(low))
