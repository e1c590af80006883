"""From a stored answer back to its plan and its estimates."""

import math
from collections.abc import Container
from dataclasses import replace

import numpy as np

from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.tables import tabulate_all
from crypte_common.planner.physical import PhysicalPlan, plan_tables
from crypte_common.planner.tallies import (
    Above,
    Best,
    GroupsWithin,
    Measure,
    NearRank,
    Scores,
    Stable,
    Tally,
    Top,
)
from crypte_common.query.predicates import Among, Predicate, columns_of
from crypte_common.schema import Schema
from crypte_common.wire.queries import Evidence, Grid, MeasureCost, Released


def evidence_of(answer: Released) -> Evidence:
    assert answer.evidence, "the SDK and the store always keep the evidence"
    return answer.evidence


def estimates_of(answer: Released, confidence: float | None) -> Estimates:
    evidence = evidence_of(answer)
    physical = plan_tables(
        evidence.plans, evidence.definition, answer.epsilon, answer.noise, evidence.renyi_order
    )
    measured = np.frombuffer(evidence.measured, "<i8")
    return Estimates(replace(physical, rows=answer.dataset_rows), measured, confidence)


def grids_of(
    answer: Released, confidence: float | None, subtotals: bool = False
) -> dict[str, Grid]:
    return tabulate_all(estimates_of(answer, confidence), subtotals)


def costs_of(physical: PhysicalPlan, cached: Container[Tally] = ()) -> tuple[MeasureCost, ...]:
    costs = []
    for step in physical.steps:
        summand = step.tallies[0].summand
        unit = float(summand.step**summand.power) if summand else 1
        cost = MeasureCost(
            measure=_describe(step.measure, physical.schema),
            source=physical.source_of(step.tallies, cached),
            cells=sum(tally.cells for tally in step.tallies),
            sensitivity=(math.sqrt(step.sensitivity) if step.renyi_order else step.sensitivity)
            * unit,
            epsilon=step.epsilon,
            scale=float(step.scale) * unit,
        )
        costs.append(cost)
    return tuple(costs)


def _describe(measure: Measure, schema: Schema) -> str:
    match measure:
        case Best():
            return f"best {measure.k} of {len(measure.tallies)} counts"
        case Top():
            return f"top {measure.k} of {_describe(measure.tally, schema)}"
        case Scores():
            return f"best of {len(measure.points)} scores"
        case NearRank():
            return f"quantile from {_describe(measure.tally, schema)}"
        case Stable():
            return f"stable {_describe(measure.tally, schema)}"
        case Above():
            return f"threshold on {_describe(measure.tally, schema)}"
        case GroupsWithin():
            return f"groups in {_describe(measure.tally, schema)}"
        case Tally():
            what = "count"
            if summand := measure.summand:
                summed = summand.column + "^2" * (summand.power - 1)
                what = f"{'centred ' * summand.centred}sum of {summed}"
            by = ", ".join("/".join(sorted(axis.columns)) or "all" for axis in measure.axes)
            tested = _tested(measure.predicate, schema)
            return what + f" by {by}" * bool(by) + f", filtered on {tested}" * bool(tested)


def _tested(predicate: Predicate, schema: Schema) -> str:
    if isinstance(predicate, Among) and predicate.slots.sum() == 1:
        label = schema.slotted(predicate.column).labels[predicate.slots.argmax()]
        return f"{predicate.column} {'is NULL' if label is None else f'= {label}'}"
    return ", ".join(sorted(columns_of(predicate)))
