"""A schema's columns as a form shows and offers them, each name and value with its SQL."""

from crypte_common.accounting.budget import plain
from crypte_common.model import Model, Name
from crypte_common.query.matching import is_number
from crypte_common.query.wording import identifier, literal
from crypte_common.schema.columns import (
    BinnedColumn,
    CodesColumn,
    Column,
    DateColumn,
    DigitsColumn,
    PeriodColumn,
    RangeColumn,
    Value,
    WideColumn,
)
from crypte_common.wire.datasets import DatasetInfo


class Choice(Model):
    label: str
    sql: str


class ColumnOutline(Model):
    name: Name
    sql: str
    description: str
    nullable: bool
    numeric: bool
    values: tuple[Choice, ...]  # none for a wide number, a date or a long list
    limits: tuple[str, str] | None  # of those, and of a range
    unlisted: int  # the values of a long list
    is_date: bool
    edges: tuple[Choice, ...]  # between bins, or the periods
    is_period: bool
    added: bool  # by a revision


def outlines_of(info: DatasetInfo) -> list[ColumnOutline]:
    added = info.definition.columns.keys() - info.revisions[0].columns.keys()
    return [
        _outline(name, each, name in added) for name, each in info.asked_schema().columns.items()
    ]


def _outline(name: str, column: Column, added: bool) -> ColumnOutline:
    values = () if isinstance(column, DigitsColumn) else column.declared
    edges = _edges(column) if isinstance(column, BinnedColumn) else ()
    if isinstance(column, PeriodColumn):
        values = tuple(each for each in values if each not in column.dropped) or values
    listed = () if isinstance(column, CodesColumn) else values
    choices = tuple(Choice(label=_label(value), sql=literal(value)) for value in listed)
    return ColumnOutline(
        name=name,
        sql=identifier(name),
        description=column.description,
        nullable=column.nullable,
        numeric=not isinstance(column, DateColumn) and all(map(is_number, values)),
        values=choices,
        limits=_limits(column),
        unlisted=len(values) - len(listed),
        is_date=isinstance(column, DateColumn),
        edges=choices if isinstance(column, PeriodColumn) else edges,
        is_period=isinstance(column, PeriodColumn),
        added=added,
    )


def _label(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _limits(column: Column) -> tuple[str, str] | None:
    if isinstance(column, WideColumn):
        return plain(column.bounds[0]), plain(column.bounds[1])
    if isinstance(column, DateColumn):
        return str(column.dates[0]), str(column.dates[1])
    if isinstance(column, CodesColumn):
        return str(column.declared[0]), str(column.declared[-1])
    return (str(column.range[0]), str(column.range[1])) if isinstance(column, RangeColumn) else None


def _edges(column: BinnedColumn) -> tuple[Choice, ...]:
    return tuple(
        Choice(
            label=f"{edge} ({column.names[index]})" if column.names else edge,
            sql=literal(edge) if column.holds_dates else edge,
        )
        for index, edge in enumerate(column.bins[1:-1], 1)
    )
