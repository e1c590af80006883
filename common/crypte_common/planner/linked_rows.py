"""The rows that a plan reads: a dataset's own, joined with another's, or one for each person.

Both servers derive them from the plan and the schemas, and so the bounds of each person's values.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Self

from crypte_common import limits
from crypte_common.errors import InvalidInput
from crypte_common.model import validating
from crypte_common.planner.axes import inner_axis
from crypte_common.planner.row_values import RowValues
from crypte_common.planner.summands import Summand
from crypte_common.query.conditions import ALWAYS, Expression, IsNull, all_of
from crypte_common.query.contents import names_read
from crypte_common.query.expressions import about, name_for
from crypte_common.query.forms import Digits, Form, binary, too_many_gates
from crypte_common.query.narrowing import Given
from crypte_common.query.numbers import Number
from crypte_common.query.operations import kind
from crypte_common.query.people import EachPerson, Join, PersonStatistic, PersonValue
from crypte_common.query.plan import Plan
from crypte_common.query.predicates import Predicate, gates_of, join
from crypte_common.query.terms import ByValue
from crypte_common.schema import Person, Schema
from crypte_common.schema.columns import (
    PERIOD,
    BooleanColumn,
    Column,
    DateColumn,
    PeriodColumn,
    WideColumn,
)

_COPIED_WHOLE = 256  # planes; of a wider dataset, a join takes only the columns that it reads
_PERIOD_LISTS = "periods", "empty", "dropped"
_MATCHED = BooleanColumn(boolean=True, missing=())


@dataclass(frozen=True)
class BoundValue:
    """What each row gives to one of its person's values."""

    statistic: PersonStatistic
    counted: Predicate
    # Of a sum's term modulo 2^n, of the steps above the lower bound, or of a distinct value's code.
    digits: Digits
    column: WideColumn | DateColumn | BooleanColumn
    codes: int = 0  # how many distinct values there can be


class PersonTable:
    """`EachPerson`, bound to the rows that it sums up."""

    def __init__(self, people: EachPerson, rows: Schema) -> None:
        self.people, self.row_values = people, RowValues(rows)
        self.where, person = self.row_values.predicate(people.where), person_of(rows)
        periods = _periods_within(rows, self.where)
        with_rows = len(set(periods.periods) - set(periods.empty)) if periods else 1
        self._most_rows = person.max_rows * max(1, with_rows)
        if periods and PERIOD in people.columns:
            raise InvalidInput(f"The name {PERIOD!r} is taken. Give that value another.")
        with validating("value for each person"):
            self.values = {name: self._bind(each) for name, each in people.columns.items()}
            columns: dict[str, Column] = {PERIOD: periods} if periods else {}
            columns |= {name: each.column for name, each in self.values.items()}
            self.schema = Schema(columns=columns, person=person)
        facts = (x for each in self.values.values() for x in (each.counted, *each.digits))
        if gates_of(facts) > limits.GATES:
            raise too_many_gates()

    def _bind(self, value: PersonValue) -> BoundValue:
        conditions = self.people.where, value.only
        counted = self.row_values.predicate(all_of(*conditions))
        scope = tuple(Given(each) for each in conditions if each != ALWAYS)
        if value.of is None:
            column = self._count(self._most_rows, counted)
            return BoundValue("count", counted, binary(Form(1), column.digits), column)
        if value.statistic == "distinct":
            known = self.row_values.predicate(~IsNull(**about(value.of)))
            counted = join(True, [counted, known])
            axis = inner_axis(ByValue(name="value", of=value.of), self.row_values, counted, scope)
            column = self._count(min(self._most_rows, axis.size), counted)
            return BoundValue("distinct", counted, tuple(axis.code_bits()), column, axis.size)
        subject = self.row_values.value(value.of, scope)
        if value.statistic != "sum" and isinstance(subject, Number) and subject.is_date:
            number = subject
        else:
            own = Summand.of_expression(value.of, self.row_values, scope)
            known = self.row_values.number(value.of, scope).known
            number = Number(own.form, own.low, own.high, own.step, known)
        counted = join(True, [counted, number.known])
        missing = None if counted == self.where else ()
        if value.statistic == "sum":
            ends = [
                end * rows for end in (number.low, number.high) for rows in (1, self._most_rows)
            ]
            column = _wide(value.of, min(ends), max(ends), number.step, missing)
            return BoundValue("sum", counted, binary(number.form, column.digits), column)
        if kind(subject) == "boolean":
            truth = BooleanColumn(boolean=True, missing=missing)
            return BoundValue(value.statistic, counted, binary(number.form, 1), truth)
        ordered: WideColumn | DateColumn
        if number.is_date:
            first, last = map(date.fromordinal, (number.low, max(number.high, number.low + 1)))
            ordered = DateColumn(dates=(first, last), missing=missing)
        else:
            ordered = _wide(value.of, number.low, number.high, number.step, missing)
        digits = binary(number.form - number.low, ordered.digits)
        return BoundValue(value.statistic, counted, digits, ordered)

    def _count(self, most: int, counted: Predicate) -> WideColumn:
        least = int(counted == self.where and most > 1)
        return WideColumn(bounds=(Decimal(least), Decimal(max(most, 1))))


