"""The kinds of column that a schema can declare."""

import math
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import groupby, pairwise
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    PlainSerializer,
    StrictInt,
    StrictStr,
    Tag,
    model_validator,
)

from crypte_common import limits
from crypte_common.accounting.budget import plain
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.model import Model, PeriodName
from crypte_common.query.conditions import Compare, Constant, In, IsNull, Test
from crypte_common.query.matching import (
    COMPARATORS,
    constants_of,
    labels_where,
    require_numbers,
    values_where,
)
from crypte_common.query.predicates import FALSE, TRUE, Digit, Mask, Predicate, among, join

Value = str | int | bool
Edge = Decimal | date

BOOLEAN_WORDS = (("false", "no", "n", "f", "0"), ("true", "yes", "y", "t", "1"))
_WIDE_VALUES = 16
_LARGEST = 2**53  # JavaScript's JSON parser would round a larger integer
Text = Annotated[StrictStr, Field(max_length=10_000)]
WholeNumber = Annotated[StrictInt, Field(gt=-_LARGEST, lt=_LARGEST)]
ExactNumber = Annotated[
    Decimal,
    Field(gt=-_LARGEST, lt=_LARGEST, decimal_places=9),
    PlainSerializer(plain, when_used="json"),
]


# Word processors curl quotes and lengthen dashes. Copied text brings invisible marks along.
_TYPOGRAPHY = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212",
    "''\"\"----",
    "\u00ad\u200b\u200e\u200f\u2060\ufeff",
)


def tidy(text: str) -> str:
    """With single spaces and plain typography."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    return " ".join(text.split())


def fold(text: str) -> str:
    """The form in which names and values are matched: case, spacing and typography do not count."""
    return tidy(text).casefold()


def require_distinct(what: str, texts: Iterable[str]) -> None:
    for text, times in Counter(map(fold, texts)).items():
        if times > 1:
            raise ValueError(f"{what} {text!r} appears twice (letter case and spacing aside)")


Spelling = Annotated[Text, BeforeValidator(lambda x: str(x) if type(x) is int else x)]
# A schema that does not use such a key has the JSON that it had before the key existed.
OMITTED_IF_NONE = Field(exclude_if=lambda value: value is None)
Unit = Annotated[Literal["%"] | None, OMITTED_IF_NONE]


class _Column(Model, ABC):
    missing: tuple[Spelling, ...] | None = None  # adds NULL, for these and for the empty cell
    headers: tuple[Text, ...] = ()  # other names that owners' files have for it
    description: Text = ""

    @property
    def nullable(self) -> bool:
        return self.missing is not None

    @property
    @abstractmethod
    def planes(self) -> int:
        """The bits that it takes in a row."""

    @abstractmethod
    def planes_of(self, codes: NDArray[np.int64]) -> Mask:
        """Each plane's bit of each row. A negative code is a blank row, which sets none."""

    @abstractmethod
    def predicate(self, test: Test, truth: bool) -> Predicate:
        """For the rows on which `test` comes out as `truth`."""

    @abstractmethod
    def invalid_rows(self, name: str) -> Predicate:
        """What the upload check must rule out, beyond its one-hot test."""


class SlottedColumn(_Column):
    """A column with a slot for each value, of which a row sets exactly one."""

    @property
    @abstractmethod
    def declared(self) -> tuple[Value, ...]: ...

    @cached_property
    def labels(self) -> tuple[Value | None, ...]:
        """What each slot stands for. NULL comes last."""
        return (*self.declared, None) if self.nullable else self.declared

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def planes(self) -> int:
        return self.size

    def planes_of(self, codes: NDArray[np.int64]) -> Mask:
        return np.equal(codes.astype(np.int16), np.arange(self.size, dtype=np.int16)[:, None])

    def predicate(self, test: Test, truth: bool) -> Predicate:
        return among(test.column, self.slots_where(test, truth))

    def invalid_rows(self, name: str) -> Predicate:
        return FALSE

    def slots_where(self, test: Test, truth: bool) -> Mask:
        return labels_where(test, self.labels, truth)


