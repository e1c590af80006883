"""What a revision of a schema adds, in an owner's words."""

from collections.abc import Iterator, Sequence

from crypte_common.accounting.budget import plain
from crypte_common.schema import Schema
from crypte_common.schema.columns import Column, DateColumn, DigitsColumn, RangeColumn, WideColumn

_SHOWN = 12


def additions(old: Schema, new: Schema) -> Iterator[str]:
    for name, column in new.columns.items():
        if name not in old.columns:
            yield f"the column {name!r}"
        else:
            yield from (f"{each} for {name!r}" for each in _to_column(old.columns[name], column))
    yield from (f"the view {list(view)}" for view in new.views if view not in old.views)


def _to_column(old: Column, new: Column) -> Iterator[str]:
    if isinstance(old, DigitsColumn) or isinstance(new, DigitsColumn):
        if isinstance(new, WideColumn) and getattr(old, "bounds", None) != new.bounds:
            yield f"the wider bounds {plain(new.bounds[0])} to {plain(new.bounds[1])}"
        if isinstance(new, DateColumn) and getattr(old, "dates", None) != new.dates:
            yield f"the wider dates {new.dates[0]} to {new.dates[1]}"
    elif isinstance(new, RangeColumn):
        if old.declared != new.declared:
            yield f"the wider range {new.range[0]} to {new.range[1]}"
    else:
        yield from _gained("value", old.declared, new.declared)
    if new.nullable and not old.nullable:
        yield "NULL"
    yield from _gained("header", old.headers, new.headers)
    spellings = "aliases", "other"
    if (old.missing or ()) != (new.missing or ()) or any(
        getattr(old, each, None) != getattr(new, each, None) for each in spellings
    ):
        yield "more spellings"


def _gained(noun: str, old: Sequence[object], new: Sequence[object]) -> Iterator[str]:
    known = set(old)
    if gained := [each for each in new if each not in known]:
        more = f" and {len(gained) - _SHOWN:,} more" * (len(gained) > _SHOWN)
        yield f"the {noun}{'s' * (len(gained) > 1)} {', '.join(map(repr, gained[:_SHOWN]))}{more}"
