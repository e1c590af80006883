"""From an analyst's condition to a predicate, under SQL's rules for NULL.

Negations are pushed down to the tests, and a test on NULL is neither true nor false. A constant
that is surely a slip is refused, since it would otherwise buy an answer near zero.
"""

import fnmatch
import math
import operator
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.query.conditions import (
    And,
    Compare,
    Condition,
    Constant,
    In,
    IsNull,
    Like,
    Not,
    Or,
    Test,
)
from crypte_common.query.predicates import FALSE, TRUE, Digit, Mask, Predicate, among, join
from crypte_common.schema import Schema
from crypte_common.schema.columns import BinnedColumn, Edge, SlottedColumn, Value, WideColumn

_VALUES_SHOWN = 50
_WIDE_VALUES = 16
_LIKE_TO_SHELL = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})
COMPARATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def resolve(condition: Condition, schema: Schema) -> Predicate:
    """The predicate that holds for the rows on which `condition` is true."""

    def leaf(test: Test, truth: bool) -> Predicate:
        if isinstance(column := schema.column(test.column), WideColumn):
            return _on_wide_number(test, column, truth)
        return among(test.column, slots_where(test, column, truth))

    return resolve_with(condition, leaf)


def resolve_with(
    condition: Condition, leaf: Callable[[Test, bool], Predicate], truth: bool = True
) -> Predicate:
    """The predicate for `condition` being `truth`, given that of each test."""
    match condition:
        case Not():
            return resolve_with(condition.term, leaf, not truth)
        case And() | Or():
            terms = [resolve_with(term, leaf, truth) for term in condition.terms]
            return join(isinstance(condition, And) == truth, terms)
        case _:
            return leaf(condition, truth)


def slots_where(test: Test, column: SlottedColumn, truth: bool) -> Mask:
    if (
        isinstance(test, Compare)
        and test.op not in ("=", "<>")
        and isinstance(column, BinnedColumn)
    ):
        holds = _bins_where(test, column)
        return np.array([each == truth for each in holds] + [False] * column.nullable)
    return labels_where(test, column.labels, truth)


def labels_where(test: Test, labels: Sequence[Value | float | None], truth: bool) -> Mask:
    """For a test on values that are all known in advance."""
    declared = [label for label in labels if label is not None]
    if isinstance(test, Like):
        if not any(_matches(label, test.pattern) for label in declared):
            raise InvalidInput(f"No value of {test.column!r} is like {test.pattern!r}.")
    elif isinstance(test, Compare) and test.op not in ("=", "<>"):
        if not all(map(is_number, declared)):
            raise InvalidInput(
                f"The values of {test.column!r} have no order, so {test.op} does not apply. "
                "List the ones you mean with IN."
            )
        require_numbers(test)
    else:
        _require_declared(test, declared)
    return values_where(test, labels, truth)


def values_where(test: Test, values: Sequence[Value | float | None], truth: bool) -> Mask:
    if isinstance(test, IsNull):
        return np.array([(value is None) == truth for value in values], np.bool_)
    if isinstance(test, Like):
        return np.array([v is not None and _matches(v, test.pattern) == truth for v in values])
    if isinstance(test, In):
        listed = set(test.values)
        return np.array([v is not None and (v in listed) == truth for v in values], np.bool_)
    compare = COMPARATORS[test.op]
    return np.array([v is not None and compare(v, test.value) == truth for v in values], np.bool_)


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def require_numbers(test: Test) -> None:
    for constant in _constants(test):
        if not is_number(constant):
            raise InvalidInput(f"{test.column!r} holds numbers, but {constant!r} is not one.")


def _constants(test: Test) -> tuple[Constant, ...]:
    if isinstance(test, IsNull):
        return ()
    if isinstance(test, Like):
        return (test.pattern,)
    return test.values if isinstance(test, In) else (test.value,)


def _matches(value: Value | float, pattern: str) -> bool:
    # fnmatch's patterns, unlike a regular expression's .*, cannot take exponential time.
    shell = pattern.lower().translate(_LIKE_TO_SHELL)
    return isinstance(value, str) and fnmatch.fnmatchcase(value.lower(), shell)


def _require_declared(test: Test, declared: Sequence[Value | float]) -> None:
    allowed = set(declared)
    for constant in _constants(test):
        if constant not in allowed or is_number(constant) != is_number(declared[0]):
            shown = list(map(repr, declared))
            if len(shown) > _VALUES_SHOWN:
                shown[_VALUES_SHOWN // 5 : -1] = ["..."]
            raise InvalidInput(
                f"{constant!r} is not a value of {test.column!r}. "
                f"Its values are {', '.join(shown)}."
            )


def _bins_where(test: Compare, column: BinnedColumn) -> list[bool]:
    """A comparison is answered only if it does not cut through a bin."""
    cut: Edge
    at_lower_edge = test.op in (">=", "<")
    if column.holds_dates:
        try:
            cut = date.fromisoformat(str(test.value)) + timedelta(days=not at_lower_edge)
        except (ValueError, OverflowError):
            raise InvalidInput(f"{test.column!r} holds dates, such as '2024-01-31'.") from None
        at_lower_edge = True
    else:
        require_numbers(test)
        cut = Decimal(str(test.value))
    above = [COMPARATORS[">=" if at_lower_edge else ">"](low, cut) for low in column.edges[:-1]]
    below = [COMPARATORS["<="](high, cut) for high in column.edges[1:]]
    for label, is_above, is_below in zip(column.declared, above, below, strict=True):
        if not (is_above or is_below):
            raise InvalidInput(
                f"{test.column} {test.op} {test.value!r} cuts through the bin {label!r}. "
                "Use >= or < with the edge of a bin."
            )
    return above if test.op in (">", ">=") else below


def digits_reach(name: str, column: WideColumn, threshold: int, wanted: bool = True) -> Predicate:
    """Whether the binary digits amount to at least `threshold`, by one gate for each."""
    so_far: Predicate = TRUE if wanted else FALSE
    for plane in range(column.digits):
        so_far = join(bool(threshold >> plane & 1) == wanted, [Digit(name, plane, wanted), so_far])
    return (FALSE if wanted else TRUE) if threshold >> column.digits else so_far


def _on_wide_number(test: Test, column: WideColumn, truth: bool) -> Predicate:
    known = Digit(test.column, column.digits, True) if column.nullable else TRUE
    if isinstance(test, IsNull):
        unknown = Digit(test.column, column.digits, False) if column.nullable else FALSE
        return unknown if truth else known
    require_numbers(test)

    def reaches(steps: int, wanted: bool) -> Predicate:
        threshold = steps - column.span[0]
        if not 0 < threshold <= column.span[1] - column.span[0]:
            return TRUE if (threshold <= 0) == wanted else FALSE
        return digits_reach(test.column, column, threshold, wanted)

    def compared(op: str, constant: Constant, wanted: bool) -> Predicate:
        steps = Fraction(str(constant)) / Fraction(column.step)
        at_least, above = math.ceil(steps), math.floor(steps) + 1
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
