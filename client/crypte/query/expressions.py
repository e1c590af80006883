"""Conditions, aggregates and groupings, written as Python expressions."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from crypte_common.errors import InvalidInput
from crypte_common.model import validating
from crypte_common.query.conditions import (
    Comparator,
    Compare,
    Condition,
    Constant,
    In,
    IsNull,
    Like,
    all_of,
)
from crypte_common.query.matching import is_number
from crypte_common.query.plan import Case, Cases
from crypte_common.query.terms import Count, CountGroups, Moment, Quantile, Share, Statistic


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
        """True from `low` to `high`, both included."""
        return all_of(self >= low, self <= high)

    def is_in(self, values: Iterable[Constant]) -> Condition:
        """True where it equals one of `values`."""
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InvalidInput("is_in takes a list of values, not one value.")
        with validating("condition"):
            return In(column=self._name, values=tuple(map(_constant, values)))

    def is_null(self) -> Condition:
        """True where the value is missing."""
        with validating("condition"):
            return IsNull(column=self._name)

    def is_not_null(self) -> Condition:
        """True where there is a value."""
        return ~self.is_null()

    def like(self, pattern: str) -> Condition:
        """SQL's LIKE: `%` stands for any text, and `_` for one character."""
        with validating("condition"):
            return Like(column=self._name, pattern=pattern)

    def count(self) -> Count:
        """The rows in which it is not NULL."""
        return Count(only=self.is_not_null())

    def count_distinct(self) -> CountGroups:
        """How many different values occur, NULL aside."""
        return CountGroups(only=self.is_not_null(), of=(self._name,))

    def sum(self) -> Moment:
        """The sum, NULL aside."""
        return self._moment("sum")

    def mean(self) -> Moment:
        """The mean, NULL aside."""
        return self._moment("avg")

    def var(self, *, sample: bool = True) -> Moment:
        """The sample variance, or the population's with `sample=False`."""
        return self._moment("var_samp" if sample else "var_pop")

    def std(self, *, sample: bool = True) -> Moment:
        """The square root of `var`."""
        return self._moment("stddev_samp" if sample else "stddev_pop")

    def median(self, *, bins: int | None = None) -> Quantile:
        """The `quantile` at 0.5."""
        return self.quantile(0.5, bins=bins)

    def quantile(
        self, fraction: float, *, interpolated: bool = True, bins: int | None = None
    ) -> Quantile:
        """The value at `fraction`. With `bins`, it is read from one histogram of at most so many
        equal bins: coarser, but quicker, and all such quantiles of a column share its epsilon."""
        how: dict[str, Any] = {} if bins is None else {"bins": bins, "histogram": True}
        with validating("quantile"):
            return Quantile(column=self._name, fraction=fraction, interpolated=interpolated, **how)

    def bands(self, *cuts: float, name: str | None = None) -> Cases:
        """A grouping that starts a new band at each cut: `<30`, `[30, 50)`, `>=50`."""
        if (
            not cuts
            or not all(is_number(_constant(cut)) for cut in cuts)
            or list(cuts) != sorted(set(cuts))
        ):
            raise InvalidInput("Give one or more cuts, rising, each as an argument of its own.")
        found = {f"<{cuts[0]}": self < cuts[0]}
        found |= {f"[{low}, {high})": self < high for low, high in pairwise(cuts)}
        found[f">={cuts[-1]}"] = self.is_not_null()
        return cases(name or self._name, found)

    def _moment(self, statistic: Statistic) -> Moment:
        with validating("aggregate"):
            return Moment(statistic=statistic, column=self._name)

    def _compare(self, op: Comparator, value: Constant) -> Condition:
        with validating("condition"):
            return Compare(column=self._name, op=op, value=_constant(value))


def col(name: str) -> ColumnRef:
    """A column by its name, from which to build a condition, an aggregate or bands."""
    return ColumnRef(name)


def count() -> Count:
    """The rows of each group. Like every aggregate, it takes `.where(condition)` and arithmetic."""
    return Count()


def share(condition: Condition) -> Share:
    """The fraction of each group's rows for which `condition` is true."""
    return Share(test=all_of(condition))


def cases(name: str, labelled: Mapping[Any, Condition], otherwise: Constant | None = None) -> Cases:
    """A grouping by the first condition that is true of a row, like SQL's CASE."""
    if not isinstance(labelled, Mapping):
        raise InvalidInput("cases takes a dict of labels and conditions.")
    with validating("grouping"):
        found = tuple(Case(when=all_of(when), then=label) for label, when in labelled.items())
        return Cases(name=name, cases=found, otherwise=otherwise)


def _constant(value: object) -> Constant:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None:
        raise InvalidInput("Nothing equals NULL. Use is_null() or is_not_null().")
    if not isinstance(value, str | int | float):
        raise InvalidInput("A column can be compared only with a number or a text.")
    return value
