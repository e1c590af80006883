"""The terms of a plan's outputs: keys, aggregates, and arithmetic on their noisy results."""

import math
from collections.abc import Container, Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Literal, Self, cast

from pydantic import Field, StrictFloat, StrictInt, model_validator

from crypte_common import limits
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.model import OMITTED_IF_EMPTY, Model, Name, validating
from crypte_common.query.conditions import (
    ALWAYS,
    And,
    ColumnValue,
    Compare,
    Computed,
    Condition,
    Expression,
    all_of,
    each_test,
)

Size = Annotated[StrictInt, Field(ge=0, le=limits.ROWS)]
PositiveSize = Annotated[StrictInt, Field(ge=1, le=limits.ROWS)]
Operator = Literal["+", "-", "*", "/"]
RisingFunction = Literal["sqrt", "ln", "exp", "floor", "ceil", "least", "greatest"]
Statistic = Literal["sum", "avg", "var_pop", "var_samp", "stddev_pop", "stddev_samp"]
PairStatistic = Literal[
    "corr", "covar_pop", "covar_samp", "regr_slope", "regr_intercept", "regr_r2",
    "regr_avgx", "regr_avgy", "regr_sxx", "regr_syy", "regr_sxy",
]  # fmt: skip
PAIR_SUMS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("corr", "regr_r2"), ("n", "x", "y", "xy", "xx", "yy")),
    **dict.fromkeys(("regr_slope", "regr_intercept"), ("n", "x", "y", "xy", "xx")),
    **dict.fromkeys(("covar_pop", "covar_samp", "regr_sxy"), ("n", "x", "y", "xy")),
    **{f"regr_avg{each}": ("n", each) for each in "xy"},
    **{f"regr_s{2 * each}": ("n", each, 2 * each) for each in "xy"},
}
"""What each statistic of two numbers needs: the count, and sums of them and of their products."""

_MOST_OPTIONS = 64


class ByValue(Model):
    """Groups rows by the value of an expression."""

    kind: Literal["value"] = "value"
    name: Name
    of: Expression


class _Term(Model):
    def __add__(self, other: Term | float) -> Arithmetic:
        return _combined(self, "+", other)

    def __radd__(self, other: float) -> Arithmetic:
        return _combined(other, "+", self)

    def __sub__(self, other: Term | float) -> Arithmetic:
        return _combined(self, "-", other)

    def __rsub__(self, other: float) -> Arithmetic:
        return _combined(other, "-", self)

    def __mul__(self, other: Term | float) -> Arithmetic:
        return _combined(self, "*", other)

    def __rmul__(self, other: float) -> Arithmetic:
        return _combined(other, "*", self)

    def __truediv__(self, other: Term | float) -> Arithmetic:
        return _combined(self, "/", other)

    def __rtruediv__(self, other: float) -> Arithmetic:
        return _combined(other, "/", self)

    def __neg__(self) -> Arithmetic:
        return _combined(0, "-", self)

    def __abs__(self) -> Absolute:
        return Absolute(term=cast("Term", self))

    def __round__(self, digits: int = 0) -> Rounded:
        with validating("rounding"):
            return Rounded(term=cast("Term", self), digits=digits)

    def total(self, *within: str) -> Total:
        """Its sum over all groups, or over the groups that agree in `within`."""
        with validating("total"):
            return Total(term=cast("Term", self), within=within)


class _Aggregate(_Term):
    only: Condition = ALWAYS

    def where(self, condition: Condition) -> Self:
        """The same over only the rows that meet `condition`, like SQL's FILTER."""
        return self.model_copy(update={"only": all_of(self.only, condition)})


class Count(_Aggregate):
    kind: Literal["count"] = "count"


class Share(_Aggregate):
    """The fraction of the rows for which `test` is true."""

    kind: Literal["share"] = "share"
    test: Condition
    weight: Computed = None


class _OfNumbers(_Aggregate):
    if TYPE_CHECKING:  # each declares them, in the order that its stored JSON has
        column: Name
        of: Computed = None

    @property
    def subject(self) -> Expression:
        return self.of or ColumnValue(name=self.column)


