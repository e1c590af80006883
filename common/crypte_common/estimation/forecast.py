"""The error to expect before any spend, and the epsilon that a wanted error takes.

A count's or a sum's error does not depend on the data. For every other output the forecast takes
the columns to be independent and uniform, with few NULLs.
"""

import math
from collections.abc import Callable
from decimal import ROUND_UP, Context, Decimal

import numpy as np
from numpy.typing import NDArray

from crypte_common.errors import InvalidInput
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.formulas import Interval
from crypte_common.estimation.tables import outputs_of
from crypte_common.planner.measures import BoundCountGroups, Tally
from crypte_common.planner.physical import PhysicalPlan, Step
from crypte_common.query.predicates import Digit, Junction, Predicate
from crypte_common.query.terms import is_noisy
from crypte_common.schema import Schema

CONFIDENCE = 0.95
_NULLS = 0.01
_EPSILONS = (1e-6, 1e6)
_THREE_DIGITS = Context(prec=3, rounding=ROUND_UP)


def typical_results(physical: PhysicalPlan) -> NDArray[np.int64]:
    return np.concatenate([np.full(s.results, _typical(s, physical)) for s in physical.steps])


def expected_errors(physical: PhysicalPlan) -> dict[tuple[str, str], float]:
    """For each table and output, half the width of its widest interval."""
    estimates = Estimates(physical, typical_results(physical), CONFIDENCE)
    errors = {}
    for name, binding in physical.bindings.items():
        table = outputs_of(binding, estimates)
        for output in binding.plan.outputs:
            if is_noisy(output.term) and not output.hidden:
                errors[name, output.name] = max(map(_half_width, table[output.name].intervals))
    return errors


def epsilon_for(error: float, plan_at: Callable[[Decimal], PhysicalPlan]) -> Decimal:
    """To within about 1%, the least epsilon at which every output is expected within ±error."""

    def suffices(epsilon: float) -> bool:
        errors = expected_errors(plan_at(_rounded(epsilon)))
        if not errors:
            raise InvalidInput("A selection has no interval, and so no error to aim at.")
        return max(errors.values()) <= error

    low, high = _EPSILONS
    if not suffices(high):
        raise InvalidInput(f"No epsilon up to {high:,.0f} brings every output within ±{error:g}.")
    while high / low > 1.01:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return _rounded(high)


def _rounded(epsilon: float) -> Decimal:
    return _THREE_DIGITS.create_decimal(repr(epsilon))


def _half_width(interval: Interval) -> float:
    low, high, _ = interval
    return math.inf if low is None or high is None else (float(high) - float(low)) / 2


def _typical(step: Step, physical: PhysicalPlan) -> int:
    if isinstance(measure := step.measure, BoundCountGroups):
        return measure.tally.cells // step.results
    if not isinstance(measure, Tally):  # a selection has no interval to forecast
        return 0
    rows = round(physical.rows * _share_passing(measure.predicate, physical.schema) / measure.cells)
    if (summand := measure.summand) and summand.power == 2:
        return ((summand.high - summand.low) ** 2 // 12 - summand.shift) * rows
    return sum(measure.bounds) * rows // 2


def _share_passing(predicate: Predicate, schema: Schema) -> float:
    if isinstance(predicate, Junction):
        shares = np.array([_share_passing(term, schema) for term in predicate.terms])
        return float(shares.prod() if predicate.conjunctive else 1 - (1 - shares).prod())
    column = schema.column(predicate.column)
    if isinstance(predicate, Digit):
        is_set = 1 - _NULLS if predicate.plane == column.planes - 1 and column.nullable else 0.5
        return is_set if predicate.value else 1 - is_set
    if not column.nullable:
        return float(predicate.slots.mean())
    return float((1 - _NULLS) * predicate.slots[:-1].mean() + _NULLS * predicate.slots[-1])
