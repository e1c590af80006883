"""A plan in words, for a question that was not asked in SQL."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import assert_never

from crypte_common.query import picks, terms
from crypte_common.query.conditions import (
    ALWAYS,
    And,
    Call,
    Compare,
    Condition,
    Constant,
    In,
    IsNull,
    Like,
    Not,
    Or,
    Test,
)
from crypte_common.query.expressions import constant_text, text_of
from crypte_common.query.people import EachPerson, Join, PersonValue
from crypte_common.query.plan import Grouping, Place, Plan

_PERSON_STATISTICS = {
    "count": "the number of their rows",
    "sum": "SUM({})",
    "least": "MIN({})",
    "greatest": "MAX({})",
    "distinct": "COUNT(DISTINCT {})",
}


def identifier(name: str) -> str:
    """As SQL writes a name."""
    return '"' + name.replace('"', '""') + '"'


def literal(value: Constant | None) -> str:
    """As SQL writes a value."""
    return constant_text(value) if isinstance(value, str) else constant_text(value).upper()


def periods_in_words(some: Sequence[str], every: Sequence[str]) -> str:
    """A run of neighbours among `every` is given by its ends, so no period is named wrongly."""
    parts = []
    for is_named, neighbours in groupby(every, set(some).__contains__):
        run = list(neighbours) * is_named
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return f"the {'period' if len(some) == 1 else f'{len(some):,} periods'} {', '.join(parts)}"


def rows_in_words(plan: Plan) -> str:
    """What a count of its rows counts."""
    return "people" if plan.people else "rows"


def in_words(plan: Plan) -> str:
    """A line for each output and each clause."""
    rows = rows_in_words(plan)
    outputs = [
        f"{output.name}: {_term(output.term, rows)}"
        for output in plan.outputs
        if not (output.hidden or isinstance(output.term, terms.Key | terms.Winner))
    ]
    order = [each.output + " descending" * each.descending for each in plan.order_by]
    rolled = plan.key_names[len(plan.by) - plan.rollup :]
    lines = [
        plan.pick and _pick(plan.pick),
        *outputs,
        plan.where != ALWAYS and f"among {rows} where {condition_in_words(plan.where)}",
        *origin_in_words(plan),
        plan.by and f"for each {', '.join(map(_grouping, plan.by))}",
        rolled and f"with subtotals over {', '.join(map(identifier, rolled))}",
        plan.having != ALWAYS and f"shown only if {condition_in_words(plan.having)}",
        order and f"ordered by {', '.join(order)}",
        plan.offset and f"skipping {plan.offset}",
        plan.limit is not None and f"the first {plan.limit}",
    ]
    return "\n".join(line for line in lines if isinstance(line, str))


def origin_in_words(plan: Plan) -> list[str]:
    """How its rows came about, if they are more than a dataset's own."""
    joined = [_join(plan.dataset, plan.join)] if plan.join else []
    return [*(_people(plan.people) if plan.people else ()), *joined]


def _people(people: EachPerson) -> Iterator[str]:
    for name, value in people.columns.items():
        yield f"a person's {identifier(name)} is {_person_value(value)}"
    if people.where != ALWAYS:
        yield f"from rows where {condition_in_words(people.where)}"


def _person_value(value: PersonValue) -> str:
    of = _PERSON_STATISTICS[value.statistic]
    return of.format(value.of and text_of(value.of)) + _only(value.only)


def _join(dataset: str, join: Join) -> str:
    period = f"the period {join.period} of " if join.period else ""
    kept = "keeping rows without a match" if join.outer else "only rows with a match"
    return f"{dataset} joined with {period}{join.dataset}, {kept}"


def _only(condition: Condition) -> str:
    return "" if condition == ALWAYS else f" [where {condition_in_words(condition)}]"


def _pick(pick: picks.Pick) -> str:
    match pick:
        case picks.TopGroups():
            return _largest(pick.k, "group")
        case picks.BestCounts():
            return _largest(pick.k, "candidate")
        case picks.BestScore():
            return "the candidate with the best noisy score"
        case picks.NearQuantile():
            return f"a noisy value near the {pick.fraction:g} quantile of {identifier(pick.column)}"
        case picks.StableCounts():
            return "noisy counts, without the groups that fall below a threshold"
        case picks.AboveThreshold():
            return f"whether a noisy count reaches {pick.threshold}"
    assert_never(pick)


