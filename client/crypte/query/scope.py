"""What a chain of operators has selected so far, and the plan that it adds up to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from crypte.query.person_values import Extreme, person_value
from crypte_common.errors import InvalidInput
from crypte_common.model import validating
from crypte_common.query.conditions import ALWAYS, Condition, all_of, each_test
from crypte_common.query.contents import expressions_in
from crypte_common.query.expressions import Part, columns_in
from crypte_common.query.people import EachPerson, Join
from crypte_common.query.plan import Cases, Grouping, Plan, name_of
from crypte_common.query.terms import (
    Aggregate,
    AnyTerm,
    ByValue,
    CountGroups,
    Moment,
    Quantile,
    Share,
    Term,
    each_term,
)

By = str | Cases | ByValue


@dataclass(frozen=True)
class Scope:
    dataset: str
    where: Condition = ALWAYS
    projected: tuple[str, ...] | None = None
    products: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    join: Join | None = None
    people: EachPerson | None = None  # then the fields before `join` are about these

    def columns(self, names: Sequence[str]) -> tuple[str, ...]:
        """The schema's columns behind `names`."""
        if not names or not all(isinstance(name, str) for name in names):
            raise InvalidInput(
                "Name one or more columns, each as an argument of its own. Group by an "
                "expression with .named(...)."
            )
        columns = tuple(each for name in names for each in self.products.get(name, (name,)))
        for name in columns:
            prefix = "".join(name.partition(".")[:2])  # stands for all that a join has added
            if self.projected is not None and {name, prefix}.isdisjoint(self.projected):
                raise InvalidInput(f"The column {name!r} was dropped by project().")
        return columns

    def groupings(self, given: Sequence[By]) -> tuple[Grouping, ...]:
        found: list[Grouping] = []
        for each in given:
            if isinstance(each, Cases):
                self._check_columns(*(case.when for case in each.cases))
            elif isinstance(each, ByValue):
                self._check_columns(each.of)
            found += [each] if isinstance(each, Cases | ByValue) else self.columns([each])
        return tuple(found)

    def checked(self, condition: Condition) -> Condition:
        list(each_test(all_of(condition)))  # refuses what nests too deep
        self._check_columns(condition)
        return condition

    def _check_columns(self, *parts: Part) -> None:
        for name in sorted(columns_in(*parts)):
            if self.columns([name]) != (name,):
                raise InvalidInput(f"Filter on the columns of {name!r}, one by one.")

    def filtered(self, condition: Condition) -> Scope:
        return replace(self, where=all_of(self.where, self.checked(condition)))

    def joined(self, join: Join) -> Scope:
        if self.join or self.people:
            raise InvalidInput("A query has at most one join, which comes before per_person.")
        projected = self.projected and (*self.projected, join.name_of(""))
        return replace(self, join=join, projected=projected)

    def per_person(self, terms: Mapping[str, Term]) -> Scope:
        if self.people:
            raise InvalidInput("These rows are already one for each person.")
        if not terms:
            raise InvalidInput("Name one or more values, as in per_person(stays=crypte.count()).")
        for name, term in terms.items():
            self._check_term(name, term)
        with validating("value for each person"):
            columns = {name: person_value(name, term) for name, term in terms.items()}
            people = EachPerson(where=self.where, columns=columns)
        return Scope(self.dataset, join=self.join, people=people)

    def plan(self, by: Sequence[Grouping], terms: Mapping[str, Term], **more: Any) -> Plan:
        keys = [name_of(grouping) for grouping in by]
        outputs: list[object] = [
            {"name": key, "term": {"kind": "key", "name": key}} for key in keys
        ]
        for name, term in terms.items():
            self._check_term(name, term)
            _refuse_extremes(term)
            outputs.append(
                {"name": "count_2" if name == "count" and name in keys else name, "term": term}
            )
        with validating("query"):
            return Plan.model_validate(
                {"dataset": self.dataset, "where": self.where, "by": by, "outputs": outputs}
                | {"join": self.join, "people": self.people, **more}
            )

    def _check_term(self, name: str, term: Term) -> None:
        if not isinstance(term, AnyTerm):
            raise InvalidInput(f"{name} must be an aggregate, such as col('age').mean().")
        for part in each_term(term):
            if isinstance(part, Aggregate):
                self.checked(all_of(part.only, part.test) if isinstance(part, Share) else part.only)
                self._check_columns(*expressions_in(part))
            if isinstance(part, Moment | Quantile) and not part.of:
                self.columns([part.column])
            if isinstance(part, CountGroups) and not part.computed:
                self.columns(part.of)


def _refuse_extremes(term: Term) -> None:
    for part in each_term(term):
        if isinstance(part, Extreme):
            name, near = ("min", 0.01) if part.statistic == "least" else ("max", 0.99)
            raise InvalidInput(
                f"{name}() is only for per_person. Elsewhere one row decides it, so ask for a "
                f"quantile such as quantile({near})."
            )