def _wide(
    of: Expression, low: int, high: int, step: Fraction, missing: tuple[()] | None
) -> WideColumn:
    if 10**9 % step.denominator:
        raise InvalidInput(
            f"A person's value has at most 9 decimal places. Put ROUND around {name_for(of)}."
        )
    unit = Decimal(f"{math.floor(step * 10**9)}e-9")
    return WideColumn(bounds=(low * unit, max(high, low + 1) * unit), step=unit, missing=missing)


def _periods_within(schema: Schema, where: Predicate) -> PeriodColumn | None:
    """Those that a filter allows. They stay in a table of people, since they are what pays."""
    if (column := schema.periods) is None:
        return None
    if not (named := schema.periods_allowed_by(where)):
        raise InvalidInput("No row of any period can meet the filter, so there are no people.")
    fields = {name: [x for x in getattr(column, name) if x in named] for name in _PERIOD_LISTS}
    return column.but(**fields)


@dataclass(frozen=True, eq=False)
class View:
    rows: Schema  # the dataset's, with the columns that a join adds
    join: Join | None = None
    right: Schema | None = None  # those columns under their own names, and the match as its id
    table: PersonTable | None = None

    @classmethod
    def of(cls, plans: Collection[Plan], asked: Schema, right: Schema | None = None) -> Self:
        """`right` is what queries see of the dataset that the plans join."""
        plan, *others = plans
        if any(each.reads != plan.reads for each in others):
            raise InvalidInput("The tables of a set must all have the same join and subquery.")
        if plan.join:
            assert right
            read = {name for each in plans for name in names_read(each.of_rows)}
            right = _copied(right, plan.join, read)
            asked = joined_schema(asked, right, plan.join)
        table = PersonTable(plan.people, asked) if plan.people else None
        if table and table.schema.periods and any(PERIOD in names_read(each) for each in plans):
            raise InvalidInput("A person has no one period. Filter on it inside the subquery.")
        return cls(asked, plan.join, right if plan.join else None, table)

    @property
    def schema(self) -> Schema:
        """What the plans are bound to."""
        return self.table.schema if self.table else self.rows


def person_of(schema: Schema) -> Person:
    if not (schema.person and schema.rows):
        lack = "keeps no rows (rows = false)" if schema.person else "declares no `person`"
        raise InvalidInput(f"The schema {lack}, so the servers cannot tell people apart.")
    return schema.person


def joined_schema(left: Schema, right: Schema, by: Join) -> Schema:
    """`left`, with the columns of `right` under the names that `by` gives them."""
    _require_joinable(person_of(left), person_of(right), by)
    if clash := next(filter(by.adds, left.columns), None):
        raise InvalidInput(f"The column {clash!r} has a name that the join needs for itself.")
    added = {by.name_of(name): each for name, each in joined_columns(right, by).items()}
    with validating("join"):
        return left.with_columns(added)


def joined_columns(right: Schema, by: Join) -> dict[str, Column]:
    """In the order of their planes. The last tells a match."""
    own = {
        name: column.but(missing=()) if by.outer and not column.nullable else column
        for name, column in right.columns.items()
        if name not in right.public_columns
    }
    return own | {person_of(right).id: _MATCHED}


def _copied(right: Schema, by: Join, read: Collection[str]) -> Schema:
    columns = {n: each for n, each in right.columns.items() if n not in right.public_columns}
    if sum(each.planes for each in columns.values()) > _COPIED_WHOLE:
        narrowest = min(columns, key=lambda name: columns[name].planes)  # a schema needs one
        wanted = [name for name in columns if by.name_of(name) in read] or [narrowest]
        columns = {name: columns[name] for name in wanted}
    return right.but(columns=columns, views=())


def _require_joinable(left: Person, right: Person, by: Join) -> None:
    if not left.register_name or left.id_rules != right.id_rules:
        raise InvalidInput(
            f"To be joined with {by.dataset!r}, both schemas need the same `register`, "
            "`case_matters` and `zeros_matter` in `person`."
        )
    if right.max_rows > 1:
        raise InvalidInput(
            f"{by.dataset!r} has up to {right.max_rows:,} rows for each person. The dataset after "
            "JOIN must have `max_rows = 1`: if the other has, let them change places."
        )
