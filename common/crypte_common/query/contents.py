"""The conditions and the expressions that a plan holds."""

from collections.abc import Sequence

from crypte_common.query.conditions import Condition, Expression
from crypte_common.query.plan import Cases, Plan
from crypte_common.query.terms import Aggregate, ByValue, Count, CountGroups, Share


def conditions_of(plan: Plan, aggregates: Sequence[Aggregate]) -> list[Condition]:
    conditions = [plan.where, plan.having, *(each.only for each in aggregates)]
    conditions += [each.test for each in aggregates if isinstance(each, Share)]
    conditions += [c.when for each in plan.by if isinstance(each, Cases) for c in each.cases]
    conditions += plan.pick.conditions if plan.pick else ()
    return conditions


def expressions_of(plan: Plan, aggregates: Sequence[Aggregate]) -> list[Expression]:
    """Those outside its conditions."""
    grouped = [each.of for each in plan.by if isinstance(each, ByValue)]
    return grouped + [each for aggregate in aggregates for each in expressions_in(aggregate)]


def expressions_in(aggregate: Aggregate) -> list[Expression]:
    if isinstance(aggregate, CountGroups):
        return [grouping.of for grouping in aggregate.computed]
    if isinstance(aggregate, Count):
        return []
    of = None if isinstance(aggregate, Share) else aggregate.of
    return [each for each in (of, aggregate.weight) if each]
