"""A schema's columns as a form shows and offers them, each name and value with its SQL."""

from crypte_common.accounting.budget import plain
from crypte_common.model import Model, Name
from crypte_common.query.matching import is_number
from crypte_common.query.wording import identifier, literal
from crypte_common.schema import Schema
from crypte_common.schema.columns import BinnedColumn, Column, RangeColumn, Value, WideColumn


class Choice(Model):
    label: str
    sql: str


class ColumnOutline(Model):
    name: Name
    sql: str
    description: str
    nullable: bool
    numeric: bool
    values: tuple[Choice, ...]  # none for a wide number
    limits: tuple[str, str] | None  # of a range or a wide number
    edges: tuple[Choice, ...]  # between bins


def outlines_of(schema: Schema) -> list[ColumnOutline]:
    return [_outline(name, column) for name, column in schema.columns.items()]


def _outline(name: str, column: Column) -> ColumnOutline:
    values = () if isinstance(column, WideColumn) else column.declared
    return ColumnOutline(
        name=name,
        sql=identifier(name),
        description=column.description,
        nullable=column.nullable,
        numeric=all(map(is_number, values)),
        values=tuple(Choice(label=_label(value), sql=literal(value)) for value in values),
        limits=_limits(column),
        edges=_edges(column) if isinstance(column, BinnedColumn) else (),
    )


def _label(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _limits(column: Column) -> tuple[str, str] | None:
    if isinstance(column, WideColumn):
        return plain(column.bounds[0]), plain(column.bounds[1])
    return (str(column.range[0]), str(column.range[1])) if isinstance(column, RangeColumn) else None


def _edges(column: BinnedColumn) -> tuple[Choice, ...]:
    return tuple(
        Choice(
            label=f"{edge} ({column.names[index]})" if column.names else edge,
            sql=literal(edge) if column.holds_dates else edge,
        )
        for index, edge in enumerate(column.bins[1:-1], 1)
    )
