"""Constants that a new request may not compare with, since the answer would mislead.

A wide number was clamped, so a test is wrong if it tells a bound from a number beyond it. Only a
restatement of the bounds, such as `x >= 0`, and the outer edges of bands may do so. A range was
not clamped. Like the limits on demand, none of this applies to a stored answer.
"""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NoReturn

from crypte_common.accounting.budget import plain
from crypte_common.errors import InvalidInput
from crypte_common.query.conditions import (
    ALWAYS,
    Choice,
    Compare,
    Condition,
    In,
    Test,
    Truth,
    each_test,
)
from crypte_common.query.contents import conditions_of, expressions_of
from crypte_common.query.expressions import each_part
from crypte_common.query.matching import constants_of, is_number, resolve_with, values_where
from crypte_common.query.plan import Cases, Plan
from crypte_common.query.predicates import FALSE, TRUE, Predicate
from crypte_common.query.terms import Aggregate
from crypte_common.schema import Schema
from crypte_common.schema.columns import Column, RangeColumn, WideColumn, fold


class _BeyondBounds(Exception):
    """Holds the test, the truth that is wanted of it, and its wide column."""


def check_constants(plan: Plan, schema: Schema) -> None:
    try:
        _check_plan(plan, schema)
    except _BeyondBounds as beyond:
        test, truth, column = beyond.args
    else:
        return
    _refuse(test, truth, column, _cause(test.column, column, of_people=bool(plan.people)))


def _check_plan(plan: Plan, schema: Schema) -> None:
    aggregates = list(dict.fromkeys(t for t in plan.terms() if isinstance(t, Aggregate)))
    filtering = plan.model_copy(update={"having": ALWAYS, "by": ()})
    for condition in conditions_of(filtering, aggregates):
        if empty := _check(condition, schema, banded=set()):
            _refuse_empty(*empty[0], schema)
    choices = [[case.when for case in each.cases] for each in plan.by if isinstance(each, Cases)]
    roots = conditions_of(plan.model_copy(update={"having": ALWAYS}), aggregates)
    for part in each_part(*roots, *expressions_of(plan, aggregates)):
        if isinstance(part, Choice | Truth):
            choices.append(
                [part.of] if isinstance(part, Truth) else [x.when for x in part.branches]
            )
    for whens in choices:
        _check_cases(whens, schema)


def _check_cases(whens: Sequence[Condition], schema: Schema) -> None:
    tests = (test for when in whens for test in _on_columns(when))
    banded = {test.column for test in tests if _cuts(test, schema.column(test.column))}
    for when in whens:
        for test, truth in _check(when, schema, banded):
            column = schema.column(test.column)
            misleads = isinstance(column, WideColumn) or _meets_missing(test, truth, column)
            # Grouping by `x >= 0` also has a case for its opposite.
            if misleads and truth and test.column not in banded:
                _refuse_empty(test, truth, schema)


def _check(condition: Condition, schema: Schema, banded: set[str]) -> list[tuple[Compare, bool]]:
    """If no row can meet `condition`, returns its tests that ask for numbers beyond the bounds."""
    empty: list[tuple[Compare, bool]] = []
    if not any(_may_mislead(test, schema.column(test.column)) for test in _on_columns(condition)):
        return empty

    def checked(test: Test, truth: bool) -> Predicate:
        if test.of:
            return TRUE
        column = schema.column(test.column)
        if _is_equality(test):
            _check_equality(test, truth, column)
        predicate = column.predicate(test, truth)
        if isinstance(test, Compare) and not _is_equality(test):
            if (
                isinstance(column, WideColumn)
                and test.column not in banded
                and not column.span[0] <= _cut(test, column) <= column.span[1] + 1
            ):
                raise _BeyondBounds(test, truth, column)
            if predicate == FALSE and _looks_beyond(test, truth, column):
                empty.append((test, truth))
        return predicate

    return empty if resolve_with(condition, checked) == FALSE else []


def _on_columns(condition: Condition) -> list[Test]:
    return [test for test in each_test(condition) if not test.of]