class ValuesColumn(SlottedColumn):
    values: tuple[Text | WholeNumber, ...] = Field(
        min_length=1, max_length=limits.VALUES_PER_COLUMN
    )
    aliases: dict[str, tuple[Text | WholeNumber, ...]] = {}
    other: Text | WholeNumber | None = None  # takes every value that is not declared

    @property
    def declared(self) -> tuple[Value, ...]:
        extra = () if self.other is None or self.other in self.values else (self.other,)
        return (*self.values, *extra)

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if len({type(value) for value in self.declared}) > 1:
            raise ValueError("values must be all text or all whole numbers")
        if any(not fold(str(value)) for value in self.declared):
            raise ValueError("an empty value is NULL: declare it with `missing = []`")
        if unknown := self.aliases.keys() - set(map(str, self.declared)):
            raise ValueError(f"there are aliases for {min(unknown)!r}, which is not a value")
        aliases = (alias for each in self.aliases.values() for alias in each)
        nulls = {fold(spelling) for spelling in self.missing or ()} | {""}
        require_distinct("the value", map(str, (*self.declared, *aliases, *nulls)))
        return self


class BooleanColumn(SlottedColumn):
    boolean: Literal[True]
    aliases: dict[Literal["true", "false"], tuple[Text | WholeNumber, ...]] = {}

    @property
    def declared(self) -> tuple[Value, ...]:
        return False, True

    @model_validator(mode="after")
    def _check_aliases(self) -> Self:
        aliases = (str(alias) for each in self.aliases.values() for alias in each)
        nulls = {fold(spelling) for spelling in self.missing or ()} | {""}
        require_distinct("the value", ("true", "false", *aliases, *nulls))
        return self


class RangeColumn(SlottedColumn):
    range: tuple[WholeNumber, WholeNumber]
    unit: Unit = None

    @property
    def declared(self) -> tuple[Value, ...]:
        return tuple(range(self.range[0], self.range[1] + 1))

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        low, high = self.range
        if low > high:
            raise ValueError("a range is [lowest, highest]")
        if high - low >= limits.VALUES_PER_COLUMN:
            raise ValueError(
                f"a range may hold at most {limits.VALUES_PER_COLUMN} numbers; "
                "use `bounds` or `bins` for a wider one"
            )
        return self


def _edge_text(edge: object) -> str:
    try:
        return date.fromisoformat(str(edge)).isoformat() if _is_date(str(edge)) else _number(edge)
    except ValueError, ArithmeticError:
        raise ValueError("an edge is a number, inf, -inf or a date such as 2024-01-31") from None


def _is_date(text: str) -> bool:
    return text.count("-") == 2 and text[:4].isdecimal()


def _number(edge: object) -> str:
    if (number := Decimal(str(edge))).is_infinite():
        return "inf" if number > 0 else "-inf"
    if not (abs(number) < _LARGEST and number == round(number, 9)):
        raise ValueError
    return plain(number)


