"""SQL's functions of numbers, from sums, products, comparisons and long division."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import reduce

from crypte_common.query.conditions import Function
from crypte_common.query.forms import Form
from crypte_common.query.functions import unit_of_rounding
from crypte_common.query.listed import FINEST, power_of_ten_above
from crypte_common.query.numbers import NULL, Number, chosen, least
from crypte_common.query.predicates import TRUE, Predicate, gate, join, opposite

_PLACES_OF_A_QUOTIENT = 4  # at least, where both its terms are at their largest


def is_zero(number: Number, wanted: bool = True) -> Predicate:
    """Or, unless `wanted`, is another number."""
    ends = [number.at_least(0, wanted), number.at_least(1, not wanted)]
    return gate(True, number.known, join(wanted, ends))


def quotient(a: Number, b: Number) -> tuple[Number, Fraction]:
    """And its largest error. What lies between two units is put halfway, so that FLOOR, and a
    comparison with whole units, stay exact."""
    if (inverse := _inverse(b)) is not None:
        return a * inverse, Fraction()
    top, bottom = abs(a), abs(b)
    typical = max(top.high, 1) * a.step / (bottom.high * b.step)
    largest = typical * bottom.high / max(bottom.low, 1)
    unit = power_of_ten_above(min(largest / FINEST, min(typical, 1) / 10**_PLACES_OF_A_QUOTIENT))
    units, is_cut = top.over(bottom, unit)
    half = Number(Form.of([is_cut]), 0, 1, unit / 2)
    return (units + half).signed_by(a).signed_by(b), unit / 2


def rounded(number: Number, digits: Fraction) -> Number:
    if number.step % (unit := unit_of_rounding(digits)) == 0:
        return number
    units = abs(number) * Number.fixed(1 / unit) + Number.fixed(Fraction(1, 2))
    return units.floor().signed_by(number) * Number.fixed(unit)


def later(a: Number, b: Number, is_earlier: bool) -> Number:
    """One is a date, and the other a number of days."""
    day, days = (a, b) if a.is_date else (b, a)
    return day + (-days if is_earlier else days).floor()


def _inverse(number: Number) -> Number | None:
    """If it is a constant."""
    if number.low != number.high:
        return None
    if not number.low:
        return NULL
    return replace(Number.fixed(1 / (number.low * number.step)), known=number.known)


def _truncated(number: Number) -> Number:
    return number if number.step % 1 == 0 else abs(number).floor().signed_by(number)


def _whole_quotient(a: Number, b: Number) -> Number:
    if (inverse := _inverse(b)) is not None:
        return _truncated(a * inverse)
    return abs(a).over(abs(b), Fraction(1))[0].signed_by(a).signed_by(b)


def _remainder(a: Number, b: Number) -> Number:
    rest = a - b * _whole_quotient(a, b)
    largest, divisor = (abs(each).high * each.step / rest.step for each in (a, b))
    most = min(math.floor(largest), math.ceil(divisor) - 1)
    return rest.within(-most * (a.low < 0), most * (a.high > 0))


def _sign(number: Number) -> Number:
    above, below = number.at_least(1), number.at_least(0, wanted=False)
    low, high = ((end > 0) - (end < 0) for end in (number.low, number.high))
    return Number(Form.of([above]) - Form.of([below]), low, high, known=number.known)


def _first_known(a: Number, b: Number) -> Number:
    return chosen([(a.known, replace(a, known=TRUE)), (opposite(a.known), b)])


def _unless_equal(a: Number, b: Number) -> Number:
    return replace(a, known=gate(True, a.known, opposite(is_zero(a - b))))


def _greatest(a: Number, b: Number) -> Number:
    return -least(-a, -b)


OPERATIONS: dict[Function, Callable[..., Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "%": _remainder,
    "div": _whole_quotient,
    "abs": abs,
    "sign": _sign,
    "floor": Number.floor,
    "ceil": lambda number: -(-number).floor(),
    "trunc": _truncated,
    "least": lambda *numbers: reduce(least, numbers),
    "greatest": lambda *numbers: reduce(_greatest, numbers),
    "coalesce": lambda *numbers: reduce(_first_known, numbers),
    "nullif": _unless_equal,
    "number": lambda number: number,
    "date": lambda number: number,
    "weekday": lambda day: _remainder(day, Number.fixed(7)),  # day 1 was a Monday
}