def _may_mislead(test: Test, column: Column) -> bool:
    """Spares a second compilation of the long lists that arithmetic in GROUP BY makes."""
    if isinstance(column, WideColumn) or column.missing:
        return True
    return isinstance(column, RangeColumn) and not _is_equality(test)


def _check_equality(test: Test, truth: bool, column: Column) -> None:
    wants_others = truth == (isinstance(test, Compare) and test.op == "<>")
    spellings, codes = set(map(fold, column.missing or ())), _missing_codes(column)
    for constant in constants_of(test):
        if fold(str(constant)) in spellings or (is_number(constant) and constant in codes):
            # `x <> -1` leaves out the missing rows, as it was meant to.
            if not (wants_others and is_number(constant) and _can_name(column, float(constant))):
                raise InvalidInput(
                    f"{constant!r} means a missing value of {test.column!r}, and was uploaded as "
                    "NULL. Use IS NULL or IS NOT NULL (in Python, is_null() or is_not_null())."
                )
        elif (
            isinstance(column, WideColumn)
            and is_number(constant)
            and not column.bounds[0] <= Decimal(str(constant)) <= column.bounds[1]
        ):
            raise _BeyondBounds(Compare(column=test.column, op="=", value=constant), True, column)


def _is_equality(test: Test) -> bool:
    return isinstance(test, In) or (isinstance(test, Compare) and test.op in ("=", "<>"))


def _can_name(column: Column, number: float) -> bool:
    if isinstance(column, RangeColumn):
        return column.range[0] <= number <= column.range[1]
    return isinstance(column, WideColumn)


def _cuts(test: Test, column: Column) -> bool:
    """Whether it may divide the numbers of `column`, and so is an inner edge of bands."""
    if not (isinstance(test, Compare) and is_number(test.value)):
        return False
    if isinstance(column, WideColumn):
        return column.span[0] < _cut(test, column) <= column.span[1]
    return isinstance(column, RangeColumn) and sum(values_where(test, column.range, True)) == 1


def _cut(test: Compare, column: WideColumn) -> int:
    """The first step on the upper side of `test`."""
    return column.number(test.column).steps_around(test.value)[test.op in (">", "<=")]


def _looks_beyond(test: Compare, truth: bool, column: Column) -> bool:
    if isinstance(column, RangeColumn):
        return not _can_name(column, float(test.value)) or _meets_missing(test, truth, column)
    return isinstance(column, WideColumn)


def _missing_codes(column: Column) -> list[float]:
    codes = []
    for spelling in column.missing or ():
        with suppress(ValueError):
            codes.append(float(spelling))
    return codes


def _meets_missing(test: Test, truth: bool, column: Column) -> bool:
    return bool(values_where(test, _missing_codes(column), truth).any())


def _refuse_empty(test: Compare, truth: bool, schema: Schema) -> NoReturn:
    column = schema.column(test.column)
    if isinstance(column, WideColumn):
        raise _BeyondBounds(test, truth, column)
    assert isinstance(column, RangeColumn)
    _refuse(test, truth, column, "No row holds a number outside {} to {}.".format(*column.range))


def _cause(name: str, column: WideColumn, of_people: bool) -> str:
    low, high = map(plain, column.bounds)
    why = (
        f"Given `max_rows`, bounds and filters, a person's value is from {low} to {high}."
        if of_people
        else f"Values were clamped to the bounds {low} and {high} before upload, so one beyond a "
        "bound now equals it."
    )
    return (
        f"{why} Compare within the bounds: {name} >= {high} finds all from {high} up, and "
        f"{name} <= {low} all from {low} down."
    )


def _refuse(test: Compare, truth: bool, column: Column, cause: str) -> NoReturn:
    missing = " For missing values, use IS NULL." * _meets_missing(test, truth, column)
    raise InvalidInput(
        f"{test.column} {test.op} {test.value} looks beyond what {test.column!r} can hold. "
        f"{cause}{missing}"
    )