class BinnedColumn(SlottedColumn):
    """Numbers or dates, of which only the bin is kept. A bin includes its lower edge only."""

    bins: tuple[Annotated[str, BeforeValidator(_edge_text)], ...] = Field(
        min_length=2, max_length=limits.VALUES_PER_COLUMN + 1
    )
    names: tuple[Text, ...] | None = None
    unit: Unit = None

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        return tuple(date.fromisoformat(e) if _is_date(e) else Decimal(e) for e in self.bins)

    @property
    def holds_dates(self) -> bool:
        return _is_date(self.bins[0])

    @property
    def declared(self) -> tuple[Value, ...]:
        return self.names or tuple(f"[{low}, {high})" for low, high in pairwise(self.bins))

    def slots_where(self, test: Test, truth: bool) -> Mask:
        if not isinstance(test, Compare) or test.op in ("=", "<>"):
            return super().slots_where(test, truth)
        return np.array([each == truth for each in self._holds(test)] + [False] * self.nullable)

    def _holds(self, test: Compare) -> list[bool]:
        """A comparison is answered only if it does not cut through a bin."""
        cut: Edge
        at_lower_edge = test.op in (">=", "<")
        if self.holds_dates:
            try:
                cut = date.fromisoformat(str(test.value)) + timedelta(days=not at_lower_edge)
            except ValueError, OverflowError:
                raise InvalidInput(f"{test.column!r} holds dates, such as '2024-01-31'.") from None
            at_lower_edge = True
        else:
            require_numbers(test)
            cut = Decimal(str(test.value))
        above = [COMPARATORS[">=" if at_lower_edge else ">"](low, cut) for low in self.edges[:-1]]
        below = [COMPARATORS["<="](high, cut) for high in self.edges[1:]]
        for label, is_above, is_below in zip(self.labels, above, below, strict=False):
            if not (is_above or is_below):
                raise InvalidInput(
                    f"{test.column} {test.op} {test.value!r} cuts through the bin {label!r}. "
                    "Use >= or < with the edge of a bin."
                )
        return above if test.op in (">", ">=") else below

    @model_validator(mode="after")
    def _check_bins(self) -> Self:
        if len(set(map(type, self.edges))) > 1:
            raise ValueError("the edges must be all numbers or all dates")
        if self.unit and self.holds_dates:
            raise ValueError("dates have no unit")
        if sorted(set(self.edges)) != list(self.edges):
            raise ValueError("the edges must rise")
        if self.names is not None and len(self.names) != len(self.bins) - 1:
            raise ValueError(f"{len(self.bins)} edges need {len(self.bins) - 1} names")
        require_distinct("the name", self.names or ())
        return self


class PeriodColumn(SlottedColumn):
    """The public period of a row's upload. Queries see it, but no owner's file or row holds it."""

    periods: tuple[PeriodName, ...] = Field(min_length=1)  # in order
    empty: tuple[PeriodName, ...] = ()  # those without rows
    dropped: tuple[PeriodName, ...] = ()  # some of those

    @property
    def declared(self) -> tuple[Value, ...]:
        return self.periods

    @property
    def planes(self) -> int:
        return 0

    @cached_property
    def has_rows(self) -> Mask:
        empty = set(self.empty)
        return np.array([period not in empty for period in self.periods])

    def slots_where(self, test: Test, truth: bool) -> Mask:
        if not all(isinstance(constant, str) for constant in constants_of(test)):
            raise InvalidInput(f"A period is a text, so put it in quotes: {self.periods[-1]!r}.")
        if isinstance(test, Compare) and test.op not in ("=", "<>"):
            return values_where(test, self.periods, truth)
        return super().slots_where(test, truth)


