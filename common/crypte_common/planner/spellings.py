"""Aggregates that spell a count or a share in another way, and so get the same measures."""

from collections.abc import Iterator

from crypte_common.query.conditions import Compare, IsNull, all_of
from crypte_common.query.plan import Plan
from crypte_common.query.terms import (
    Aggregate,
    Arithmetic,
    Count,
    Moment,
    Share,
    Term,
    each_term,
)
from crypte_common.schema import Schema
from crypte_common.schema.columns import SlottedColumn


def as_count(aggregate: Aggregate, schema: Schema) -> Count | None:
    """The sum of a column of zeros and ones counts the ones."""
    if isinstance(aggregate, Count):
        return aggregate
    if not isinstance(aggregate, Moment) or aggregate.statistic != "sum":
        return None
    if (values := _two_values(aggregate, schema)) != [0, 1]:
        return None
    ones = Compare(column=aggregate.column, op="=", value=values[1])
    return Count(only=all_of(aggregate.only, ones))


def as_share(aggregate: Aggregate, schema: Schema) -> Share | None:
    """The mean and the variance of a column of two values follow from the share of the larger."""
    if isinstance(aggregate, Share):
        return aggregate
    if not isinstance(aggregate, Moment) or aggregate.statistic == "sum":
        return None
    if not (values := _two_values(aggregate, schema)):
        return None
    return Share(
        test=Compare(column=aggregate.column, op="=", value=values[1]),
        only=all_of(aggregate.only, ~IsNull(column=aggregate.column)),
    )


def quotients(plan: Plan, schema: Schema) -> Iterator[tuple[Aggregate, Count]]:
    """Each aggregate that is divided by a count, with that count. Either may be scaled."""
    for term in plan.terms():
        if isinstance(term, Arithmetic) and term.op == "/":
            dividend, divisor = _only_aggregate(term.left), _only_aggregate(term.right)
            if dividend and divisor and (count := as_count(divisor, schema)):
                yield dividend, count


def _only_aggregate(term: Term) -> Aggregate | None:
    found = [part for part in each_term(term) if isinstance(part, Aggregate)]
    return found[0] if len(found) == 1 else None


def _two_values(moment: Moment, schema: Schema) -> list[int]:
    if moment.of or moment.weight or moment.beside:
        return []
    if isinstance(column := schema.column(moment.column), SlottedColumn) and column.size <= 3:
        values = sorted(value for value in column.declared if not isinstance(value, str))
        return values if len(values) == 2 else []
    return []