class Moment(_OfNumbers):
    """With a `weight`, a row counts as that many."""

    kind: Literal["moment"] = "moment"
    statistic: Statistic | PairStatistic
    column: Name
    of: Computed = None
    weight: Computed = None
    beside: Computed = None  # in a statistic of two numbers, it is x, and the other is y

    @model_validator(mode="after")
    def _check_numbers(self) -> Self:
        if self.weight and self.statistic not in ("avg", "var_pop", "stddev_pop"):
            raise ValueError("a weight goes with a mean, or with the spread of a population")
        if (self.beside is None) == (self.statistic in PAIR_SUMS):
            raise ValueError("a second number goes with a covariance, correlation or regression")
        return self


class Quantile(_OfNumbers):
    """With `histogram` it is read from one noisy histogram, in which a wide number has at most
    `bins` equal bins. Otherwise the planner chooses."""

    kind: Literal["quantile"] = "quantile"
    column: Name
    fraction: Annotated[float, Field(ge=0, le=1)] = 0.5
    interpolated: bool = True
    bins: Annotated[StrictInt, Field(ge=2, le=limits.VALUES_PER_COLUMN)] = 128
    histogram: Annotated[bool, OMITTED_IF_EMPTY] = False
    of: Computed = None
    weight: Computed = None  # then it is the least value that brings the weights to the fraction

    @model_validator(mode="after")
    def _check_weight(self) -> Self:
        if self.weight and self.interpolated:
            raise ValueError("a weighted quantile is one of the values, and is not interpolated")
        return self


class CountGroups(_Aggregate):
    """How many combinations of `of` have from `at_least` to `at_most` rows."""

    kind: Literal["count_groups"] = "count_groups"
    of: tuple[Name, ...] = Field(min_length=1, max_length=limits.GROUPINGS)
    at_least: PositiveSize = 1
    at_most: PositiveSize | None = None
    computed: Annotated[
        tuple[ByValue, ...], OMITTED_IF_EMPTY
    ] = ()  # those of `of` that are no columns

    @classmethod
    def having(cls, of: tuple[str, ...], bounds: Condition, count_names: Container[str]) -> Self:
        """From comparisons of the groups' count. As in SQL, a group has at least one row."""
        lows, highs = [1], []
        for test in bounds.terms if isinstance(bounds, And) else [bounds]:
            if (
                not isinstance(test, Compare)
                or test.column not in count_names
                or test.op == "<>"
                or isinstance(test.value, str | bool)
            ):
                raise InvalidInput("Groups can be counted only under bounds on their count.")
            below, above = math.floor(test.value), math.ceil(test.value)
            if test.op in (">", ">=", "="):
                lows.append(below + 1 if test.op == ">" else above)
            if test.op in ("<", "<=", "="):
                highs.append(above - 1 if test.op == "<" else below)
        if highs and min(highs) < max(lows):
            raise InvalidInput("No group can meet these bounds: a group has at least one row.")
        return cls(of=of, at_least=max(lows), at_most=min(highs, default=None))

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.at_most is not None and self.at_most < self.at_least:
            raise ValueError("no count lies between these bounds")
        return self


class Key(_Term):
    """The group's value in one of the plan's groupings."""

    kind: Literal["key"] = "key"
    name: Name


class RolledUp(_Term):
    """1 in the rows of a rollup that sum over the grouping, and 0 in the others."""

    kind: Literal["rolled_up"] = "rolled_up"
    name: Name


class Winner(_Term):
    """What a selection releases: a name, a value, a count, or whether a threshold was reached."""

    kind: Literal["winner"] = "winner"


class Number(_Term):
    kind: Literal["number"] = "number"
    value: Annotated[StrictInt, Field(gt=-(2**53), lt=2**53)] | StrictFloat


class Arithmetic(_Term):
    """Division is real division, and by zero gives NULL."""

    kind: Literal["arithmetic"] = "arithmetic"
    left: Term
    op: Operator
    right: Term


class Absolute(_Term):
    kind: Literal["absolute"] = "absolute"
    term: Term


class Rounded(_Term):
    kind: Literal["rounded"] = "rounded"
    term: Term
    digits: Annotated[StrictInt, Field(ge=-15, le=15)] = 0


class Rising(_Term):
    """A function that never falls, so that an interval's ends carry over."""

    kind: Literal["rising"] = "rising"
    function: RisingFunction
    term: Term
    bound: StrictInt | StrictFloat = 0  # what `least` and `greatest` compare it with


