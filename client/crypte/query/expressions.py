"""Conditions, aggregates and groupings, written as Python expressions."""

from collections.abc import Iterable, Mapping
from datetime import date
from itertools import pairwise
from typing import Any, NoReturn

from crypte.query.person_values import Extreme
from crypte.query.row_values import Operand, RowValue, expression_of, plain
from crypte_common.errors import InvalidInput
from crypte_common.model import validating
from crypte_common.query.conditions import (
    Branch,
    Choice,
    ColumnValue,
    Comparator,
    Compare,
    Condition,
    Constant,
    Expression,
    In,
    IsNull,
    Like,
    all_of,
)
from crypte_common.query.expressions import about, compared, name_for
from crypte_common.query.matching import is_number
from crypte_common.query.plan import Case, Cases
from crypte_common.query.terms import (
    ByValue,
    Count,
    CountGroups,
    Moment,
    Quantile,
    Share,
    Statistic,
)

type Weight = str | ColumnRef | None


class ColumnRef(RowValue):
    """A column, or arithmetic on columns. Compare it, and combine the results with &, | and ~."""

    def __eq__(self, value: Operand) -> Condition:  # type: ignore[override]
        return self._compare("=", value)

    def __ne__(self, value: Operand) -> Condition:  # type: ignore[override]
        return self._compare("<>", value)

    def __lt__(self, value: Operand) -> Condition:
        return self._compare("<", value)

    def __le__(self, value: Operand) -> Condition:
        return self._compare("<=", value)

    def __gt__(self, value: Operand) -> Condition:
        return self._compare(">", value)

    def __ge__(self, value: Operand) -> Condition:
        return self._compare(">=", value)

    def __and__(self, other: object) -> NoReturn:
        raise InvalidInput("Put each comparison in parentheses: (col('a') > 1) & (col('b') < 2).")

    __rand__ = __or__ = __ror__ = __and__

    def between(self, low: Operand, high: Operand) -> Condition:
        """True from `low` to `high`, both included."""
        return all_of(self >= low, self <= high)

    def is_in(self, values: Iterable[Constant | date]) -> Condition:
        """True where it equals one of `values`."""
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InvalidInput("is_in takes a list of values, not one value.")
        with validating("condition"):
            return In(**about(self._expression), values=tuple(map(_constant, values)))

    def is_null(self) -> Condition:
        """True where the value is missing."""
        with validating("condition"):
            return IsNull(**about(self._expression))

    def is_not_null(self) -> Condition:
        """True where there is a value."""
        return ~self.is_null()

    def like(self, pattern: str) -> Condition:
        """SQL's LIKE: `%` stands for any text, and `_` for one character."""
        with validating("condition"):
            return Like(**about(self._expression), pattern=pattern)

    def count(self) -> Count:
        """The rows in which it is not NULL."""
        return Count(only=self.is_not_null())

    def count_distinct(self) -> CountGroups:
        """How many different values occur, NULL aside. Of a person's id, how many people."""
        by = self.named(name_for(self._expression))
        computed = () if isinstance(self._expression, ColumnValue) else (by,)
        return CountGroups(only=self.is_not_null(), of=(by.name,), computed=computed)

    def sum(self) -> Moment:
        """The sum, NULL aside."""
        return self._moment("sum")

    def min(self) -> Extreme:
        """For `per_person`: a person's least value, NULL aside."""
        return Extreme(statistic="least", **about(self._expression))

    def max(self) -> Extreme:
        """For `per_person`: a person's greatest value, NULL aside."""
        return Extreme(statistic="greatest", **about(self._expression))

    def mean(self, *, weight: Weight = None) -> Moment:
        """The mean, NULL aside. With a `weight`, each row counts as that many."""
        return self._moment("avg", weight)

    def var(self, *, sample: bool = True, weight: Weight = None) -> Moment:
        """The sample variance, or the population's with `sample=False` or a `weight`."""
        return self._moment("var_samp" if sample and weight is None else "var_pop", weight)

    def std(self, *, sample: bool = True, weight: Weight = None) -> Moment:
        """The square root of `var`."""
        return self._moment("stddev_samp" if sample and weight is None else "stddev_pop", weight)

    def median(self, *, bins: int | None = None, weight: Weight = None) -> Quantile:
        """The `quantile` at 0.5."""
        return self.quantile(0.5, bins=bins, weight=weight)

    def quantile(
        self,
        fraction: float,
        *,
        interpolated: bool = True,
        bins: int | None = None,
        weight: Weight = None,
    ) -> Quantile:
        """The value at `fraction`. With `bins`, it is read from one histogram of at most so many
        equal bins: coarser, but quicker, and all such quantiles of a column share its epsilon.
        With a `weight` it is never interpolated."""
        how: dict[str, Any] = {} if bins is None else {"bins": bins, "histogram": True}
        with validating("quantile"):
            return Quantile(
                **about(self._expression),
                fraction=fraction,
                interpolated=interpolated and weight is None,
                weight=_weight(weight),
                **how,
            )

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
        return cases(name or name_for(self._expression), found)

    def named(self, name: str) -> ByValue:
        """A grouping by its value, under `name`."""
        with validating("grouping"):
            return ByValue(name=name, of=self._expression)

    def _moment(self, statistic: Statistic, weight: Weight = None) -> Moment:
        with validating("aggregate"):
            return Moment(statistic=statistic, weight=_weight(weight), **about(self._expression))

    def _compare(self, op: Comparator, value: Operand) -> Condition:
        with validating("condition"):
            if isinstance(value, RowValue):
                return compared(self._expression, op, expression_of(value))
            return Compare(**about(self._expression), op=op, value=_constant(value))


def col(name: str) -> ColumnRef:
    """A column by its name, from which to build a condition, an aggregate or bands."""
    with validating("column"):
        return ColumnRef(ColumnValue(name=name))


def when(condition: Condition, then: Operand, otherwise: Operand = None) -> ColumnRef:
    """For each row, `then` if `condition` is true, and else `otherwise`."""
    with validating("expression"):
        branch = Branch(when=all_of(condition), then=expression_of(then))
        return ColumnRef(Choice(branches=(branch,), otherwise=expression_of(otherwise)))


def count() -> Count:
    """The rows of each group. Like every aggregate, it takes `.where(condition)` and arithmetic."""
    return Count()


def share(condition: Condition, *, weight: Weight = None) -> Share:
    """The fraction of each group's rows, or of their `weight`, for which `condition` is true."""
    return Share(test=all_of(condition), weight=_weight(weight))


def cases(name: str, labelled: Mapping[Any, Condition], otherwise: Constant | None = None) -> Cases:
    """A grouping by the first condition that is true of a row, like SQL's CASE."""
    if not isinstance(labelled, Mapping):
        raise InvalidInput("cases takes a dict of labels and conditions.")
    with validating("grouping"):
        found = tuple(Case(when=all_of(when), then=label) for label, when in labelled.items())
        return Cases(name=name, cases=found, otherwise=otherwise)


def _constant(value: object) -> Constant:
    if value is None:
        raise InvalidInput("Nothing equals NULL. Use is_null() or is_not_null().")
    return found.isoformat() if isinstance(found := plain(value), date) else found


def _weight(given: Weight) -> Expression | None:
    return None if given is None else expression_of(col(given) if isinstance(given, str) else given)
