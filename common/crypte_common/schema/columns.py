"""The kinds of column that a schema can declare."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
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
from crypte_common.query.conditions import Compare, Test
from crypte_common.query.forms import Digits, Form, reaches
from crypte_common.query.listed import Steps
from crypte_common.query.matching import (
    COMPARATORS,
    constants_of,
    labels_where,
    require_numbers,
    values_where,
)
from crypte_common.query.numbers import Number
from crypte_common.query.predicates import FALSE, TRUE, Digit, Mask, Predicate, among

Value = str | int | bool
Edge = Decimal | date

BOOLEAN_WORDS = (("false", "no", "n", "f", "0"), ("true", "yes", "y", "t", "1"))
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
    def is_one_hot(self) -> bool:
        """Whether it has a plane for each value, and a histogram in the totals."""
        return False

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
    def is_one_hot(self) -> bool:
        return True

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

    def slots_where(self, test: Test, truth: bool) -> Mask:
        """Codes, which all hold a digit, compare as texts. Words such as Low and High do not."""
        is_order = isinstance(test, Compare) and test.op not in ("=", "<>")
        if is_order and isinstance(constants_of(test)[0], str) and self._holds_codes:
            return values_where(test, self.labels, truth)
        return super().slots_where(test, truth)

    @cached_property
    def _holds_codes(self) -> bool:
        texts = [each for each in self.values if isinstance(each, str) and each != self.other]
        return bool(texts) and (not self.is_one_hot or all(re.search(r"\d", x) for x in texts))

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


class CodesColumn(ValuesColumn):
    """A long list. A row holds its slot in binary, and the slots are in order, so that a prefix
    or a range of codes is a range of slots. It has no totals."""

    values: tuple[Text | WholeNumber, ...] = Field(
        min_length=limits.VALUES_PER_COLUMN + 1, max_length=limits.CODES
    )

    @cached_property
    def declared(self) -> tuple[Value, ...]:
        return tuple(sorted(super().declared, key=lambda value: (isinstance(value, str), value)))

    @property
    def is_one_hot(self) -> bool:
        return False

    @property
    def planes(self) -> int:
        return (self.size - 1).bit_length()

    def cells(self, name: str) -> Steps:
        """The last of them is beyond its slots, which have NULL among them."""
        return Steps(Number(Form.of(_digits_of(name, self.planes)), 0, self.size - 1))

    def planes_of(self, codes: NDArray[np.int64]) -> Mask:
        return _in_binary(codes, self.planes)

    def predicate(self, test: Test, truth: bool) -> Predicate:
        marked = np.append(self.slots_where(test, truth), False)
        return self.cells(test.column).where(marked, np.arange(self.size + 1) < self.size)

    def invalid_rows(self, name: str) -> Predicate:
        return reaches(_digits_of(name, self.planes), self.size)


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

    def days(self) -> tuple[list[date | None], tuple[int, ...]]:
        """For bins of dates: each day and then NULL, if it is allowed, and the slot of each."""
        edges = [each.toordinal() for each in self.edges if isinstance(each, date)]
        if edges[-1] - edges[0] > limits.DAYS:
            raise LimitExceeded(f"An expression takes bins of at most {limits.DAYS:,} days in all.")
        days = [*map(date.fromordinal, range(edges[0], edges[-1])), *[None] * self.nullable]
        sizes = [*np.diff(edges).tolist(), self.nullable]
        return days, tuple(np.repeat(range(len(sizes)), sizes).tolist())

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


class DigitsColumn(_Column):
    """A column with too many values for a slot each. A row holds its steps above the lowest.

    Its planes are that count in binary, lowest bit first, and then whether the value is known.
    """

    @property
    @abstractmethod
    def span(self) -> tuple[int, int]:
        """The bounds, in steps."""

    @property
    def digits(self) -> int:
        return (self.span[1] - self.span[0]).bit_length()

    @property
    def planes(self) -> int:
        return self.digits + self.nullable

    @property
    def known_bit(self) -> int:
        """What a code holds besides its steps, unless it is NULL."""
        return self.nullable << self.digits

    def number(self, name: str) -> Number:
        known = Digit(name, self.digits, True) if self.nullable else TRUE
        return Number(Form.of(_digits_of(name, self.digits), self.span[0]), *self.span, known=known)

    def planes_of(self, codes: NDArray[np.int64]) -> Mask:
        return _in_binary(codes, self.planes)

    def cuts(self, test: Test) -> set[int]:
        """The steps above the lower bound at which `test` may differ from the step before."""
        (low, high), number = self.span, self.number(test.column)
        around = (steps for each in constants_of(test) for steps in number.steps_around(each))
        return {steps - low for steps in around if low < steps <= high}

    def predicate(self, test: Test, truth: bool) -> Predicate:
        return self.number(test.column).predicate(test, truth)

    def invalid_rows(self, name: str) -> Predicate:
        """Binary planes alone would let it reach the next power of two."""
        return reaches(_digits_of(name, self.digits), self.span[1] - self.span[0] + 1)


def _digits_of(name: str, count: int) -> Digits:
    return tuple(Digit(name, plane, True) for plane in range(count))


def _in_binary(codes: NDArray[np.int64], planes: int) -> Mask:
    return np.asarray(codes.clip(min=0) >> np.arange(planes)[:, None] & 1, np.bool_)


class DateColumn(DigitsColumn):
    """Days. A date beyond its bounds is refused, and not clamped."""

    dates: tuple[date, date]

    @cached_property
    def span(self) -> tuple[int, int]:
        return self.dates[0].toordinal(), self.dates[1].toordinal()

    def number(self, name: str) -> Number:
        return replace(super().number(name), is_date=True)

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        if not 0 < self.span[1] - self.span[0] < limits.DAYS:
            raise ValueError(f"dates are [first, last], and span at most {limits.DAYS:,} days")
        return self


class WideColumn(DigitsColumn):
    """A number, which is clamped to its bounds."""

    bounds: tuple[ExactNumber, ExactNumber]
    step: Annotated[ExactNumber, Field(gt=0)] = Decimal(1)
    unit: Unit = None

    @cached_property
    def span(self) -> tuple[int, int]:
        low, high = (int(Fraction(bound) / Fraction(self.step)) for bound in self.bounds)
        return low, high

    def number(self, name: str) -> Number:
        return replace(super().number(name), step=Fraction(self.step))

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.bounds[0] >= self.bounds[1]:
            raise ValueError("bounds are [lowest, highest]")
        if any(Fraction(bound) % Fraction(self.step) for bound in self.bounds):
            raise ValueError("the bounds must be multiples of the step")
        if max(map(abs, self.span)) >= limits.STEPS:
            raise ValueError(f"a bound may be at most {limits.STEPS:,} steps from zero")
        return self


_KINDS = ("values", "range", "bounds", "bins", "dates", "boolean")
PERIOD = "period"


def _kind(column: object) -> str | None:
    keys = column if isinstance(column, dict) else getattr(column, "model_fields_set", ())
    kinds = [f"({kind})" for kind in (*_KINDS, "periods") if kind in keys]
    if kinds == ["(values)"]:
        values = column["values"] if isinstance(column, dict) else getattr(column, "values", ())
        if isinstance(values, list | tuple) and len(values) > limits.VALUES_PER_COLUMN:
            return "(codes)"
    return kinds[0] if len(kinds) == 1 else None


Column = Annotated[
    Annotated[ValuesColumn, Tag("(values)")]
    | Annotated[CodesColumn, Tag("(codes)")]
    | Annotated[DateColumn, Tag("(dates)")]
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
