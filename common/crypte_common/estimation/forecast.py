"""The error to expect before any spend, and the epsilon that a wanted error takes.

A count's or a sum's error does not depend on the data. For every other output the forecast takes
the columns to be independent and uniform, with few NULLs.
"""

import itertools
import math
from collections.abc import Callable
from decimal import ROUND_UP, Context, Decimal

import numpy as np
from numpy.typing import NDArray

from crypte_common import limits
from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.quantiles import results_if_uniform
from crypte_common.estimation.tables import widest_errors
from crypte_common.planner.measures import BoundCountGroups, BoundCountPeople, Measure, Tally
from crypte_common.planner.physical import PhysicalPlan, Step
from crypte_common.planner.zoom import Zoom
from crypte_common.query.predicates import (
    Digit,
    Junction,
    Leaf,
    Parity,
    Predicate,
    columns_of,
    layers,
)
from crypte_common.query.terms import Term, is_noisy
from crypte_common.schema import Schema

CONFIDENCE = 0.95
_NULLS = 0.01
_EPSILONS = (1e-6, 1e6)
_RUNGS = 4096  # between those two, each 0.7% above the last
_RUNG = math.log(_EPSILONS[1] / _EPSILONS[0]) / _RUNGS
_GUESSES = 8
_THREE_DIGITS = Context(prec=3, rounding=ROUND_UP)


def typical_results(physical: PhysicalPlan) -> NDArray[np.int64]:
    shares = _shares_of_periods(physical)
    each = (np.full(step.results, _typical(step, physical, shares)) for step in physical.steps)
    return np.concatenate([np.zeros(0, np.int64), *each])


def expected_errors(physical: PhysicalPlan) -> dict[tuple[str, str], float]:
    """For each table and output, half the width of its widest interval."""
    estimates = Estimates(physical, typical_results(physical), CONFIDENCE)
    return _errors(estimates, _noisy_outputs(physical))


def epsilon_for(error: float, physical: PhysicalPlan) -> Decimal:
    """To within about 1%, the least epsilon at which every output is expected within ±error.

    The search follows the worst output alone, and then checks the others.
    """
    if not (outputs := _noisy_outputs(physical)):
        raise InvalidInput("A selection has no interval, and so no error to aim at.")
    for (table, output), term in outputs.items():
        if (values := physical.bindings[table].values_for(term)) > limits.SEARCHED_VALUES:
            raise LimitExceeded(
                f"{output!r} takes {values:,} values to work out, and an epsilon is found for at "
                f"most {limits.SEARCHED_VALUES:,}. Give an epsilon, and read its error."
            )
    typical = typical_results(physical)

    simulated: list[Measure] = []
    followed: dict[tuple[str, str], Term] = {}

    def errors_at(rung: int, wanted: dict[tuple[str, str], Term]) -> dict[tuple[str, str], float]:
        estimates = Estimates(physical.at(_epsilon_at(rung)), typical, CONFIDENCE)
        estimates.simulate(simulated)  # so that each output meets the noise of a full forecast
        errors = _errors(estimates, wanted)
        simulated[:] = estimates.simulated
        return errors

    def worst_at(rung: int) -> float:
        return max(errors_at(rung, followed).values())

    too_little, rung = 0, _RUNGS // 2
    errors = errors_at(rung, outputs)
    while True:
        # Twice as many each time, which keeps the full forecasts few.
        for name in sorted(errors, key=lambda name: -errors[name])[: len(followed) + 1]:
            followed[name] = outputs[name]
        rung = _least_rung(worst_at, error, too_little, rung, max(errors.values()))
        others = {name: term for name, term in outputs.items() if name not in followed}
        if not others or max((errors := errors_at(rung, others)).values()) <= error:
            return _epsilon_at(rung)
        too_little = rung


