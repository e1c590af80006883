"""From a request to its physical plan, on public facts alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import partial

from crypte_analytics.sql.statement import Statement
from crypte_common.errors import CrypteError, InvalidInput
from crypte_common.estimation.estimates import Estimates, law_of
from crypte_common.estimation.forecast import typical_results
from crypte_common.estimation.tables import tabulate
from crypte_common.model import validating
from crypte_common.planner.binding import Binding
from crypte_common.planner.constants import check_constants
from crypte_common.planner.demand import ComparisonCount, check_answer_size
from crypte_common.planner.linked_rows import View
from crypte_common.planner.physical import PhysicalPlan, plan_tables
from crypte_common.query.plan import PLANNER, Plan, Planner, TableSet, Weighted
from crypte_common.schema import Schema
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.queries import Query, Question

Forms = dict[str, Plan | Statement]


def physical_plan(
    question: Query,
    forms: Forms,
    info: DatasetInfo,
    schema: Schema,
    joined: DatasetInfo | None,
    is_old: bool,
) -> tuple[PhysicalPlan, View]:
    """If `is_old`, an earlier release made an attempt at it, which the CSP may have charged."""
    right = joined.asked_schema() if joined else None
    tables, view = _compile(question, forms, schema, right, is_old)
    physical = _priced(question, tables, _bound(question, tables, view, is_old), info, joined)
    check_answer_size(physical)
    # A dry run: whatever post-processing could stumble on is refused before the charge.
    estimates = Estimates(physical, typical_results(physical), None)
    for name, binding in physical.bindings.items():
        with _in_table(question, name):
            tabulate(binding, estimates)
    return physical, view


def joined_by(form: Plan | Statement) -> str | None:
    if isinstance(form, Statement):
        return form.joined
    return form.join.dataset if form.join else None


def parse(question: Question) -> Forms:
    forms: Forms = {}
    for name, table in question.each_table.items():
        with _in_table(question, name):
            forms[name] = table.plan or Statement(table.sql or "")
    return forms


def _compile(
    question: Question, forms: Forms, schema: Schema, right: Schema | None, is_old: bool
) -> tuple[TableSet, View]:
    tables, comparisons = {}, ComparisonCount(schema)
    planner: Planner = 1 if is_old else PLANNER
    for name, table in question.each_table.items():
        with _in_table(question, name):
            form = forms[name]
            plan = form if isinstance(form, Plan) else form.compile(schema, right)
            comparisons.add(plan)
            if plan.people:
                comparisons.add(plan.of_rows)
        tables[name] = Weighted(plan=plan, weight=table.weight)
    with validating("query"):
        plans = TableSet(tables=tables, nonnegative=question.nonnegative, planner=planner)
    return plans, View.of([table.plan for table in tables.values()], schema, right)


def _bound(question: Question, plans: TableSet, view: View, is_old: bool) -> dict[str, Binding]:
    """Here, so that each fault names its table."""
    bound = {}
    for name, table in plans.tables.items():
        with _in_table(question, name):
            if not is_old:  # it may have been charged for what is now refused
                check_constants(table.plan, view.schema)
            if view.table:
                check_constants(table.plan.of_rows, view.rows)
            bound[name] = Binding(table.plan, view.schema, plans.planner, len(plans.tables) == 1)
    return bound


@contextmanager
def _in_table(question: Question, name: str) -> Iterator[None]:
    try:
        yield
    except CrypteError as error:
        raise type(error)(
            f"In the table {name!r}: {error}" if question.tables else str(error)
        ) from None


def _priced(
    query: Query,
    plans: TableSet,
    bound: dict[str, Binding],
    info: DatasetInfo,
    joined: DatasetInfo | None,
) -> PhysicalPlan:
    """Once Gaussian noise is opened, a table set takes it if that gives less error."""
    terms, schema = info.gaussian, next(iter(bound.values())).schema
    plan = partial(plan_tables, plans, schema, bound=bound)
    if query.rho:
        if terms is None:
            raise InvalidInput("Gaussian noise needs a dataset with a delta, and enough epsilon.")
        if joined and (joined.gaussian and joined.gaussian.order) != terms.order:
            raise InvalidInput(
                "A join takes rho only if both datasets have the same Gaussian terms, as they do "
                "with the same budget and delta. Give epsilon instead."
            )
        return plan(terms.epsilon_for(query.rho), query.noise, terms.order)
    epsilon = query.epsilon or Decimal(1)  # a preview of an error starts from any
    if plans.sparse_vector and plans.sparse_vector.epsilon != query.epsilon:
        raise InvalidInput("Every question of a sparse vector states its session's epsilon.")
    laplace = plan(epsilon, query.noise)
    selects = any(table.plan.pick for table in plans.tables.values())
    if not (query.tables and query.epsilon and terms and laplace.steps) or selects or joined:
        return laplace
    read = laplace.named_periods.difference(schema.periods.empty if schema.periods else ())
    if not all(info.by_period[period].gaussian_open for period in read):
        return laplace
    if info.lifetime and len(read) > 1:
        return laplace  # Gaussian noise would take more of the lifetime budget than was asked
    return min(laplace, plan(epsilon, query.noise, terms.order), key=_error)


def _error(physical: PhysicalPlan) -> float:
    """The mean variance of a measured cell, with sums counted in units of their largest term."""
    total = 0.0
    for step in physical.steps:
        law = law_of(step, physical)
        scale = law.scale / max(1, *map(abs, step.tallies[0].bounds))
        total += step.results * law.draws * scale**2 * (1 if law.gaussian else 2)
    return total / sum(step.results for step in physical.steps)
