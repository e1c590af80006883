"""Shows an answer of zeros, so that what cannot be shown is refused before it is paid for."""

from dataclasses import replace
from decimal import Decimal

import numpy as np

from crypte_common.estimation.estimates import Estimates
from crypte_common.planner.linked_rows import View
from crypte_common.planner.physical import plan_tables
from crypte_common.presentation.hiding import SmallGroups
from crypte_common.presentation.records import replanned, unarranged
from crypte_common.presentation.rows import rows_of
from crypte_common.schema import Schema
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.queries import Explanation


def schema_behind(preview: Explanation, info: DatasetInfo, joined: DatasetInfo | None) -> Schema:
    """What its plans are bound to. A period that would not pay has no rows for them."""
    unread = tuple(each.name for each in info.periods if each.name not in preview.periods)
    asked = info.asked_schema(unread if preview.periods else info.dropped_periods)
    plans = [table.plan for table in preview.plans.tables.values()]
    return View.of(plans, asked, joined.asked_schema() if joined else None).schema


def dry_run(
    preview: Explanation, schema: Schema, confidence: float | None, hide_below: int | None
) -> None:
    physical = plan_tables(preview.plans, schema, preview.epsilon or Decimal(1), preview.noise)
    physical = replace(physical, rows=preview.dataset_rows)
    zeros = np.zeros(sum(step.results for step in physical.steps), np.int64)
    small = SmallGroups(Estimates(physical, zeros, None), hide_below) if hide_below else None
    estimates = Estimates(physical, zeros, confidence)
    for name, binding in physical.bindings.items():
        rows_of(name, replanned(binding, unarranged(binding.plan)), estimates, small)
