"""Numbers, texts and dates that are worked out for each row, written with Python's operators."""

from datetime import date, datetime
from decimal import Decimal
from typing import Self

import numpy as np

from crypte_common.errors import InvalidInput
from crypte_common.model import validating
from crypte_common.query.conditions import (
    And,
    Branch,
    Choice,
    Comparator,
    Condition,
    Constant,
    Expression,
    Function,
    Not,
    Or,
    Test,
    Truth,
)
from crypte_common.query.expressions import call, compared, fixed

type Operand = RowValue | Condition | Constant | Decimal | date | None

_BEYOND: tuple[Comparator, Comparator] = "<", ">"


class RowValue:
    __array_ufunc__ = None  # so that `numpy_number < col(...)` comes here

    def __init__(self, expression: Expression) -> None:
        self._expression = expression

    def __add__(self, other: Operand) -> Self:
        return self.apply("+", other)

    def __radd__(self, other: Operand) -> Self:
        return self._after(other, "+")

    def __sub__(self, other: Operand) -> Self:
        return self.apply("-", other)

    def __rsub__(self, other: Operand) -> Self:
        return self._after(other, "-")

    def __mul__(self, other: Operand) -> Self:
        return self.apply("*", other)

    def __rmul__(self, other: Operand) -> Self:
        return self._after(other, "*")

    def __truediv__(self, other: Operand) -> Self:
        return self.apply("/", other)

    def __rtruediv__(self, other: Operand) -> Self:
        return self._after(other, "/")

    def __floordiv__(self, other: Operand) -> Self:
        return (self / other).apply("floor")

    def __pow__(self, other: Operand) -> Self:
        return self.apply("power", other)

    def __neg__(self) -> Self:
        return 0 - self

    def __abs__(self) -> Self:
        return self.apply("abs")

    def __round__(self, digits: int = 0) -> Self:
        return self.apply("round", digits)

    def apply(self, function: Function, *others: Operand) -> Self:
        """A function with this as its first argument, as in `apply("left", 3)`."""
        with validating("expression"):
            return type(self)(call(function, self._expression, *map(expression_of, others)))

    def clip(self, low: Operand = None, high: Operand = None) -> Self:
        """Held within these bounds, from which the noise of a sum then follows. NULL stays NULL."""
        with validating("expression"):
            branches = tuple(
                Branch(when=compared(self._expression, op, end), then=end)
                for op, given in zip(_BEYOND, (low, high), strict=True)
                if given is not None
                for end in [expression_of(given)]
            )
            return type(self)(Choice(branches=branches, otherwise=self._expression))

    def fill_null(self, value: Operand) -> Self:
        """With `value` in place of NULL."""
        return self.apply("coalesce", value)

    def date_trunc(self, unit: str) -> Self:
        """The first day of its year, quarter, month or week."""
        return self._after(unit, "date_trunc")

    def _after(self, other: Operand, function: Function) -> Self:
        return type(self)(expression_of(other)).apply(function, self)


def expression_of(value: Operand) -> Expression:
    if isinstance(value, RowValue):
        return value._expression
    if isinstance(value, Test | Not | And | Or):
        return Truth(of=value)
    with validating("expression"):
        return fixed(None if value is None else plain(value))


def plain(value: object) -> Constant | date:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, datetime) or not isinstance(value, str | int | float | date):
        raise InvalidInput(
            "A column can be combined or compared only with a number, a text, a date without a "
            "time, or another column."
        )
    return value
