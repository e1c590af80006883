"""Everything about a query that is free: compiling it, planning it and explaining it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

from crypte_analytics.query.routing import Routing
from crypte_analytics.restarts import History, Reason
from crypte_analytics.services import Services
from crypte_analytics.sql.statement import Statement
from crypte_analytics.store.snapshots import Snapshot
from crypte_common.errors import BudgetExceeded, CrypteError, InvalidInput
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.evidence import costs_of
from crypte_common.estimation.forecast import epsilon_for, expected_errors, typical_results
from crypte_common.estimation.tables import tabulate
from crypte_common.model import validating
from crypte_common.mpc.protocols.traffic import traffic
from crypte_common.planner.binding import Binding
from crypte_common.planner.demand import ComparisonCount, check_answer_size
from crypte_common.planner.gathers import Gather, ciphertexts_of
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan, Source, plan_tables
from crypte_common.query.plan import Plan, TableSet, Weighted
from crypte_common.server.access import Principal
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.queries import ExpectedError, Explanation, Preview, Query, Question

_PAILLIER_WEIGHT = 256


@dataclass(frozen=True)
class Prepared:
    question: Query
    info: DatasetInfo
    snapshot: Snapshot
    routing: Routing
    gathers: dict[Tally, Gather]

    @property
    def physical(self) -> PhysicalPlan:
        return self.routing.program.physical

    @property
    def source(self) -> Source:
        return self.physical.source_of(self.physical.covering, self.routing.from_cache)

    @property
    def effort(self) -> int:
        """What this process has to do, as the bytes of a scan that would take as long."""
        work, away = self.routing.work, self.routing.on_cluster
        at_home = [each for number, each in enumerate(work) if number not in away]
        return traffic(self.physical, _PAILLIER_WEIGHT * self.ciphertext_bytes, at_home)

    @property
    def ciphertext_bytes(self) -> int:
        return ciphertexts_of(self.gathers) * self.info.paillier_key.width


async def prepare(
    question: Query, analyst: Principal, services: Services, history: History, fresh: bool = True
) -> Prepared:
    """Unless `fresh`, it spares a request by trusting what the CSP last said of the dataset."""
    forms = await services.scheduler.compute(partial(_parse, question))
    dataset, *others = {form.dataset for form in forms.values()}
    if others:
        raise InvalidInput("The tables of a set must all be of one dataset.")
    info = await services.csp.dataset(dataset, analyst, fresh)
    if not fresh and question.tables and info.unopened:  # it may have been opened since
        info = await services.csp.dataset(dataset, analyst)
    # Other jobs could keep replacing the entries that this one chose.
    cached = (
        {} if history.restarts[Reason.LOST_CELLS] > 2 else services.snapshots.cells.entries(info.id)
    )

    def plan() -> Prepared:
        plans, bound = _compile(question, forms, info)
        physical = _priced(question, plans, bound, info)
        check_answer_size(physical)
        # A dry run: whatever post-processing could stumble on is refused before the charge.
        estimates = Estimates(physical, typical_results(physical), None)
        for name, binding in physical.bindings.items():
            with _in_table(question, name):
                tabulate(binding, estimates)
        snapshot = services.snapshots.take(info, with_rows=bool(physical.scanned))
        if plans.sparse_vector and not snapshot.secret:
            raise InvalidInput("A sparse vector needs a dataset that has had an upload.")
        physical = replace(physical, rows=snapshot.rows, on_cluster=bool(services.cluster))
        current = info.id, snapshot.generation
        indexes = services.indexes.usable(*current) if physical.scanned and info.delta.total else []
        routing = Routing(physical, snapshot, cached, indexes)
        return Prepared(question, info, snapshot, routing, routing.program.gathers(info.layout))

    prepared = await services.scheduler.compute(plan)
    await services.snapshots.note_generation(info.id, prepared.snapshot.generation)
    await services.require_checked(info, prepared.snapshot, history)
    return prepared


async def explain(
    preview: Preview, analyst: Principal, services: Services, history: History
) -> Explanation:
    prepared = await prepare(preview, analyst, services, history)
    services.check_size(prepared.physical)
    work = partial(_explanation, prepared, preview.error, analyst.name)
    return await services.scheduler.compute(work)


def _explanation(prepared: Prepared, wanted_error: float | None, analyst: str) -> Explanation:
    info, routing, rows = prepared.info, prepared.routing, prepared.snapshot.rows

    physical = prepared.physical
    if wanted_error:
        physical = physical.at(epsilon_for(wanted_error, physical))
        physical.check_rows()
    return Explanation(
        source=prepared.source,
        noise=physical.noise,
        rho=physical.rho,
        epsilon=physical.epsilon,
        delta=physical.delta,
        opening=info.unopened if physical.rho else None,
        remaining=info.remaining_for(analyst),
        affordable=_is_affordable(physical, info, analyst),
        dataset_rows=rows,
        indexes=tuple(index.column for index in routing.indexes.values()),
        traffic=traffic(physical, prepared.ciphertext_bytes, routing.work),
        measures=costs_of(physical, routing.from_cache),
        errors=tuple(
            ExpectedError(table=table, output=output, error=error if math.isfinite(error) else None)
            for (table, output), error in expected_errors(physical).items()
        ),
        plans=prepared.physical.plans,
    )


def _is_affordable(physical: PhysicalPlan, info: DatasetInfo, analyst: str) -> bool:
    try:
        info.accounts.after(physical.charge_to(analyst))
    except BudgetExceeded:
        return False
    return True


def _parse(question: Question) -> dict[str, Plan | Statement]:
    forms: dict[str, Plan | Statement] = {}
    for name, table in question.each_table.items():
        with _in_table(question, name):
            forms[name] = table.plan or Statement(table.sql or "")
    return forms


def _compile(
    question: Question, forms: dict[str, Plan | Statement], info: DatasetInfo
) -> tuple[TableSet, dict[str, Binding]]:
    tables, bound, comparisons = {}, {}, ComparisonCount(info.definition)
    for name, table in question.each_table.items():
        with _in_table(question, name):
            form = forms[name]
            plan = form if isinstance(form, Plan) else form.compile(info.definition)
            comparisons.add(plan)
            bound[name] = Binding(plan, info.definition)  # so that its faults name the table
        tables[name] = Weighted(plan=plan, weight=table.weight)
    with validating("query"):
        return TableSet(tables=tables, nonnegative=question.nonnegative), bound


@contextmanager
def _in_table(question: Question, name: str) -> Iterator[None]:
    try:
        yield
    except CrypteError as error:
        raise type(error)(
            f"In the table {name!r}: {error}" if question.tables else str(error)
        ) from None


def _priced(
    query: Query, plans: TableSet, bound: dict[str, Binding], info: DatasetInfo
) -> PhysicalPlan:
    """Once Gaussian noise is opened, a table set takes it if that gives less error."""
    terms = info.gaussian
    plan = partial(plan_tables, plans, info.definition, bound=bound)
    if query.rho:
        if terms is None:
            raise InvalidInput("Gaussian noise needs a dataset with a delta, and enough epsilon.")
        return plan(terms.epsilon_for(query.rho), query.noise, terms.order)
    epsilon = query.epsilon or Decimal(1)  # a preview of an error starts from any
    if plans.sparse_vector and plans.sparse_vector.epsilon != query.epsilon:
        raise InvalidInput("Every question of a sparse vector states its session's epsilon.")
    laplace = plan(epsilon, query.noise)
    selects = any(table.plan.pick for table in plans.tables.values())
    if not (query.tables and query.epsilon and terms and terms.opened) or selects:
        return laplace
    return min(laplace, plan(epsilon, query.noise, terms.order), key=_error)


def _error(physical: PhysicalPlan) -> float:
    """The mean variance of a measured cell, with sums counted in units of their largest term."""
    total = 0.0
    for step in physical.steps:
        scale = float(step.scale) / max(1, *map(abs, step.tallies[0].bounds))
        total += step.results * physical.draws * scale**2 * (1 if step.renyi_order else 2)
    return total / sum(step.results for step in physical.steps)
