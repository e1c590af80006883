"""What the names in one SELECT stand for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from sqlglot import exp

from crypte_analytics.sql.syntax import bare, quote, refuse
from crypte_common.errors import InvalidInput
from crypte_common.model import digest
from crypte_common.query.conditions import ALWAYS, ColumnValue, Condition, Expression, IsNull
from crypte_common.schema import Schema
from crypte_common.schema.columns import WideColumn, fold


@dataclass(frozen=True)
class Value:
    """A column, or what a subquery works out."""

    name: str
    of: Expression
    is_whole: bool

    @classmethod
    def of_column(cls, name: str, column: str, schema: Schema) -> Self:
        declared = schema.columns.get(column)
        is_whole = not isinstance(declared, WideColumn) or declared.step % 1 == 0
        return cls(name, ColumnValue(name=column), is_whole)

    @cached_property
    def spelling(self) -> str:
        return digest(self.of.model_dump_json())


@dataclass(frozen=True)
class Id:
    """The person's id, which has no value that a query could read."""

    name: str
    match: str | None = None  # after LEFT JOIN, the column that is NULL where this is
    is_unique: bool = False  # each person has one row

    @property
    def known(self) -> Condition:
        return ~IsNull(column=self.match) if self.match else ALWAYS

    @property
    def spelling(self) -> str:
        return digest("id", self.match or "")


@dataclass(frozen=True)
class JoinedPeriod:
    """It only chooses which rows are joined."""

    name: str
    spelling: str = digest("period")


Named = Value | Id | JoinedPeriod


class Scope:
    def __init__(self, schema: Schema, tables: dict[str, list[Named]], using: bool = False) -> None:
        """With `using`, the tables' ids have one name, which by itself means the first."""
        self.schema, self._using = schema, using
        self._tables = {fold(table): columns for table, columns in tables.items()}
        self._named: dict[str, list[tuple[str, Named]]] = {}
        for table, columns in self._tables.items():
            for each in columns:
                self._named.setdefault(fold(each.name), []).append((table, each))

    @property
    def id_column(self) -> str:
        """What a plan calls the id."""
        assert self.schema.person
        return self.schema.person.id

    def candidates(self, node: exp.Expr) -> list[Named]:
        if not isinstance(node := bare(node), exp.Column):
            return []
        pairs = self._named.get(fold(node.name), ())
        found = [each for table, each in pairs if not node.table or fold(node.table) == table]
        return found[:1] if self._using and all(isinstance(x, Id) for x in found) else found

    def find(self, node: exp.Column) -> Named:
        if node.table and fold(node.table) not in self._tables:
            raise InvalidInput(f"{quote(node)} names a table that is not in FROM.")
        match self.candidates(node):
            case [found]:
                return found
            case []:
                named = (x for t, x in self._tables.items() if fold(node.table) in ("", t))
                known = ", ".join(each.name for columns in named for each in columns)
                hint = " Put text in single quotes." if node.this.args.get("quoted") else ""
                raise InvalidInput(f"No column {node.name!r}. The columns are: {known}.{hint}")
        tables = dict.fromkeys(table for table, _ in self._named[fold(node.name)])
        ways = " or ".join(f"{table}.{node.this.sql()}" for table in tables)
        advice = f"Write {ways}" if len(tables) > 1 else "Give each value a name of its own"
        raise InvalidInput(f"{quote(node)} is ambiguous. {advice}.")

    def value(self, node: exp.Column) -> Value:
        match found := self.find(node):
            case Id():
                refuse(
                    node,
                    "no server can read a person's id. It can be counted, tested for NULL, "
                    "joined on, or grouped by in a subquery",
                )
            case JoinedPeriod():
                refuse(node, f"a join reads one period, so add AND {node.sql()} = '...' to its ON")
        return found

    def id(self, node: exp.Expr) -> Id | None:
        found = self.candidates(node)
        return found[0] if len(found) == 1 and isinstance(found[0], Id) else None


def own_names(schema: Schema) -> list[Named]:
    columns = (Value.of_column(name, name, schema) for name in schema.columns)
    return [*columns, *([Id(schema.person.id)] if schema.person else ())]


def plain_name(node: exp.Expr) -> str | None:
    node = bare(node)
    return fold(node.name) if isinstance(node, exp.Column) and not node.table else None


def unused(stem: str, taken: set[str]) -> str:
    """`taken` holds folded names."""
    name, suffix = stem, 1
    while fold(name) in taken:
        name = f"{stem}_{(suffix := suffix + 1)}"
    return name