def _largest(count: int, noun: str) -> str:
    if count == 1:
        return f"the {noun} with the largest noisy count"
    return f"the {count} {noun}s with the largest noisy counts"


def _term(term: terms.Term, rows: str) -> str:
    match term:
        case terms.Key():
            return identifier(term.name)
        case terms.RolledUp():
            return f"GROUPING({identifier(term.name)})"
        case terms.Winner():
            return "the winner"
        case terms.Number():
            return str(term.value)
        case terms.Arithmetic():
            return f"({_term(term.left, rows)} {term.op} {_term(term.right, rows)})"
        case terms.Absolute():
            return f"ABS({_term(term.term, rows)})"
        case terms.Rounded():
            return f"ROUND({_term(term.term, rows)}, {term.digits})"
        case terms.OfKeys():
            return text_of(term.of)
        case terms.Chosen():
            whens = (
                f"{_term(x.then, rows) if x.then else 'NULL'} if {condition_in_words(x.when)}"
                for x in term.options
            )
            names = (
                f"{identifier(name)} is {_term(each, rows)}" for name, each in term.tested.items()
            )
            return f"({', else '.join(whens)}; {', '.join(names)})"
        case terms.Rising():
            bound = f", {term.bound}" * (term.function in ("least", "greatest"))
            return f"{term.function.upper()}({_term(term.term, rows)}{bound})"
        case terms.Total():
            within = ", ".join(f"each {identifier(name)}" for name in term.within)
            return f"the total of {_term(term.term, rows)} over {within or 'all'}"
        case terms.Running():
            within = "".join(f", within each {identifier(name)}" for name in term.within)
            return (
                f"the running total of {_term(term.term, rows)}{within}"
                + ", downwards" * term.descending
            )
    only = _only(term.only)
    weight = getattr(term, "weight", None)
    return _aggregate(term, rows) + (f" weighted by {text_of(weight)}" if weight else "") + only


def _subject(part: Test | terms.Moment | terms.Quantile) -> str:
    return text_of(part.of) if part.of else identifier(part.column)


def _aggregate(term: terms.Aggregate, rows: str) -> str:
    match term:
        case terms.Count():
            return f"the number of {rows}"
        case terms.Share():
            return f"the share of {rows} where {condition_in_words(term.test)}"
        case terms.Moment():
            beside = f", {text_of(term.beside)}" if term.beside else ""
            return f"{term.statistic.upper()}({_subject(term)}{beside})"
        case terms.Quantile():
            return f"the {term.fraction:g} quantile of {_subject(term)}"
        case terms.CountGroups():
            most = "or more" if term.at_most is None else f"to {term.at_most}"
            of = ", ".join(map(identifier, term.of))
            return f"how many values of {of} have {term.at_least} {most} {rows}"
    assert_never(term)


def condition_in_words(condition: Condition) -> str:
    match condition:
        case Not():
            return f"NOT ({condition_in_words(condition.term)})"
        case And() | Or():
            joined = f" {condition.op.upper()} ".join(map(condition_in_words, condition.terms))
            return f"({joined})" if joined else literal(isinstance(condition, And))
        case IsNull():
            return f"{_subject(condition)} IS NULL"
        case In():
            values = ", ".join(map(literal, condition.values))
            return f"{_subject(condition)} IN ({values})"
        case Like():
            return f"{_subject(condition)} LIKE {literal(condition.pattern)}"
        case Compare(of=Call(function="compare")):
            return text_of(condition)
        case Compare():
            return f"{_subject(condition)} {condition.op} {literal(condition.value)}"
    assert_never(condition)


def _grouping(grouping: Grouping) -> str:
    if isinstance(grouping, str):
        return identifier(grouping)
    if isinstance(grouping, terms.ByValue):
        how = text_of(grouping.of)
    elif isinstance(grouping, Place):
        how = f"stretches of {grouping.unit} steps of {identifier(grouping.column)}"
    else:
        cases = [
            f"{literal(case.then)} if {condition_in_words(case.when)}" for case in grouping.cases
        ]
        how = ", else ".join([*cases, literal(grouping.otherwise)])
    return f"{identifier(grouping.name)} ({how})"
