"""What a chain of operators has selected so far, and the plan that it adds up to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from crypte_common.errors import InvalidInput
from crypte_common.model import validating
from crypte_common.query.conditions import ALWAYS, Condition, all_of, each_test
from crypte_common.query.contents import expressions_in
from crypte_common.query.expressions import Part, columns_in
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

    def columns(self, names: Sequence[str]) -> tuple[str, ...]:
        """The schema's columns behind `names`."""
        if not names or not all(isinstance(name, str) for name in names):
            raise InvalidInput(
                "Name one or more columns, each as an argument of its own. Group by an "
                "expression with .named(...)."
            )
        columns = tuple(each for name in names for each in self.products.get(name, (name,)))
        for name in columns:
            if self.projected is not None and name not in self.projected:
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

    def plan(self, by: Sequence[Grouping], terms: Mapping[str, Term], **more: Any) -> Plan:
        keys = [name_of(grouping) for grouping in by]
        outputs: list[object] = [
            {"name": key, "term": {"kind": "key", "name": key}} for key in keys
        ]
        for name, term in terms.items():
            self._check_term(name, term)
            outputs.append(
                {"name": "count_2" if name == "count" and name in keys else name, "term": term}
            )
        with validating("query"):
            return Plan.model_validate(
                {"dataset": self.dataset, "where": self.where, "by": by, "outputs": outputs, **more}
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
