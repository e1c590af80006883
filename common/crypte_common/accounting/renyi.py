"""The price of Gaussian noise, in the same epsilon as everything else.

A rho-zCDP release has Renyi divergence alpha * rho at order alpha, and an epsilon-DP one at most
epsilon. With alpha fixed for the dataset these add up, however adaptively they are chosen (Feldman
and Zrnic, NeurIPS 2021). The sum becomes (epsilon, delta) by one constant (Canonne, Kamath and
Steinke, NeurIPS 2020). The opening pays that, with half of the dataset's delta.

Alpha is the order at which a dataset that spends all on Gaussian noise gets the most rho, so
that such a dataset loses nothing against the usual conversion from zCDP.
"""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np

from crypte_common.accounting.budget import PLACES, Amount
from crypte_common.model import Model

OPENING_ID = "gaussian:opening"
_HIGHEST_ORDER = 10**7


class GaussianTerms(Model):
    order: int
    opening_epsilon: Amount
    opening_delta: Amount
    opened: bool = False

    def epsilon_for(self, rho: Decimal) -> Decimal:
        return _rounded_up(Fraction(rho) * self.order)


def gaussian_terms(epsilon: Decimal, delta: Decimal) -> GaussianTerms | None:
    """None if the dataset's budget is too small for any Gaussian noise."""
    if not (
        half := Decimal(f"{math.floor(Fraction(delta) * 10 ** (2 * PLACES) / 2)}e-{2 * PLACES}")
    ):
        return None
    orders = np.unique(np.geomspace(2, _HIGHEST_ORDER, 2000).round())
    constants = (-math.log(half) - np.log(orders)) / (orders - 1) + np.log1p(-1 / orders)
    best = np.argmax((float(epsilon) - constants) / orders)
    opening = _rounded_up(Fraction(max(constants[best], 0)) + Fraction(1, 10**PLACES))
    if opening >= epsilon:
        return None
    return GaussianTerms(order=int(orders[best]), opening_epsilon=opening, opening_delta=half)


def _rounded_up(amount: Fraction) -> Decimal:
    return Decimal(f"{math.ceil(amount * 10**PLACES)}e-{PLACES}")
