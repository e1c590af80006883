"""A subquery that is grouped by the id alone, and so has one row for each person."""

from sqlglot import exp

from crypte_analytics.sql.aggregates import counted_rows
from crypte_analytics.sql.expressions import Expressions
from crypte_analytics.sql.groupings import keys_of, selected
from crypte_analytics.sql.names import Id, Named, Scope, Value, plain_name, unused
from crypte_analytics.sql.sources import Rows
from crypte_analytics.sql.syntax import bare, refuse
from crypte_common import limits
from crypte_common.errors import InvalidInput
from crypte_common.planner.linked_rows import PersonTable
from crypte_common.query.conditions import (
    ALWAYS,
    ColumnValue,
    Condition,
    Expression,
    IsNull,
    Truth,
    all_of,
)
from crypte_common.query.expressions import about, call, each_part
from crypte_common.query.people import EachPerson, PersonStatistic, PersonValue
from crypte_common.schema.columns import PERIOD, fold

_OF_NUMBERS: dict[type[exp.Expr], PersonStatistic] = {
    exp.Sum: "sum",
    exp.Min: "least",
    exp.Max: "greatest",
}
_OF_TRUTHS: dict[type[exp.Expr], PersonStatistic] = {
    exp.CountIf: "sum",  # as in DuckDB, it is NULL if the condition is never known
    exp.LogicalAnd: "least",
    exp.LogicalOr: "greatest",
}


def is_by_person(select: exp.Select, scope: Scope) -> bool:
    ids = [scope.id(selected(key, select, scope)) for key in keys_of(select)]
    return bool(ids) and all(each and not each.match for each in ids)


class People(Expressions):
    """Its expressions are over aggregates of one person's rows, which become columns."""

    def __init__(self, select: exp.Select, table: str, rows: Rows) -> None:
        super().__init__(rows.values.scope)
        if len(select.expressions) > limits.COLUMNS:
            raise InvalidInput(f"A subquery may have at most {limits.COLUMNS} outputs.")
        self._each_row = rows.values
        self._columns: dict[str, PersonValue] = {}
        self._names: list[Named] = []
        self._aliases = {id(bare(item.unalias())): item.alias for item in select.expressions}
        for item in select.expressions:
            self._names.append(self._named(item))
        having = select.args.get("having")
        self.having = self.conditions.read(having.this) if having else ALWAYS
        columns = self._columns or {self._name("count"): PersonValue(statistic="count")}
        self.table = EachPerson(where=rows.where, columns=columns)
        schema = PersonTable(self.table, self.scope.schema).schema
        self.outer_scope = Scope(schema, {table: [each for each in self._names if each.name]})

    def is_whole(self, node: exp.Expr, truncates: bool) -> bool:
        match node:
            case exp.Column():
                return self._earlier(node).is_whole
            case exp.Filter():
                return self.is_whole(node.this, truncates)
            case exp.AggFunc() if type(node) in _OF_NUMBERS:
                return self._each_row.is_whole(node.this, truncates)
            case exp.AggFunc():
                return not isinstance(node, exp.Avg)
        return super().is_whole(node, truncates)

    def _named(self, item: exp.Expr) -> Named:
        node = bare(item.unalias())
        if (found := self.scope.id(node)) and not found.match:
            return Id(item.alias or found.name, is_unique=True)
        list(each_part(value := self.read(node)))  # an alias can double the one before
        return Value(item.alias, value, self.is_whole(node, truncates=False))

    def _read(self, node: exp.Expr, as_key: bool, truncates: bool) -> Expression:
        match node := bare(node):
            case exp.Column():
                return self._earlier(node).of
            case exp.AggFunc() | exp.Filter() | exp.WithinGroup() | exp.Window():
                return self._aggregate(node, ALWAYS, self._aliases.get(id(node), ""))
        return super()._read(node, as_key, truncates)

    def _earlier(self, node: exp.Column) -> Value:
        """The output that a name outside any aggregate refers to."""
        match [each for each in self._names if fold(each.name) == plain_name(node)]:
            case [Value() as found]:
                return found
            case [_, _, *_]:
                refuse(node, "two outputs of the subquery have this name")
        name = self.scope.value(node).name
        raise InvalidInput(f"A person can have many rows, so {name!r} must be in an aggregate.")

    def _aggregate(self, node: exp.Expr, only: Condition, alias: str) -> Expression:
        def column(statistic: PersonStatistic, of: Expression, name: str = alias) -> Expression:
            return self._column(PersonValue(statistic=statistic, of=of, only=only), name)

        def count(test: Condition, name: str = alias) -> Expression:
            return self._column(PersonValue(statistic="count", only=all_of(only, test)), name)

        rows = self._each_row
        match node:
            case exp.Filter():
                test = rows.conditions.read(node.expression.this)
                return self._aggregate(bare(node.this), all_of(only, test), alias)
            case exp.Count(this=exp.Distinct(expressions=[value])):
                return column("distinct", rows.read(value))
            case exp.Count() if node.this and not isinstance(node.this, exp.Distinct):
                return count(counted_rows(node.this, rows))
            case exp.Avg():
                of = rows.read(node.this)
                return call("/", column("sum", of, ""), count(~IsNull(**about(of)), ""))
            case _ if type(node) in _OF_NUMBERS:
                return column(_OF_NUMBERS[type(node)], rows.read(node.this))
            case _ if type(node) in _OF_TRUTHS:
                return column(_OF_TRUTHS[type(node)], Truth(of=rows.conditions.read(node.this)))
        refuse(
            node,
            "the aggregates for each person are COUNT, COUNT_IF, SUM, AVG, MIN, MAX, BOOL_OR, "
            "BOOL_AND and COUNT(DISTINCT x)",
        )

    def _column(self, value: PersonValue, alias: str) -> Expression:
        name = next((name for name, each in self._columns.items() if each == value), None)
        if name is None:
            self._columns[name := self._name(alias or value.statistic)] = value
        return ColumnValue(name=name)

    def _name(self, stem: str) -> str:
        return unused(stem, set(map(fold, (*self._columns, PERIOD, self.scope.id_column))))

    def _is_flag(self, subject: Expression) -> bool:
        return False  # no value of a person is a list of 0 and 1