def _least_rung(
    worst_at: Callable[[int], float], error: float, low: int, rung: int, worst: float
) -> int:
    """Above `low`, from a first `rung` and its `worst` error.

    Most errors fall as 1 / epsilon, so each tells where to try next. Bisection ends the search
    where they do not.
    """
    high = _RUNGS + 1
    for tries in itertools.count(1):
        low, high = (low, rung) if worst <= error else (rung, high)
        if high - low == 1:
            break
        if tries <= _GUESSES and 0 < worst < math.inf:
            away = abs(math.log(worst) - math.log(error)) / _RUNG
            stride = max(math.ceil(away), 3 ** max(tries - 3, 0))
            rung += -stride if worst <= error else stride
        if not low < rung < high:
            rung = (low + high) // 2
        worst = worst_at(rung)
    if high > _RUNGS:
        raise InvalidInput(
            f"No epsilon up to {_EPSILONS[1]:,.0f} brings every output within ±{error:g}."
        )
    return high


def _noisy_outputs(physical: PhysicalPlan) -> dict[tuple[str, str], Term]:
    return {
        (table, output.name): output.term
        for table, binding in physical.bindings.items()
        for output in binding.plan.outputs
        if is_noisy(output.term) and not output.hidden
    }


def _errors(
    estimates: Estimates, outputs: dict[tuple[str, str], Term]
) -> dict[tuple[str, str], float]:
    errors = {}
    for table, binding in estimates.physical.bindings.items():
        own = {name: term for (of, name), term in outputs.items() if of == table}
        for name, error in widest_errors(binding, estimates, own).items():
            errors[table, name] = error
    return errors


def _epsilon_at(rung: int) -> Decimal:
    return _THREE_DIGITS.create_decimal(f"{_EPSILONS[0] * math.exp(rung * _RUNG):.12g}")


def _typical(
    step: Step, physical: PhysicalPlan, shares: dict[Predicate, float]
) -> int | NDArray[np.int64]:
    if isinstance(measure := step.measure, BoundCountPeople):
        share = _share_passing(measure.tally.predicate, physical.schema, shares)
        return round(physical.rows / physical.schema.rows_per_person * share / step.results)
    if isinstance(measure, BoundCountGroups):
        return measure.tally.cells // step.results
    if isinstance(measure, Zoom):
        share = _share_passing(measure.tally.predicate, physical.schema, shares)
        weights = physical.rows * sum(measure.tally.bounds) / 2
        return results_if_uniform(measure, weights * share / measure.groups)
    if not isinstance(measure, Tally):  # a selection has no interval to forecast
        return 0
    share = _share_passing(measure.predicate, physical.schema, shares)
    share /= physical.schema.rows_per_person if physical.plans.people else 1
    rows = round(physical.rows * share / measure.cells)
    if (summand := measure.summand) and summand.power == 2:
        weight = sum(summand.weight.bounds) if summand.weight else 2
        return ((summand.high - summand.low) ** 2 // 12 - summand.shift) * weight * rows // 2
    return sum(measure.bounds) * rows // 2


def _shares_of_periods(physical: PhysicalPlan) -> dict[Predicate, float]:
    """The part of the rows that each test on the period passes is known."""
    if not physical.schema.periods:
        return {}
    leaves = layers(tally.predicate for tally in physical.tallies)[0]
    return {
        leaf: int(physical.rows_in(Tally(leaf, ()))) / max(physical.rows, 1)
        for leaf in leaves
        if columns_of(leaf) == physical.schema.public_columns
    }


def _share_passing(predicate: Predicate, schema: Schema, known: dict[Predicate, float]) -> float:
    if predicate in known:
        return known[predicate]
    checkpoint()
    if isinstance(predicate, Junction):
        shares = [_share_passing(term, schema, known) for term in predicate.terms]
        share = math.prod(shares) if predicate.conjunctive else 1 - math.prod(1 - s for s in shares)
    elif isinstance(predicate, Parity):
        share = 0.5
    else:
        share = _share_of_leaf(predicate, schema)
    return known.setdefault(predicate, share)


def _share_of_leaf(predicate: Leaf, schema: Schema) -> float:
    column = schema.column(predicate.column)
    if isinstance(predicate, Digit):
        is_set = 1 - _NULLS if predicate.plane == column.planes - 1 and column.nullable else 0.5
        return is_set if predicate.value else 1 - is_set
    if not column.nullable:
        return float(predicate.slots.mean())
    return float((1 - _NULLS) * predicate.slots[:-1].mean() + _NULLS * predicate.slots[-1])
