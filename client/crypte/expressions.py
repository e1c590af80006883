"""`col("age") >= 30`: conditions written as Python expressions."""

from collections.abc import Iterable
from typing import NoReturn

import numpy as np

from crypte_common.conditions import Comparator, Compare, Condition, Constant, In, IsNull, all_of
from crypte_common.errors import InvalidInput
from crypte_common.model import validating


class ColumnRef:
    """Compare it with a constant, and combine the results with &, | and ~."""

    __array_ufunc__ = None  # so that `numpy_number < col(...)` comes here

    def __init__(self, name: str) -> None:
        self._name = name

    def __eq__(self, value: Constant) -> Condition:  # type: ignore[override]
        return self._compare("=", value)

    def __ne__(self, value: Constant) -> Condition:  # type: ignore[override]
        return self._compare("<>", value)

    def __lt__(self, value: Constant) -> Condition:
        return self._compare("<", value)

    def __le__(self, value: Constant) -> Condition:
        return self._compare("<=", value)

    def __gt__(self, value: Constant) -> Condition:
        return self._compare(">", value)

    def __ge__(self, value: Constant) -> Condition:
        return self._compare(">=", value)

    def __and__(self, other: object) -> NoReturn:
        raise InvalidInput("Put each comparison in parentheses: (col('a') > 1) & (col('b') < 2).")

    __rand__ = __or__ = __ror__ = __and__

    def between(self, low: Constant, high: Constant) -> Condition:
        """Both ends included."""
        return all_of(self >= low, self <= high)

    def is_in(self, values: Iterable[Constant]) -> Condition:
        if isinstance(values, str):
            raise InvalidInput("is_in takes a list of values, not one text.")
        with validating("condition"):
            return In(column=self._name, values=tuple(map(_constant, values)))

    def is_null(self) -> Condition:
        with validating("condition"):
            return IsNull(column=self._name)

    def is_not_null(self) -> Condition:
        return ~self.is_null()

    def _compare(self, op: Comparator, value: Constant) -> Condition:
        with validating("condition"):
            return Compare(column=self._name, op=op, value=_constant(value))


def col(name: str) -> ColumnRef:
    return ColumnRef(name)


def _constant(value: object) -> Constant:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None:
        raise InvalidInput("Nothing equals NULL. Use is_null() or is_not_null().")
    if not isinstance(value, str | int | float):
        raise InvalidInput("A column can be compared only with a number or a text.")
    return value
