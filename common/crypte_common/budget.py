"""Exact privacy budgets: decimals with at most twelve places, which travel as strings."""

import math
from collections.abc import Sequence
from decimal import ROUND_DOWN, Context, Decimal, InvalidOperation
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

from crypte_common.errors import BudgetExceeded, InvalidInput
from crypte_common.model import Model

PLACES = 12
_UNIT = Decimal(f"1e-{PLACES}")
_CEILING = 10**15
# Wide enough for every amount, and independent of the caller's decimal context.
_EXACT = Context(prec=40)


def plain(amount: Decimal) -> str:
    """`10000000` and `0.1`, never `1E+7` or `0.100`."""
    return format(amount.normalize(_EXACT), "f")


def _amount(given: object) -> Decimal:
    try:
        amount = Decimal(str(given))
        if not 0 <= amount < _CEILING:
            raise ValueError("must be positive and below 10^15")
    except InvalidOperation:
        raise ValueError("must be a decimal number such as 0.1") from None
    rounded = amount.quantize(_UNIT, ROUND_DOWN, _EXACT)
    # A float such as 1/3 was never exact, and spending a hair less is safe.
    if rounded != amount and not isinstance(given, float):
        raise ValueError(f"must have at most {PLACES} decimal places")
    return Decimal(plain(rounded))


def _positive_amount(given: object) -> Decimal:
    if not (amount := _amount(given)):
        raise ValueError(f"must be at least 10^-{PLACES}")
    return amount


_AS_TEXT = PlainSerializer(plain, when_used="json")
_DOCUMENTED = WithJsonSchema({"type": "string", "format": "decimal", "examples": ["0.1"]})
Amount = Annotated[Decimal, BeforeValidator(_amount), _AS_TEXT, _DOCUMENTED]
Epsilon = Annotated[Decimal, BeforeValidator(_positive_amount), _AS_TEXT, _DOCUMENTED]


class Budget(Model):
    """A dataset's epsilon: fixed at creation, and never refunded."""

    total: Amount
    spent: Amount
    remaining: Amount

    @classmethod
    def of(cls, total: Decimal, spent: Decimal) -> "Budget":
        return cls(total=total, spent=spent, remaining=max(_EXACT.subtract(total, spent), 0))

    def after(self, epsilon: Decimal, whose: str = "") -> "Budget":
        """What a charge would leave, or `BudgetExceeded`."""
        if epsilon > self.remaining:
            raise BudgetExceeded(
                f"The query costs epsilon {plain(epsilon)}, but only {plain(self.remaining)} "
                f"of {whose}{plain(self.total)} is left. Nothing was charged."
            )
        return Budget.of(self.total, added(self.spent, epsilon))


def added(spent: Decimal, epsilon: Decimal) -> Decimal:
    return _EXACT.add(spent, epsilon)


def split(epsilon: Decimal, weights: Sequence[Fraction]) -> list[Decimal]:
    """Parts as near to the weights as twelve places allow, which add up to `epsilon` exactly."""
    units = int(epsilon.scaleb(PLACES, _EXACT)) / sum(weights, Fraction())
    ends = [math.floor(units * weight) for weight in accumulate(weights, initial=Fraction())]
    if len(set(ends)) < len(ends):
        raise InvalidInput(f"Epsilon {plain(epsilon)} is too small to split {len(weights)} ways.")
    return [_EXACT.multiply(end - start, _UNIT) for start, end in pairwise(ends)]
