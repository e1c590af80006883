"""Counting a person's id. Operators know no schema, so they count it as they would a column."""

from collections.abc import Callable, Mapping, Sequence

from crypte_common.model import Model
from crypte_common.query.conditions import And, Condition, IsNull, Not, all_of
from crypte_common.query.people import PersonValue
from crypte_common.query.plan import Plan
from crypte_common.query.terms import Count, CountGroups
from crypte_common.schema import Person

_Counting = Count | CountGroups | PersonValue


def may_count_ids(plan: Plan) -> bool:
    counts = [*plan.terms(), *(plan.people.columns.values() if plan.people else ())]
    return bool(plan.join) or any(
        isinstance(test, Not) and isinstance(test.term, IsNull)
        for each in counts
        if isinstance(each, _Counting)
        for test in _tests(each.only)
    )


def counting_ids(plan: Plan, people: Mapping[str, Person | None]) -> Plan:
    """An id is never NULL, and a joined id is the same one wherever there is a match."""
    if not (person := people[plan.dataset]):
        return plan
    other = people[plan.join.dataset] if plan.join else None
    match = plan.join.name_of(other.id) if plan.join and other else None

    def changed(count: _Counting) -> _Counting:
        tests = [test for test in _tests(count.only) if test != ~IsNull(column=person.id)]
        if match and isinstance(count, CountGroups) and match in count.of:
            of = dict.fromkeys(person.id if name == match else name for name in count.of)
            only = all_of(*dict.fromkeys([*tests, ~IsNull(column=match)]))
            return count.but(of=tuple(of), only=only)
        return count.but(only=all_of(*tests))

    return Plan.model_validate(_with_counts(plan, changed))


def _tests(condition: Condition) -> Sequence[Condition]:
    return condition.terms if isinstance(condition, And) else [condition]


def _with_counts(part: object, changed: Callable[[_Counting], _Counting]) -> object:
    if isinstance(part, _Counting):
        return changed(part)
    if isinstance(part, Model):
        fields = {name: getattr(part, name) for name in type(part).model_fields}
        return part.but(**{name: _with_counts(each, changed) for name, each in fields.items()})
    if isinstance(part, dict):
        return {name: _with_counts(each, changed) for name, each in part.items()}
    if isinstance(part, tuple):
        return tuple(_with_counts(each, changed) for each in part)
    return part
