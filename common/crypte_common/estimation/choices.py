"""Expressions on an answer's keys, and CASE on its noisy results."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import assert_never

import numpy as np

from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput
from crypte_common.estimation.uncertain import Uncertain
from crypte_common.query.conditions import (
    Call,
    Choice,
    ColumnValue,
    Compare,
    Condition,
    Expression,
    Fixed,
    IsNull,
    Test,
    Truth,
)
from crypte_common.query.expressions import name_for
from crypte_common.query.functions import Scalar, as_date, common_kind, kind_of, scalar_of
from crypte_common.query.listed import Listed, Slots
from crypte_common.query.matching import COMPARATORS, Label, require_numbers
from crypte_common.query.narrowing import Given, merged, verdicts
from crypte_common.query.operations import Operations, constant
from crypte_common.query.predicates import Mask

Tested = Mapping[str, Listed | Uncertain]


def by_row(values: Sequence[Scalar]) -> Listed:
    kind = next(filter(None, map(kind_of, values)), None)
    return Listed(Slots("row", len(values)), values, kind)


def of_labels(labels: Sequence[Label], of_dates: bool = False) -> Listed:
    return by_row([as_date(each) if each and of_dates else scalar_of(each) for each in labels])


def on_keys(expression: Expression, keys: Mapping[str, Listed], rows: int) -> Listed:
    """Its value in each row."""

    def value(part: Expression) -> Listed:
        checkpoint()
        match part:
            case Fixed():
                return constant(scalar_of(part.value))
            case ColumnValue():
                return keys[part.name]
            case Call():
                found = work.apply(part.function, list(map(value, part.arguments)), name_for(part))
                return work.listed(found, name_for(part))
            case Truth():
                holds, fails = where(part.of), where(~part.of)
                return by_row(np.where(holds | fails, holds, np.array(None)).tolist())
            case Choice():
                results = [value(each.then) for each in part.branches] + [value(part.otherwise)]
                common_kind([each.kind for each in results], "CASE")
                *thens, otherwise = (np.array(each.values, object) for each in results)
                whens = [where(each.when) for each in part.branches]
                return by_row(np.select(whens, thens, np.broadcast_to(otherwise, rows)).tolist())
            case _:
                assert_never(part)

    def where(condition: Condition) -> Mask:
        found = Given(condition).fold(lambda x, truth: verdicts(value(x.subject), x, truth), merged)
        return np.broadcast_to(found, rows)

    work = Operations()
    found = value(expression)
    return Listed(Slots("row", rows), [*found.values] * (rows // len(found.values)), found.kind)


def chosen(
    options: Sequence[tuple[Condition, Uncertain | None]], tested: Tested, like: Uncertain
) -> Uncertain:
    """Under each simulated truth, it may be any result whose turn may come."""
    point, is_open = np.full(like.point.shape, np.nan), np.array(True)
    low, high = np.full(like.low.shape, np.inf), np.full(like.low.shape, -np.inf)
    may_be_open = np.array(True)
    for when, then in options:
        checkpoint()
        holds = Given(when).fold(partial(_at_the_point, tested), merged)
        may_hold = may_be_open & Given(when).fold(partial(_may_be, tested, False), merged)
        if then:
            point = np.where(is_open & holds, then.point, point)
            low = np.where(may_hold, np.minimum(low, then.low), low)
            high = np.where(may_hold, np.maximum(high, then.high), high)
        may_fail = Given(when, holds=False).fold(partial(_may_be, tested, True), merged)
        is_open, may_be_open = is_open & ~holds, may_be_open & may_fail
    is_null, whole = low > high, all(then.whole for _, then in options if then)
    return Uncertain(point, np.where(is_null, -np.inf, low), np.where(is_null, np.inf, high), whole)


def _at_the_point(tested: Tested, test: Test, truth: bool) -> Mask:
    if isinstance(subject := tested[test.column], Listed):
        return verdicts(subject, test, truth)
    if isinstance(test, IsNull):
        return np.asarray(np.isnan(subject.point) == truth)
    if not isinstance(test, Compare):
        raise InvalidInput("Test a noisy result with a comparison, BETWEEN or IS NULL.")
    require_numbers(test)
    holds = COMPARATORS[test.op](subject.point, test.value)
    return np.asarray(~np.isnan(subject.point) & (holds == truth))


def _may_be(tested: Tested, or_null: bool, test: Test, truth: bool) -> Mask:
    if isinstance(subject := tested[test.column], Listed):
        return ~verdicts(subject, test, not truth) if or_null else verdicts(subject, test, truth)
    # Where a truth leaves a number undefined, its range is all that it can be.
    is_undefined = ~((subject.low > subject.limits[0]) | (subject.high < subject.limits[1]))
    if not isinstance(test, Compare):
        return is_undefined | (not truth)
    compare, value = COMPARATORS[test.op], float(test.value)
    tried = subject.low, subject.high, np.clip(value, subject.low, subject.high)
    return merged(False, [is_undefined, *(np.asarray(compare(x, value) == truth) for x in tried)])
