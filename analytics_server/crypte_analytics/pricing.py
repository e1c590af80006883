"""Which noise a query gets for what it offers to spend."""

from decimal import Decimal

from crypte_common.errors import InvalidInput
from crypte_common.messages import DatasetInfo
from crypte_common.plan import TableSet
from crypte_common.planner import PhysicalPlan, plan_tables
from crypte_common.questions import Query


def priced(query: Query, plans: TableSet, info: DatasetInfo) -> PhysicalPlan:
    """Once Gaussian noise is opened, a table set takes it if that gives less error."""
    terms, schema = info.gaussian, info.definition
    if query.rho:
        if terms is None:
            raise InvalidInput("Gaussian noise needs a dataset with a delta, and enough epsilon.")
        return plan_tables(plans, schema, terms.epsilon_for(query.rho), query.noise, terms.order)
    epsilon = query.epsilon or Decimal(1)  # a preview of an error starts from any
    if plans.question and plans.question.epsilon != query.epsilon:
        raise InvalidInput("Every question of a sparse vector states its session's epsilon.")
    laplace = plan_tables(plans, schema, epsilon, query.noise)
    selects = any(table.plan.pick for table in plans.tables.values())
    if not (query.tables and query.epsilon and terms and terms.opened) or selects:
        return laplace
    return min(laplace, plan_tables(plans, schema, epsilon, query.noise, terms.order), key=_error)


def _error(physical: PhysicalPlan) -> float:
    """The mean variance of a measured cell, with sums counted in units of their largest term."""
    total = 0.0
    for step in physical.steps:
        scale = float(step.scale) / max(1, *map(abs, step.tallies[0].bounds))
        total += step.results * physical.draws * scale**2 * (1 if step.renyi_order else 2)
    return total / sum(step.results for step in physical.steps)
