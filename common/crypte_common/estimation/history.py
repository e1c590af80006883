"""Notes on what a dataset's past does to an answer: dropped periods, and earlier revisions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal

from crypte_common.accounting.budget import plain
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.query.conditions import Test
from crypte_common.query.contents import columns_read
from crypte_common.query.plan import Plan
from crypte_common.schema import Schema
from crypte_common.schema.columns import (
    BinnedColumn,
    Column,
    RangeColumn,
    Value,
    ValuesColumn,
    WideColumn,
    fold,
)

_SHOWN = 4


def notes_on_drops(physical: PhysicalPlan) -> Iterator[str]:
    periods = physical.schema.periods
    if periods and (dropped := sorted(physical.named_periods.intersection(periods.dropped))):
        yield f"The dropped periods are not counted: {listed(dropped)}."


def notes_on_revisions(
    physical: PhysicalPlan,
    asked: Schema,
    older: Mapping[Schema, Sequence[str]],
    name_of: Callable[[str], str] = str,
) -> Iterator[str]:
    """`older` has each earlier revision under which some of its rows came, with their periods.

    `name_of` gives what the plans call a column of `asked`.
    """
    affected: dict[str, list[str]] = {}
    for schema, names in older.items():
        for binding in physical.bindings.values():
            for effect in _effects(binding.plan.of_rows, asked, schema, name_of):
                affected.setdefault(effect, []).extend(names)
    for effect, names in affected.items():
        where = f" to {listed(sorted(set(names)))}" if asked.periods else ""
        yield f"Some rows were uploaded{where} {effect}"


def listed(names: Sequence[object]) -> str:
    if len(names) > _SHOWN:
        return f"{names[0]}, {names[1]} and {len(names) - 2:,} more, up to {names[-1]}"
    return ", ".join(map(str, names))


def _effects(
    plan: Plan, asked: Schema, held: Schema, name_of: Callable[[str], str]
) -> Iterator[str]:
    whole, tests = columns_read(plan)
    columns = {name_of(each): each for each in asked.columns.keys() - asked.public_columns}
    for name in sorted(whole.union(test.column for test in tests) & columns.keys()):
        own = None if name in whole else [test for test in tests if test.column == name]
        if (column := columns[name]) not in held.columns:
            yield f"before the column {name} was added. It is NULL in those."
        else:
            yield from _of_column(name, held.columns[column], asked.columns[column], own)


def _of_column(name: str, old: Column, new: Column, tests: list[Test] | None) -> Iterator[str]:
    """`tests` is None if the query reads the column whole."""
    new_nulls = set(map(fold, new.missing or ())) - set(map(fold, old.missing or ())) - {""}
    if codes := sorted(code for code in new_nulls if _may_have_read(old, code)):
        yield f"while {listed(codes)} counted as a value of {name}, and not as NULL."
    if isinstance(old, WideColumn) and isinstance(new, WideColumn):
        low, high = (end - new.span[0] for end in old.span)
        cuts = (cut for test in tests or () for cut in new.cuts(test))
        if old.bounds != new.bounds and (tests is None or any(not low < c <= high for c in cuts)):
            yield f"while {name} was clamped to {plain(old.bounds[0])} to {plain(old.bounds[1])}."
    elif isinstance(old, ValuesColumn) and isinstance(new, ValuesColumn) and old.other is not None:
        known = set(old.declared)
        gained: list[Value | None] = [
            value
            for value in new.declared
            if value != old.other
            and (value not in known or new.aliases.get(str(value)) != old.aliases.get(str(value)))
        ] + [None] * bool(new_nulls)
        if tests is not None:
            slots = {label: slot for slot, label in enumerate(new.labels)}
            verdicts = [new.slots_where(test, truth) for test in tests for truth in (True, False)]
            other = slots[old.other]
            gained = [x for x in gained if any(v[slots[x]] != v[other] for v in verdicts)]
        if gained:
            values = listed(["NULL" if each is None else each for each in gained])
            yield f"under an earlier schema, and may hold {values} as {old.other} in {name}."


def _may_have_read(column: Column, cell: str) -> bool:
    """As a number or a date. Owners' files spell those in many ways."""
    is_whole = cell.removeprefix("-").isdecimal()
    match column:
        case RangeColumn() if is_whole:
            return column.range[0] <= Decimal(cell) <= column.range[1]
        case BinnedColumn() if is_whole and not column.holds_dates:
            return Decimal(column.bins[0]) <= Decimal(cell) < Decimal(column.bins[-1])
        case RangeColumn() | BinnedColumn() | WideColumn():
            return any(map(str.isdecimal, cell))
    return False
