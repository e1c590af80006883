"""From an analyst's condition to a predicate, under SQL's rules for NULL.

Negations are pushed down to the tests, and a test on NULL is neither true nor false. A constant
that is surely a slip is refused, since it would otherwise buy an answer near zero.
"""

import fnmatch
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, assert_never

import numpy as np

from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput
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
from crypte_common.query.predicates import Mask, Predicate, join

Label = str | int | bool | float | None

_NUMBERS = {int, float}
_VALUES_SHOWN = 50
_NUMERAL = re.compile(r"\s*[-+]?\d+(\.\d*)?\s*")
_LIKE_TO_SHELL = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})
COMPARATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def resolve_with(
    condition: Condition, leaf: Callable[[Test, bool], Predicate], truth: bool = True
) -> Predicate:
    """The predicate for `condition` being `truth`, given that of each test."""
    checkpoint()
    match condition:
        case Not():
            return resolve_with(condition.term, leaf, not truth)
        case And() | Or():
            terms = [resolve_with(term, leaf, truth) for term in condition.terms]
            return join(isinstance(condition, And) == truth, terms)
        case Compare() | In() | IsNull() | Like():
            return leaf(condition, truth)
        case _:
            assert_never(condition)


def labels_where(test: Test, labels: Sequence[Label], truth: bool) -> Mask:
    """For a test on values that are all known in advance."""
    declared = [label for label in labels if label is not None]
    if isinstance(test, Like):
        verdicts = values_where(test, labels, truth)
        if verdicts.sum() == (0 if truth else len(declared)):
            raise InvalidInput(f"No value of {test.column!r} is like {test.pattern!r}.")
        return verdicts
    if isinstance(test, Compare) and test.op not in ("=", "<>"):
        if not set(map(type, declared)) <= _NUMBERS:
            raise InvalidInput(
                f"The values of {test.column!r} have no order, so {test.op} does not apply. "
                "List the ones you mean with IN."
            )
        require_numbers(test)
    elif not {*declared, *constants_of(test)} <= {0, 1}:  # which are the same as false and true
        _require_declared(test, declared)
    return values_where(test, labels, truth)


def values_where(test: Test, values: Sequence[Label], truth: bool) -> Mask:
    if isinstance(test, IsNull):
        return np.array([(value is None) == truth for value in values], np.bool_)
    if isinstance(test, Like):
        match = _expression_of(test.pattern).match
        found = (isinstance(v, str) and match(v.lower()) is not None for v in values)
        return np.array([v is not None and f == truth for v, f in zip(values, found, strict=True)])
    if isinstance(test, In):
        listed = set(test.values)
        return np.array([v is not None and (v in listed) == truth for v in values], np.bool_)
    compare = COMPARATORS[test.op]
    return np.array([v is not None and compare(v, test.value) == truth for v in values], np.bool_)


def is_number(value: object) -> bool:
    return type(value) in _NUMBERS


def require_numbers(test: Test) -> None:
    for constant in constants_of(test):
        if not is_number(constant):
            mend = " Write it without quotes." if _NUMERAL.fullmatch(str(constant)) else ""
            raise InvalidInput(f"{test.column!r} holds numbers, but {constant!r} is not one.{mend}")


def constants_of(test: Test) -> tuple[Constant, ...]:
    if isinstance(test, IsNull):
        return ()
    if isinstance(test, Like):
        return (test.pattern,)
    return test.values if isinstance(test, In) else (test.value,)


def _expression_of(pattern: str) -> re.Pattern[str]:
    # fnmatch's patterns, unlike a regular expression's .*, cannot take exponential time.
    return re.compile(fnmatch.translate(pattern.lower().translate(_LIKE_TO_SHELL)))


def _require_declared(test: Test, declared: Sequence[Constant]) -> None:
    allowed = set(declared)
    if declared and is_number(declared[0]):
        require_numbers(test)
    for constant in constants_of(test):
        if constant not in allowed or is_number(constant) != is_number(declared[0]):
            if isinstance(declared[0], bool):
                raise InvalidInput(
                    f"{test.column!r} is true or false, so {constant!r} is not a value of it. "
                    "Compare it with TRUE or FALSE, without quotes."
                )
            if not isinstance(constant, str) and str(constant) in allowed:
                raise InvalidInput(f"{test.column!r} holds text. Write '{constant}' in quotes.")
            shown = list(map(repr, declared))
            if len(shown) > _VALUES_SHOWN:
                shown[_VALUES_SHOWN // 5 : -1] = ["..."]
            raise InvalidInput(
                f"{constant!r} is not a value of {test.column!r}. "
                f"Its values are {', '.join(shown)}."
            )
