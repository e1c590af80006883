"""From a stored answer back to its plan and its estimates."""

import math
from dataclasses import replace

import numpy as np

from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.tables import tabulate_all
from crypte_common.planner.physical import Source, Step, plan_tables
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
    physical = replace(physical, rows=answer.dataset_rows, period_rows=evidence.period_rows)
    return Estimates(physical, measured, confidence)


def grids_of(
    answer: Released, confidence: float | None, subtotals: bool = False
) -> dict[str, Grid]:
    return tabulate_all(estimates_of(answer, confidence), subtotals)


def cost_of(step: Step, schema: Schema, source: Source) -> MeasureCost:
    summand = step.tallies[0].summand
    unit = float(summand.unit) if summand else 1
    return MeasureCost(
        measure=step.measure.describe(schema),
        source=source,
        cells=step.measure.cells,
        sensitivity=(math.sqrt(step.sensitivity) if step.renyi_order else step.sensitivity) * unit,
        epsilon=step.epsilon,
        scale=float(step.scale) * unit,
    )
