"""Exact privacy budgets: decimals with a bounded number of places, which travel as strings."""

import math
from collections.abc import Sequence
from decimal import ROUND_DOWN, Context, Decimal, InvalidOperation
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

from crypte_common.errors import InvalidInput
from crypte_common.model import Model

PLACES = 12
_UNIT = Decimal(f"1e-{PLACES}")
_CEILING = 10**15
# Wide enough for every amount, and independent of the caller's decimal context.
_EXACT = Context(prec=40)


def plain(amount: Decimal) -> str:
    """`10000000` and `0.1`, never `1E+7` or `0.100`."""
    return format(amount.normalize(_EXACT), "f")


def _decimal(places: int, ceiling: int, positive: bool) -> BeforeValidator:
    def check(given: object) -> Decimal:
        try:
            amount = Decimal(str(given))
            if not 0 <= amount < ceiling:
                raise ValueError(f"must be positive and below {ceiling:,}")
        except InvalidOperation:
            mend = ", with a point and no comma" * (isinstance(given, str) and "," in given)
            raise ValueError(f"must be a decimal number such as 0.1{mend}") from None
        rounded = amount.quantize(Decimal(f"1e-{places}"), ROUND_DOWN, _EXACT)
        # A float such as 1/3 was never exact, and spending a hair less is safe.
        if rounded != amount and not isinstance(given, float):
            raise ValueError(f"must have at most {places} decimal places")
        if positive and not rounded:
            raise ValueError(f"must be at least 10^-{places}")
        return Decimal(plain(rounded))

    return BeforeValidator(check)


_AS_TEXT = PlainSerializer(plain, when_used="json")
_DOCUMENTED = WithJsonSchema({"type": "string", "format": "decimal", "examples": ["0.1"]})
Amount = Annotated[Decimal, _decimal(2 * PLACES, _CEILING, False), _AS_TEXT, _DOCUMENTED]
Epsilon = Annotated[Decimal, _decimal(PLACES, _CEILING, True), _AS_TEXT, _DOCUMENTED]
Delta = Annotated[Decimal, _decimal(2 * PLACES, 1, True), _AS_TEXT, _DOCUMENTED]


class Budget(Model):
    """The epsilon or the delta of a dataset or a period: fixed at creation, and never refunded."""

    total: Amount
    spent: Amount
    remaining: Amount

    @classmethod
    def of(cls, total: Decimal, spent: Decimal) -> Budget:
        return cls(total=total, spent=spent, remaining=max(_EXACT.subtract(total, spent), 0))

    def plus(self, cost: Decimal) -> Budget:
        return Budget.of(self.total, added(self.spent, cost))


def added(spent: Decimal, epsilon: Decimal) -> Decimal:
    return _EXACT.add(spent, epsilon)


def times(amount: Decimal, factor: int) -> Decimal:
    return _EXACT.multiply(amount, factor)


def floored(amount: Decimal, divisor: int) -> Decimal:
    """The largest epsilon that fits `divisor` times into `amount`."""
    return _EXACT.multiply(int(amount.scaleb(PLACES, _EXACT)) // divisor, _UNIT)


def split(epsilon: Decimal, weights: Sequence[Fraction]) -> list[Decimal]:
    """Parts as near to the weights as twelve places allow, which add up to `epsilon` exactly."""
    units = int(epsilon.scaleb(PLACES, _EXACT)) / sum(weights, Fraction())
    ends = [math.floor(units * weight) for weight in accumulate(weights, initial=Fraction())]
    if len(set(ends)) < len(ends):
        raise InvalidInput(f"Epsilon {plain(epsilon)} is too small to split {len(weights)} ways.")
    return [_EXACT.multiply(end - start, _UNIT) for start, end in pairwise(ends)]
