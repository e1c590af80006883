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
from crypte_common.estimation.estimates import Estimates, law_of
from crypte_common.estimation.evidence import costs_of
from crypte_common.estimation.forecast import epsilon_for, expected_errors, typical_results
from crypte_common.estimation.notes import notes_of
from crypte_common.estimation.tables import tabulate
from crypte_common.model import validating
from crypte_common.mpc.protocols.traffic import traffic
from crypte_common.planner.binding import Binding
from crypte_common.planner.constants import check_constants
from crypte_common.planner.demand import ComparisonCount, check_answer_size
from crypte_common.planner.gathers import Gather, ciphertexts_of
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan, Source, plan_tables
from crypte_common.planner.zoom import Zoom
from crypte_common.query.plan import PLANNER, Plan, Planner, TableSet, Weighted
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
        return self.physical.source_of(self.physical.steps, self.routing.from_cache)

    @property
    def rows_to_read(self) -> int:
        measures = (step.measure for step in self.physical.steps)
        looks = sum(len(m.later_digits) for m in measures if isinstance(m, Zoom) and m.row_facts)
        held = (looks + bool(looks)) * self.snapshot.rows
        return held + sum(each.rows for each in self.routing.passes)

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
    question: Query,
    analyst: Principal,
    services: Services,
    history: History,
    fresh: bool = True,
    resumed: Planner | None = None,
) -> Prepared:
    """Unless `fresh`, it spares a request by trusting what the CSP last said of the dataset.

    `resumed` is the planner of an earlier attempt, which the CSP may have charged.
    """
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
        plans, bound = _compile(question, forms, info, resumed)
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
        if not (snapshot.rows or resumed or any(each.pick for each in bound.values())):
            physical = physical.of_no_rows()
        physical = replace(physical, rows=snapshot.rows, on_cluster=bool(services.cluster))
        current = info.id, snapshot.generation
        indexes = services.indexes.usable(*current) if physical.scanned and info.delta.total else []
        routing = Routing(physical, snapshot, cached, indexes)
        return Prepared(question, info, snapshot, routing, routing.program.gathers(info.layout))

    prepared = await services.scheduler.compute(plan)
    await services.snapshots.note_generation(info.id, prepared.snapshot.generation)
    await services.require_checked(info, prepared.snapshot, history)
    if not resumed:
        _require_a_choice(prepared.physical)
    return prepared


def _require_a_choice(physical: PhysicalPlan) -> None:
    """A selection among no rows would buy noise alone. A sparse vector is paid for already."""
    for binding in physical.bindings.values():
        if (
            binding.pick
            and not physical.plans.sparse_vector
            and (binding.is_void or not physical.rows)
        ):
            cause = "No row can meet the filter" if physical.rows else "The dataset has no rows"
            raise InvalidInput(f"{cause}, so there is nothing to choose from. Nothing was charged.")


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
    if wanted_error and physical.steps:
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
        notes=notes_of(physical),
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
    question: Question,
    forms: dict[str, Plan | Statement],
    info: DatasetInfo,
    resumed: Planner | None,
) -> tuple[TableSet, dict[str, Binding]]:
    tables, bound, comparisons = {}, {}, ComparisonCount(info.definition)
    planner = resumed or PLANNER
    for name, table in question.each_table.items():
        with _in_table(question, name):
            form = forms[name]
            plan = form if isinstance(form, Plan) else form.compile(info.definition)
            comparisons.add(plan)
            if not resumed:  # an earlier release may have charged for what is now refused
                check_constants(plan, info.definition)
            # Here, so that its faults name the table.
            bound[name] = Binding(plan, info.definition, planner, len(forms) == 1)
        tables[name] = Weighted(plan=plan, weight=table.weight)
    with validating("query"):
        return TableSet(tables=tables, nonnegative=question.nonnegative, planner=planner), bound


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
    if not (query.tables and query.epsilon and terms and terms.opened and laplace.steps) or selects:
        return laplace
    return min(laplace, plan(epsilon, query.noise, terms.order), key=_error)


def _error(physical: PhysicalPlan) -> float:
    """The mean variance of a measured cell, with sums counted in units of their largest term."""
    total = 0.0
    for step in physical.steps:
        law = law_of(step, physical)
        scale = law.scale / max(1, *map(abs, step.tallies[0].bounds))
        total += step.results * law.draws * scale**2 * (1 if law.gaussian else 2)
    return total / sum(step.results for step in physical.steps)
