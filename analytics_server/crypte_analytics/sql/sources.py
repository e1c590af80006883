"""The rows that a SELECT reads: its FROM, its JOIN and its WHERE."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import TypeAdapter
from sqlglot import exp

from crypte_analytics.sql.conditions import operands
from crypte_analytics.sql.expressions import Expressions
from crypte_analytics.sql.names import Id, JoinedPeriod, Named, Scope, Value, own_names
from crypte_analytics.sql.syntax import bare, constant, refuse
from crypte_common.errors import InvalidInput
from crypte_common.model import DatasetName, validating
from crypte_common.planner.linked_rows import joined_schema, person_of
from crypte_common.query.conditions import ALWAYS, Condition, all_of
from crypte_common.query.people import Join
from crypte_common.schema import Schema
from crypte_common.schema.columns import fold

_DATASET_NAME = TypeAdapter(DatasetName)
_IS_OUTER = {("", ""): False, ("", "INNER"): False, ("LEFT", ""): True, ("LEFT", "OUTER"): True}


@dataclass(frozen=True)
class Rows:
    values: Expressions
    where: Condition
    join: Join | None = None

    @classmethod
    def of(cls, select: exp.Select, scope: Scope) -> Rows:
        values, where = Expressions(scope), select.args.get("where")
        return cls(values, values.conditions.read(where.this) if where else ALWAYS)


class Source:
    """A dataset, or two that are joined."""

    def __init__(self, select: exp.Select) -> None:
        self._select, self._table = select, source_of(select)
        self.dataset = _dataset(self._table, "FROM takes a dataset, or one subquery that groups it")
        self.join: Join | None = None
        if joins := select.args.get("joins"):
            self._clause, *more = joins
            if more:
                refuse(more[0], "a query has one JOIN at most")
            self.join = self._joined(self._clause)

    def rows(self, schema: Schema, right: Schema | None) -> Rows:
        if self.join is None:
            return Rows.of(
                self._select, Scope(schema, {self._table.alias_or_name: own_names(schema)})
            )
        assert right
        values = Expressions(scope := self._scope(schema, right, self.join))
        on = self._besides_ids(scope, schema, right)
        where = list(_conjuncts(clause.this)) if (clause := self._select.args.get("where")) else []
        # After LEFT JOIN, WHERE also drops rows without a match, and ON does not.
        choosing, filters = (on, where) if self.join.outer else (on + where, [])
        periods = [_period(each, scope) for each in choosing]
        if len(named := set(periods) - {None}) > 1:
            refuse(self._clause, f"a join reads one period of {self.join.dataset!r}")
        others = [each for each, period in zip(choosing, periods, strict=True) if period is None]
        if others and self.join.outer:
            refuse(
                others[0],
                "the ON of a LEFT JOIN takes only the ids and a period. Put other conditions in "
                "FILTER or CASE, or in WHERE to drop rows",
            )
        join = Join(**dict(self.join) | {"period": next(iter(named), None)})
        return Rows(values, all_of(*map(values.conditions.read, others + filters)), join)

    def _joined(self, clause: exp.Join) -> Join:
        outer = _IS_OUTER.get((clause.side, clause.kind))
        if outer is None or clause.method or not any(map(clause.args.get, ("on", "using"))):
            refuse(clause, "write JOIN or LEFT JOIN, with USING (id) or ON a.id = b.id")
        dataset = _dataset(clause.this, "JOIN takes the name of a dataset")
        if dataset == self.dataset:
            refuse(clause, "JOIN takes another dataset. To compare a person's rows, group by id")
        if fold(clause.this.alias_or_name) == fold(self._table.alias_or_name):
            refuse(clause, "the two datasets need different aliases")
        return Join(dataset=dataset, outer=outer)

    def _scope(self, left: Schema, right: Schema, join: Join) -> Scope:
        private = [name for name in right.columns if name not in right.public_columns]
        # All the columns of two wide datasets would not fit in one schema.
        written = {fold(each.name) for each in self._select.find_all(exp.Column)}
        read = [name for name in private if fold(name) in written] or private[:1]
        narrowed = right.but(columns={name: right.columns[name] for name in read}, views=())
        schema, own_id = joined_schema(left, narrowed, join), person_of(right).id
        added: list[Named] = [Value.of_column(x, join.name_of(x), schema) for x in private]
        added += map(JoinedPeriod, right.public_columns)
        added.append(Id(own_id, join.name_of(own_id) if join.outer else None))
        tables = {
            self._table.alias_or_name: own_names(left),
            self._clause.this.alias_or_name: added,
        }
        return Scope(schema, tables, using=bool(self._clause.args.get("using")))

    def _besides_ids(self, scope: Scope, left: Schema, right: Schema) -> list[exp.Expr]:
        """The conditions of the join, without the one that it must have."""
        ids = person_of(left).id, person_of(right).id
        using, on = map(self._clause.args.get, ("using", "on"))
        if using:
            if not on and len(using) == 1 and set(map(fold, ids)) == {fold(using[0].name)}:
                return []
        else:
            conditions = list(_conjuncts(on))
            others = [each for each in conditions if not _links(each, scope)]
            if len(others) < len(conditions):
                return others
        first, second = (
            exp.column(name, table.alias_or_name).sql()
            for name, table in zip(ids, (self._table, self._clause.this), strict=True)
        )
        refuse(self._clause, f"datasets are joined on their ids, so write ON {first} = {second}")


def source_of(select: exp.Select) -> exp.Expr:
    if (clause := select.args.get("from_")) is None:
        raise InvalidInput("The query needs FROM and the name of a dataset.")
    source: exp.Expr = clause.this
    return source


def _dataset(table: exp.Expr, rule: str) -> str:
    if not (isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier)):
        refuse(table, rule)
    with validating("dataset name"):
        return _DATASET_NAME.validate_python(table.name.lower())


def _conjuncts(node: exp.Expr) -> Iterator[exp.Expr]:
    if isinstance(node := bare(node), exp.And):
        for each in operands(node):
            yield from _conjuncts(each)
    else:
        yield node


def _sides(node: exp.Expr) -> tuple[exp.Expr, ...]:
    return (bare(node.this), bare(node.expression)) if isinstance(node, exp.EQ) else ()


def _links(node: exp.Expr, scope: Scope) -> bool:
    """Whether it equates the two ids. They can be alike in all but their table."""
    found = [scope.find(side) for side in _sides(node) if isinstance(side, exp.Column)]
    return [type(each) for each in found] == [Id, Id] and found[0] is not found[1]


def _period(node: exp.Expr, scope: Scope) -> str | None:
    """That of the joined dataset, if the condition names it."""
    for column, text in (sides, sides[::-1]) if (sides := _sides(node)) else ():
        if [type(each) for each in scope.candidates(column)] == [JoinedPeriod]:
            if not isinstance(period := constant(text), str):
                refuse(node, "a period is a text, so put it in quotes")
            return period
    return None