class OfKeys(_Term):
    """An expression whose columns are the plan's groupings."""

    kind: Literal["of_keys"] = "of_keys"
    of: Expression


class Option(Model):
    when: Condition
    then: Term | None


class Chosen(_Term):
    """SQL's CASE on results. Its conditions name the terms in `tested`."""

    kind: Literal["chosen"] = "chosen"
    tested: dict[Name, Term]
    options: tuple[Option, ...]  # if none holds, it is NULL

    @property
    def results(self) -> list[Term]:
        return [option.then for option in self.options if option.then]

    @model_validator(mode="after")
    def _check_tests(self) -> Self:
        tests = [test for option in self.options for test in each_test(option.when)]
        if not 0 < len(self.options) + len(tests) <= _MOST_OPTIONS:
            raise ValueError(f"a CASE on results has up to {_MOST_OPTIONS} branches and tests")
        if any(test.of or test.column not in self.tested for test in tests):
            raise ValueError("a CASE on results tests only what it names")
        return self


class Total(_Term):
    kind: Literal["total"] = "total"
    term: Term
    within: tuple[Name, ...] = ()

    @model_validator(mode="after")
    def _check_linear(self) -> Self:
        """Over many groups the bias of anything else would add up, and no interval would hold."""
        for part in each_term(self.term):
            if not _keeps_linear(part):
                raise ValueError("a total over groups takes counts and sums, added or scaled")
        return self


class Running(_Term):
    """The running total of a count along the one grouping that is not `within`, made monotone."""

    kind: Literal["running"] = "running"
    term: Count = Count()
    descending: bool = False
    nulls_first: bool | None = True  # None keeps NULL apart: its row counts only itself
    within: Annotated[tuple[Name, ...], OMITTED_IF_EMPTY] = ()

    def along(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if key not in self.within]


Aggregate = Count | Share | Moment | Quantile | CountGroups
AnyTerm = (
    Aggregate
    | OfKeys
    | Chosen
    | Key
    | RolledUp
    | Winner
    | Number
    | Arithmetic
    | Absolute
    | Rounded
    | Rising
    | Total
    | Running
)
Term = Annotated[AnyTerm, Field(discriminator="kind")]


def each_term(*terms: Term) -> Iterator[Term]:
    """The terms and all that they are made of. Shared parts can make those exponentially many."""
    for number, part in enumerate((part for term in terms for part in _parts(term, 1)), 1):
        if number > limits.TERMS:
            raise LimitExceeded(f"A query may hold at most {limits.TERMS:,} terms.")
        yield part


def _parts(term: Term, depth: int) -> Iterator[Term]:
    if depth > limits.NESTING:
        raise LimitExceeded(f"Expressions may nest at most {limits.NESTING} deep.")
    yield term
    if isinstance(term, Arithmetic):
        yield from _parts(term.left, depth + 1)
        yield from _parts(term.right, depth + 1)
    elif isinstance(term, Chosen):
        for each in (*term.tested.values(), *term.results):
            yield from _parts(each, depth + 1)
    elif isinstance(term, Absolute | Rounded | Rising | Total | Running):
        yield from _parts(term.term, depth + 1)


def is_noisy(term: Term) -> bool:
    return any(isinstance(part, Aggregate) for part in each_term(term))


def _keeps_linear(term: Term) -> bool:
    match term:
        case Arithmetic():
            return (
                term.op in "+-"
                or not is_noisy(term.right)
                or (term.op == "*" and not is_noisy(term.left))
            )
        case Moment():
            return term.statistic == "sum"
    return isinstance(term, Count | CountGroups | Key | Number)


def default_name(term: Term) -> str:
    """What an output is called if it is given no name."""
    match term:
        case Key():
            return term.name
        case Moment():
            return term.statistic
        case Count() | CountGroups() | Running():
            return "count"
        case Quantile(fraction=0.5):
            return "median"
    return term.kind if isinstance(term, Share | Quantile) else "value"


def _combined(left: object, op: Operator, right: object) -> Arithmetic:
    with validating("arithmetic"):
        sides = [
            side if isinstance(side, _Term) else {"kind": "number", "value": side}
            for side in (left, right)
        ]
        return Arithmetic.model_validate({"left": sides[0], "op": op, "right": sides[1]})