class WideColumn(_Column):
    """A number with too many values for a slot each. A row holds its steps above the lower bound.

    Its planes are that count in binary, lowest bit first, and then whether the number is known.
    """

    bounds: tuple[ExactNumber, ExactNumber]
    step: Annotated[ExactNumber, Field(gt=0)] = Decimal(1)
    unit: Unit = None

    @cached_property
    def span(self) -> tuple[int, int]:
        """The bounds, in steps."""
        low, high = (int(Fraction(bound) / Fraction(self.step)) for bound in self.bounds)
        return low, high

    @property
    def digits(self) -> int:
        return (self.span[1] - self.span[0]).bit_length()

    @property
    def planes(self) -> int:
        return self.digits + self.nullable

    def binned(self, most: int) -> tuple[int, int]:
        """The steps in a bin, a power of two, and the number of bins, which is at most `most`."""
        unit = 1 << max(0, self.digits - (most.bit_length() - 1))
        return unit, (self.span[1] - self.span[0]) // unit + 1

    def planes_of(self, codes: NDArray[np.int64]) -> Mask:
        return np.asarray(codes.clip(min=0) >> np.arange(self.planes)[:, None] & 1, np.bool_)

    def steps_around(self, constant: Constant) -> tuple[int, int]:
        """The first step that is at least `constant`, and the first that is above it."""
        steps = Fraction(str(constant)) / Fraction(self.step)
        return math.ceil(steps), math.floor(steps) + 1

    def cuts(self, test: Test) -> set[int]:
        """The steps above the lower bound at which `test` may differ from the step before."""
        low, high = self.span
        around = (steps for each in constants_of(test) for steps in self.steps_around(each))
        return {steps - low for steps in around if low < steps <= high}

    def predicate(self, test: Test, truth: bool) -> Predicate:
        known = Digit(test.column, self.digits, True) if self.nullable else TRUE
        if isinstance(test, IsNull):
            unknown = Digit(test.column, self.digits, False) if self.nullable else FALSE
            return unknown if truth else known
        require_numbers(test)

        def reaches(steps: int, wanted: bool) -> Predicate:
            threshold = steps - self.span[0]
            if not 0 < threshold <= self.span[1] - self.span[0]:
                return TRUE if (threshold <= 0) == wanted else FALSE
            return self._reaches(test.column, threshold, wanted)

        def compared(op: str, constant: Constant, wanted: bool) -> Predicate:
            at_least, above = self.steps_around(constant)
            if op in ("=", "<>"):
                equal = wanted == (op == "=")
                return join(equal, [reaches(at_least, equal), reaches(above, not equal)])
            return reaches(at_least if op in (">=", "<") else above, wanted == (op in (">", ">=")))

        if isinstance(test, In):
            if len(test.values) > _WIDE_VALUES:
                raise LimitExceeded(f"IN on a wide number takes at most {_WIDE_VALUES} values.")
            holds = join(not truth, [compared("=", value, truth) for value in test.values])
        else:
            assert isinstance(test, Compare)  # a pattern is not a number
            holds = compared(test.op, test.value, truth)
        return join(True, [known, holds])

    def invalid_rows(self, name: str) -> Predicate:
        """Binary planes alone would let it reach the next power of two."""
        return self._reaches(name, self.span[1] - self.span[0] + 1, True)

    def _reaches(self, name: str, threshold: int, wanted: bool) -> Predicate:
        """Whether the binary digits amount to at least `threshold`, by one gate for each."""
        so_far: Predicate = TRUE if wanted else FALSE
        runs = groupby(range(self.digits), lambda plane: bool(threshold >> plane & 1) == wanted)
        for conjunctive, planes in runs:
            digits = [Digit(name, plane, wanted) for plane in planes]
            so_far = join(conjunctive, [*reversed(digits), so_far])
        return (FALSE if wanted else TRUE) if threshold >> self.digits else so_far

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.bounds[0] >= self.bounds[1]:
            raise ValueError("bounds are [lowest, highest]")
        if any(Fraction(bound) % Fraction(self.step) for bound in self.bounds):
            raise ValueError("the bounds must be multiples of the step")
        if max(map(abs, self.span)) >= limits.STEPS:
            raise ValueError(f"a bound may be at most {limits.STEPS:,} steps from zero")
        return self


_KINDS = ("values", "range", "bounds", "bins", "boolean")
PERIOD = "period"


def _kind(column: object) -> str | None:
    keys = column if isinstance(column, dict) else getattr(column, "model_fields_set", ())
    kinds = [f"({kind})" for kind in (*_KINDS, "periods") if kind in keys]
    return kinds[0] if len(kinds) == 1 else None


Column = Annotated[
    Annotated[ValuesColumn, Tag("(values)")]
    | Annotated[RangeColumn, Tag("(range)")]
    | Annotated[WideColumn, Tag("(bounds)")]
    | Annotated[BinnedColumn, Tag("(bins)")]
    | Annotated[BooleanColumn, Tag("(boolean)")]
    | Annotated[PeriodColumn, Tag("(periods)")],
    Discriminator(
        _kind,
        custom_error_type="column_kind",
        custom_error_message=f"a column needs exactly one of {', '.join(_KINDS)}",
    ),
]
