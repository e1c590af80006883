"""Everything about a query that is free: compiling it, planning it and explaining it."""

import asyncio
from dataclasses import dataclass

from crypte_analytics.csp import Csp
from crypte_analytics.presentation import check_presentation
from crypte_analytics.snapshots import Snapshot, Snapshots
from crypte_analytics.sql.statement import Statement
from crypte_common.messages import DatasetInfo, Explanation, MeasureCost, Query
from crypte_common.plan import Plan
from crypte_common.planner import PhysicalPlan, Tally, plan_query, source_of
from crypte_common.server.access import Principal
from crypte_common.totals import Gather


@dataclass(frozen=True)
class Prepared:
    query: Query
    info: DatasetInfo
    plan: Plan
    snapshot: Snapshot
    physical: PhysicalPlan
    gathers: dict[Tally, Gather]

    def explanation(self) -> Explanation:
        costs = tuple(
            MeasureCost(
                kind=step.measure.kind,
                source=source_of(step.tallies),
                cells=sum(len(tally.cells) for tally in step.tallies),
                sensitivity=step.sensitivity,
                epsilon=step.epsilon,
                scale=float(step.scale),
            )
            for step in self.physical.steps
        )
        return Explanation(
            source=self.physical.source,
            noise=self.query.noise,
            epsilon=self.query.epsilon,
            remaining=self.info.budget.remaining,
            affordable=self.query.epsilon <= self.info.budget.remaining,
            dataset_rows=self.snapshot.rows,
            measures=costs,
            plan=self.plan,
        )


async def prepare(query: Query, analyst: Principal, csp: Csp, snapshots: Snapshots) -> Prepared:
    form = await asyncio.to_thread(Statement, query.sql or "") if query.plan is None else query.plan
    analyst.require_dataset(form.dataset)
    info = await csp.dataset(form.dataset)
    return await asyncio.to_thread(_plan, query, form, info, snapshots)


def _plan(
    query: Query, form: Plan | Statement, info: DatasetInfo, snapshots: Snapshots
) -> Prepared:
    schema = info.definition
    plan = form if isinstance(form, Plan) else form.compile(schema)
    physical = plan_query(plan, schema, query.epsilon, query.noise)
    check_presentation(plan, schema)
    snapshot = snapshots.take(info, with_rows=physical.source == "scan")
    physical = physical.over(snapshot.rows)
    return Prepared(query, info, plan, snapshot, physical, info.layout.gathers(physical))
