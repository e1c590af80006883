"""A number for each row, with bounds. Every sum's sensitivity comes from the bounds derived here.

A number is `form` times `step`. For each row that is in question, and where it is `known`, the
form lies from `low` to `high`. For any other row it can be anything, so a caller must keep such
rows out with a filter or a `chosen`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.query.conditions import Compare, Constant, In, IsNull, Test
from crypte_common.query.forms import Digits, Form, binary, divide, reaches
from crypte_common.query.functions import LARGEST, as_date, too_large
from crypte_common.query.matching import require_numbers
from crypte_common.query.predicates import (
    FALSE,
    TRUE,
    Predicate,
    gate,
    join,
    opposite,
    parity,
)

_VALUES_IN = 16


@dataclass(frozen=True)
class Number:
    form: Form
    low: int
    high: int
    step: Fraction = Fraction(1)
    known: Predicate = TRUE
    is_date: bool = False  # then it counts days, as `date.toordinal` does

    def __post_init__(self) -> None:
        if max(-self.low, self.high, *self.step.as_integer_ratio()) >= LARGEST:
            raise too_large()

    @classmethod
    def fixed(cls, value: Fraction | int) -> Number:
        sign = (value > 0) - (value < 0)
        return cls(Form(sign), sign, sign, Fraction(sign * value or 1))

    @property
    def width(self) -> int:
        return (self.high - self.low).bit_length()

    @cached_property
    def digits(self) -> Digits:
        """Of its steps above `low`."""
        return binary(self.form - self.low, self.width)

    def within(self, low: int, high: int) -> Number:
        """For a caller that knows more of its bounds. If no value is left, no row is either."""
        low = min(max(low, self.low), self.high)
        return replace(self, low=low, high=max(min(high, self.high), low))

    def in_steps_of(self, step: Fraction) -> Number:
        """`step` must divide its own, unless it is zero."""
        factor = int(self.step / step)
        return replace(
            self, form=self.form * factor, low=self.low * factor, high=self.high * factor, step=step
        )

    def __add__(self, other: Number) -> Number:
        a, b = aligned([self, other])
        return _joint(a.form + b.form, [a.low + b.low, a.high + b.high], a.step, a, b)

    def __neg__(self) -> Number:
        return replace(self, form=self.form * -1, low=-self.high, high=-self.low)

    def __sub__(self, other: Number) -> Number:
        return self + -other

    def __mul__(self, other: Number) -> Number:
        ends = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        if (self.form, self.low, self.high) == (other.form, other.low, other.high):
            ends = [max(end, 0) for end in ends]  # a square
        return _joint(self.form * other.form, ends, self.step * other.step, self, other)

    def __abs__(self) -> Number:
        return self.signed_by(self).within(0, LARGEST)

    def signed_by(self, other: Number) -> Number:
        """Negated where `other` is negative."""
        if other.low >= 0 or other.high < 0:
            return self if other.low >= 0 else -self
        sign = Form(1) - Form.of([other.at_least(0, wanted=False)]) * 2
        return self * Number(sign, -1, 1)

    def at_least(self, steps: int, wanted: bool = True) -> Predicate:
        """Or, unless `wanted`, less."""
        if not self.low < steps <= self.high:
            return TRUE if (steps <= self.low) == wanted else FALSE
        if word := self.form.word:
            if steps <= self.form.constant:
                return TRUE if wanted else FALSE
            return reaches(word.digits, steps - self.form.constant, wanted)
        sign = binary(self.form - steps + (1 << self.width), self.width + 1)[-1]
        return sign if wanted else opposite(sign)

    def floor(self) -> Number:
        top, bottom = self.step.as_integer_ratio()
        if bottom == 1:
            return self
        low, high = (end * top // bottom for end in (self.low, self.high))
        above = binary(self.form * top - low * bottom, ((high + 1 - low) * bottom - 1).bit_length())
        divisor = binary(Form(bottom), bottom.bit_length())
        quotient, _ = divide(above, divisor, (high - low).bit_length())
        return replace(self, form=Form.of(quotient, low), low=low, high=high, step=Fraction(1))

    def over(self, other: Number, unit: Fraction) -> tuple[Number, Predicate]:
        """How many whole units its size over the other's is, and whether anything is left.

        It is NULL where the other is zero.
        """
        a, b = abs(self), abs(other)
        top, bottom = (a.step / b.step / unit).as_integer_ratio()
        known = join(True, [a.known, b.known, b.at_least(1)])
        if not b.high:
            return NULL, FALSE
        low, high = a.low * top // (b.high * bottom), a.high * top // (max(b.low, 1) * bottom)
        quotient, rest = divide(
            binary(a.form * top, (a.high * top).bit_length()),
            binary(b.form * bottom, (b.high * bottom).bit_length()),
            high.bit_length(),
        )
        return Number(Form.of(quotient), low, high, unit, known), join(False, rest)

    def steps_around(self, constant: Constant) -> tuple[int, int]:
        """The first step that is at least `constant`, and the first that is above it."""
        value = as_date(constant).toordinal() if self.is_date else _exactly(constant)
        return math.ceil(value / self.step), math.floor(value / self.step) + 1

    def predicate(self, test: Test, truth: bool) -> Predicate:
        if isinstance(test, IsNull):
            return opposite(self.known) if truth else self.known
        if not self.is_date:
            require_numbers(test)

        def compared(op: str, constant: Constant, wanted: bool) -> Predicate:
            at_least, above = self.steps_around(constant)
            if op in ("=", "<>"):
                equal = wanted == (op == "=")
                if at_least == above:
                    return FALSE if equal else TRUE
                return join(
                    equal, [self.at_least(at_least, equal), self.at_least(above, not equal)]
                )
            return self.at_least(at_least if op in (">=", "<") else above, wanted == (op[0] == ">"))

        if isinstance(test, In):
            if len(test.values) > _VALUES_IN:
                raise LimitExceeded(f"IN on a wide number takes at most {_VALUES_IN} values.")
            holds = join(not truth, [compared("=", value, truth) for value in test.values])
        elif isinstance(test, Compare):
            holds = compared(test.op, test.value, truth)
        else:
            raise InvalidInput(f"{test.column!r} holds dates. Compare it with < and >=, not LIKE.")
        return join(True, [self.known, holds])


NULL = Number(Form(), 0, 0, known=FALSE)


def _exactly(constant: Constant) -> Fraction:
    return Fraction(str(constant) if isinstance(constant, float) else constant)


def aligned(numbers: Sequence[Number]) -> list[Number]:
    """In the largest step that all share."""
    steps = [each.step for each in numbers if each.low or each.high] or [Fraction(1)]
    top = math.gcd(*(step.numerator for step in steps))
    step = Fraction(top, math.lcm(*(step.denominator for step in steps)))
    return [each.in_steps_of(step) for each in numbers]


def chosen(options: Sequence[tuple[Predicate, Number]]) -> Number:
    """The number whose predicate holds. Exactly one must."""
    taken = [(gate(True, when, each.known), each) for when, each in options]
    if not (taken := [(when, each) for when, each in taken if when != FALSE]):
        return NULL
    numbers, form = aligned([each for _, each in taken]), Form()
    for (when, _), each in zip(taken, numbers, strict=True):
        form += each.form if len(taken) == 1 else each.form * Form.of([when])
    is_total = all(each.known == TRUE for _, each in options)
    known = TRUE if is_total else parity(*(when for when, _ in taken))
    low, high = min(each.low for each in numbers), max(each.high for each in numbers)
    return Number(form, low, high, numbers[0].step, known)


def least(a: Number, b: Number) -> Number:
    """Of those that are known."""
    a, b = aligned([a, b])
    is_less = (a - b).at_least(0, wanted=False)
    takes_a = gate(True, a.known, gate(False, opposite(b.known), is_less))
    found = chosen([(takes_a, a), (opposite(takes_a), b)])
    sure = [each.high * a.step for each in (a, b) if each.known == TRUE]
    if sure:
        found = replace(found, known=TRUE).within(-LARGEST, math.floor(min(sure) / found.step))
    return found


def _joint(form: Form, ends: Sequence[int], step: Fraction, a: Number, b: Number) -> Number:
    known = join(True, [a.known, b.known])
    return Number(form, min(ends), max(ends), step, known)
