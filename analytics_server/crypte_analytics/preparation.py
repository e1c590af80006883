"""Everything about a query that is free: compiling it, planning it and explaining it."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal

from crypte_analytics.csp import Csp
from crypte_analytics.snapshots import Snapshot, Snapshots
from crypte_analytics.sql.statement import Statement
from crypte_common.binding import Binding
from crypte_common.errors import CrypteError, InvalidInput
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.evidence import costs_of
from crypte_common.estimation.forecast import epsilon_for, expected_errors, typical_results
from crypte_common.estimation.tables import tabulate
from crypte_common.messages import DatasetInfo
from crypte_common.mpc.traffic import traffic
from crypte_common.plan import Plan, TableSet, Weighted
from crypte_common.planner import PhysicalPlan, plan_tables
from crypte_common.questions import ExpectedError, Explanation, Preview, Question
from crypte_common.server.access import Principal
from crypte_common.tallies import Tally
from crypte_common.totals import Gather


@dataclass(frozen=True)
class Compiled:
    question: Question
    info: DatasetInfo
    plans: TableSet

    def plan_at(self, epsilon: Decimal) -> PhysicalPlan:
        return plan_tables(self.plans, self.info.definition, epsilon, self.question.noise)


@dataclass(frozen=True)
class Prepared(Compiled):
    epsilon: Decimal
    snapshot: Snapshot
    physical: PhysicalPlan
    gathers: dict[Tally, Gather]


async def compile_question(question: Question, analyst: Principal, csp: Csp) -> Compiled:
    forms = await asyncio.to_thread(_parse, question)
    dataset, *others = {form.dataset for form in forms.values()}
    if others:
        raise InvalidInput("The tables of a set must all be of one dataset.")
    analyst.require_dataset(dataset)
    return await asyncio.to_thread(_compile, question, forms, await csp.dataset(dataset))


def prepare(compiled: Compiled, epsilon: Decimal, snapshots: Snapshots) -> Prepared:
    info, physical = compiled.info, compiled.plan_at(epsilon)
    # A dry run: whatever post-processing could stumble on is refused before the charge.
    estimates = Estimates(physical, typical_results(physical), None)
    for name, binding in physical.bindings.items():
        with _in_table(compiled.question, name):
            tabulate(binding, estimates)
    snapshot = snapshots.take(info, with_rows=physical.source == "scan")
    physical = replace(physical, rows=snapshot.rows)
    gathers = info.layout.gathers(physical)
    return Prepared(compiled.question, info, compiled.plans, epsilon, snapshot, physical, gathers)


def explain(
    compiled: Compiled, preview: Preview, analyst: str, snapshots: Snapshots
) -> Explanation:
    prepared = prepare(compiled, preview.epsilon or Decimal(1), snapshots)
    if preview.error:
        rows = prepared.snapshot.rows
        prepared.physical.check_rows()
        epsilon = epsilon_for(preview.error, lambda e: replace(compiled.plan_at(e), rows=rows))
        prepared = prepare(compiled, epsilon, snapshots)
    physical, remaining = prepared.physical, compiled.info.remaining_for(analyst)
    physical.check_rows()
    ciphertexts = sum(len(gather.products) for gather in prepared.gathers.values())
    return Explanation(
        source=physical.source,
        noise=physical.noise,
        epsilon=prepared.epsilon,
        remaining=remaining,
        affordable=prepared.epsilon <= remaining,
        dataset_rows=physical.rows,
        traffic=traffic(physical, ciphertexts * compiled.info.paillier_key.width),
        measures=costs_of(physical),
        errors=tuple(
            ExpectedError(table=table, output=output, error=error if math.isfinite(error) else None)
            for (table, output), error in expected_errors(physical).items()
        ),
        plans=compiled.plans,
    )


def _parse(question: Question) -> dict[str, Plan | Statement]:
    forms: dict[str, Plan | Statement] = {}
    for name, table in question.each_table.items():
        with _in_table(question, name):
            forms[name] = table.plan or Statement(table.sql or "")
    return forms


def _compile(question: Question, forms: dict[str, Plan | Statement], info: DatasetInfo) -> Compiled:
    tables = {}
    for name, table in question.each_table.items():
        with _in_table(question, name):
            form = forms[name]
            plan = form if isinstance(form, Plan) else form.compile(info.definition)
            if question.tables:
                Binding(plan, info.definition)  # so that its faults name the table
        tables[name] = Weighted(plan=plan, weight=table.weight)
    return Compiled(question, info, TableSet(tables=tables, nonnegative=question.nonnegative))


@contextmanager
def _in_table(question: Question, name: str) -> Iterator[None]:
    try:
        yield
    except CrypteError as error:
        raise type(error)(
            f"In the table {name!r}: {error}" if question.tables else str(error)
        ) from None
