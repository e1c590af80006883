"""The logical plan: the one form of a query, whether it began as SDK calls, SQL or JSON."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from crypte_common import limits
from crypte_common.accounting.budget import Epsilon
from crypte_common.model import OMITTED_IF_EMPTY, DatasetName, Model, Name
from crypte_common.query.conditions import ALWAYS, Condition, Constant
from crypte_common.query.expressions import columns_in
from crypte_common.query.people import EachPerson, Join
from crypte_common.query.picks import AboveThreshold, Pick
from crypte_common.query.terms import (
    Aggregate,
    ByValue,
    Key,
    OfKeys,
    PositiveSize,
    RolledUp,
    Running,
    Size,
    Term,
    Total,
    Winner,
    each_term,
)

Noise = Literal["joint", "independent"]
Planner = Literal[1, 2]
"""Which rules turn plans into measures. An answer keeps those under which it was measured."""
PLANNER: Planner = 2


class Case(Model):
    when: Condition
    then: Constant | None


class Cases(Model):
    """Groups rows by the first case that is true of them, like SQL's CASE."""

    kind: Literal["cases"] = "cases"
    name: Name
    cases: tuple[Case, ...] = Field(min_length=1, max_length=limits.CONDITIONS)
    otherwise: Constant | None = None


class Place(Model):
    """Groups rows by one digit of a number: (steps above its lowest value // unit) % base."""

    kind: Literal["place"] = "place"
    name: Name
    column: Name
    unit: PositiveSize
    base: Annotated[StrictInt, Field(ge=1, le=limits.VALUES_PER_COLUMN)]


Grouping = Name | Annotated[ByValue | Cases | Place, Field(discriminator="kind")]


class Output(Model):
    name: Name
    term: Term
    hidden: bool = False  # there only for `having` or `order_by`


class Ordering(Model):
    output: Name
    descending: bool = False
    nulls_first: bool = True


class Plan(Model):
    """`having`, `order_by`, `offset` and `limit` arrange the noisy outputs, and cost nothing."""

    version: Literal[1] = 1
    dataset: DatasetName
    where: Condition = ALWAYS
    by: tuple[Grouping, ...] = Field((), max_length=limits.GROUPINGS)
    rollup: Size = 0  # how many of the last groupings also get subtotals
    pick: Pick | None = None
    outputs: tuple[Output, ...] = Field(min_length=1, max_length=limits.COLUMNS)
    having: Condition = ALWAYS
    order_by: tuple[Ordering, ...] = Field((), max_length=limits.COLUMNS)
    offset: Size = 0
    limit: Size | None = None
    join: Annotated[Join | None, OMITTED_IF_EMPTY] = None
    people: Annotated[EachPerson | None, OMITTED_IF_EMPTY] = None  # then the rest is about these

    @property
    def reads(self) -> tuple[Join | None, str | None]:
        """The same for two plans that read the same rows of a dataset."""
        return self.join, self.people.model_dump_json() if self.people else None

    @property
    def of_rows(self) -> Plan:
        """Itself. Or, if it is about people, a plan that reads what their values do."""
        if self.people is None:
            return self
        outputs = (Output(name=n, term=each.stand_in) for n, each in self.people.columns.items())
        return Plan(dataset=self.dataset, where=self.people.where, outputs=tuple(outputs))

    @property
    def key_names(self) -> tuple[str, ...]:
        return tuple(name_of(grouping) for grouping in self.by)

    def terms(self) -> Iterator[Term]:
        return each_term(*(output.term for output in self.outputs))

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [output.name for output in self.outputs]
        if len(set(self.key_names)) < len(self.by):
            raise ValueError("a column is grouped twice")
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two outputs are named {name!r}")
        if all(output.hidden for output in self.outputs):
            raise ValueError("no output is shown")
        for ordering in self.order_by:
            if ordering.output not in names:
                raise ValueError(f"cannot order by {ordering.output!r}, which is not an output")
        for term in self.terms():
            used: Iterable[str] = (
                (term.name,) if isinstance(term, Key | RolledUp) else getattr(term, "within", ())
            )
            used = columns_in(term.of) if isinstance(term, OfKeys) else used
            if ungrouped := set(used) - set(self.key_names):
                raise ValueError(f"{min(ungrouped)!r} is used as a key, but it is not grouped")
        return self

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        kinds = {type(term) for term in self.terms()}
        aggregates = any(issubclass(kind, Aggregate) for kind in kinds)
        grouping = self.pick.grouping if self.pick else "allowed"
        shows_winners = bool(self.pick and self.pick.shows_winners)
        rules = {
            "the query measures nothing: ask for an aggregate such as COUNT(*)": (
                not aggregates and not self.pick
            ),
            "a selection shows only its keys and winners": self.pick
            and (aggregates or self.rollup or Total in kinds),
            "a dataset cannot be joined with itself": (
                self.join and self.join.dataset == self.dataset
            ),
            "a sparse vector reads one dataset's own rows, with no join or subquery": (
                isinstance(self.pick, AboveThreshold) and (self.join or self.people)
            ),
            "winners are shown as they are, by every selection but the top groups": (
                shows_winners != (Winner in kinds)
                or (shows_winners and (kinds - {Key, Winner} or self.having != ALWAYS))
            ),
            "this selection needs a grouping": grouping == "needed" and not self.by,
            "this selection takes no grouping": grouping == "none" and self.by,
            "the rollup covers more groupings than there are": self.rollup > len(self.by),
            "a running total needs exactly one grouping, besides those that it stays within": any(
                isinstance(term, Running) and len(term.along(self.key_names)) != 1
                for term in self.terms()
            ),
            "a window cannot be combined with HAVING or ROLLUP": (
                kinds & {Running, Total} and (self.rollup or self.having != ALWAYS)
            ),
        }
        for rule, is_broken in rules.items():
            if is_broken:
                raise ValueError(rule)
        return self


class Weighted(Model):
    plan: Plan
    weight: Epsilon = Decimal(1)


class TableSet(Model):
    """Plans that are measured together, under one charge. A single query is a set of one."""

    tables: dict[Name, Weighted] = Field(min_length=1, max_length=limits.TABLES)
    nonnegative: bool = False
    planner: Planner = Field(1, exclude_if=lambda planner: planner == 1)

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(tables={SINGLE: Weighted(plan=plan)}, planner=PLANNER)

    @property
    def dataset(self) -> str:
        return next(iter(self.tables.values())).plan.dataset

    @property
    def join(self) -> Join | None:
        return next(iter(self.tables.values())).plan.join

    @property
    def people(self) -> EachPerson | None:
        return next(iter(self.tables.values())).plan.people

    @property
    def sparse_vector(self) -> AboveThreshold | None:
        """If this is a question of a sparse-vector session."""
        picks = (table.plan.pick for table in self.tables.values())
        return next((pick for pick in picks if isinstance(pick, AboveThreshold)), None)

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        if self.sparse_vector and len(self.tables) > 1:
            raise ValueError("a question of a sparse vector cannot be part of a table set")
        if any(table.plan.dataset != self.dataset for table in self.tables.values()):
            raise ValueError("the tables of a set must all be of one dataset")
        return self


SINGLE = "query"
"""The name of the table in a set of one."""


def name_of(grouping: Grouping) -> str:
    return grouping if isinstance(grouping, str) else grouping.name
