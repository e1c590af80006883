"""The conditions and the expressions that a plan holds."""

from collections.abc import Sequence

from crypte_common.query.conditions import ALWAYS, Condition, Expression, Test, each_test
from crypte_common.query.expressions import columns_in
from crypte_common.query.picks import NearQuantile
from crypte_common.query.plan import Cases, Place, Plan
from crypte_common.query.terms import (
    Aggregate,
    ByValue,
    Count,
    CountGroups,
    Moment,
    Quantile,
    Share,
)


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
    beside = aggregate.beside if isinstance(aggregate, Moment) else None
    return [each for each in (of, aggregate.weight, beside) if each]


def columns_read(plan: Plan) -> tuple[set[str], list[Test]]:
    """The columns whose every value counts, and the tests on columns."""
    aggregates = [term for term in plan.terms() if isinstance(term, Aggregate)]
    conditions = conditions_of(plan.model_copy(update={"having": ALWAYS}), aggregates)
    tests = [test for condition in conditions for test in each_test(condition)]
    names = columns_in(*expressions_of(plan, aggregates), *(test.of for test in tests if test.of))
    names |= {each for each in plan.by if isinstance(each, str)}
    names |= {
        each.column for each in (*plan.by, plan.pick) if isinstance(each, Place | NearQuantile)
    }
    for each in aggregates:
        if isinstance(each, CountGroups):
            names |= set(each.of) - {grouping.name for grouping in each.computed}
        elif isinstance(each, Moment | Quantile) and not each.of:
            names.add(each.column)
    return names, [test for test in tests if not test.of]


def names_read(plan: Plan) -> set[str]:
    whole, tests = columns_read(plan)
    return whole.union(test.column for test in tests)
