"""Revisions of a schema, each of which only adds, and the one schema that queries see of them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from crypte_common import limits
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.model import validating
from crypte_common.schema import Schema
from crypte_common.schema.columns import (
    BOOLEAN_WORDS,
    PERIOD,
    BinnedColumn,
    BooleanColumn,
    Column,
    DateColumn,
    PeriodColumn,
    RangeColumn,
    ValuesColumn,
    WideColumn,
    fold,
)

Periods = tuple[str, ...]


@lru_cache(maxsize=64)
def asked_schema(
    revisions: tuple[Schema, ...], periods: Periods = (), empty: Periods = (), dropped: Periods = ()
) -> Schema:
    """The last revision, with NULL in the columns that older rows lack, and with `period`."""
    first, last = revisions[0], revisions[-1]
    columns = {
        name: column if name in first.columns or column.nullable else column.but(missing=())
        for name, column in last.columns.items()
    }
    if periods:
        columns = {PERIOD: PeriodColumn(periods=periods, empty=empty, dropped=dropped), **columns}
    return last if columns == last.columns else last.but(columns=columns)


def require_usable(revisions: Sequence[Schema], has_periods: bool) -> None:
    """Of the last revision, whether it is the first or follows the others."""
    *earlier, new = revisions
    if len(revisions) > limits.REVISIONS:
        raise LimitExceeded(f"A schema may have at most {limits.REVISIONS} revisions.")
    for name, column in new.columns.items():
        if isinstance(column, PeriodColumn):
            raise InvalidInput(f"{name!r} cannot declare periods. Give the dataset a `period`.")
        if has_periods and fold(name) == PERIOD:
            raise InvalidInput(f"With periods, the name {PERIOD!r} is taken. Rename that column.")
    if earlier and (faults := list(_losses(earlier[-1], new))):
        raise InvalidInput(
            "A revision can only add to the schema, since the rows so far cannot be read again. "
            f"This one {'; '.join(faults)}. Nothing was changed."
        )
    if new.fingerprint in (each.fingerprint for each in earlier):
        raise InvalidInput(
            "This is an earlier revision over again, and uploads could not tell the two apart. "
            "Give it another description."
        )
    with validating("schema, with room for its periods and for NULL in new columns"):
        asked_schema(tuple(revisions), tuple(map(str, range(limits.PERIODS * has_periods))))


def _losses(old: Schema, new: Schema) -> Iterator[str]:
    for setting in ("rows", "person"):
        if getattr(old, setting) != getattr(new, setting):
            yield f"changes `{setting}`"
    for view in old.views:
        if view not in new.views:
            yield f"drops the view {list(view)}"
    for name, column in old.columns.items():
        if name not in new.columns:
            yield f"drops the column {name!r}"
        elif not isinstance(new.columns[name], type(column)):  # a list may become a long one
            yield f"changes the kind of {name!r}"
        else:
            yield from (f"{loss} of {name!r}" for loss in _losses_of(column, new.columns[name]))


def _losses_of(old: Column, new: Column) -> Iterator[str]:
    """The two are of one kind."""
    for setting in ("step", "unit"):
        if getattr(old, setting, None) != getattr(new, setting, None):
            yield f"changes the `{setting}`"
    if old.nullable and not new.nullable:
        yield "drops `missing`"
    else:
        yield from _dropped("spelling of NULL", old.missing or (), new.missing or ())
    yield from _dropped("header", old.headers, new.headers)
    for value, aliases in getattr(old, "aliases", {}).items():
        yield from _dropped("alias", aliases, getattr(new, "aliases", {}).get(value, ()))
    match old, new:
        case ValuesColumn(), ValuesColumn():
            yield from _dropped("value", old.declared, new.declared)
            if old.other not in (None, new.other):
                yield "changes `other`"
        case BooleanColumn(), BooleanColumn():
            if changed := sorted(_redefined(new) - _redefined(old)):
                yield f"changes the meaning of the cell {changed[0]!r}"
        case RangeColumn(), RangeColumn():
            if new.range[0] > old.range[0] or new.range[1] < old.range[1]:
                yield "narrows the range"
        case WideColumn(), WideColumn():
            if new.bounds[0] > old.bounds[0] or new.bounds[1] < old.bounds[1]:
                yield "narrows the bounds"
        case DateColumn(), DateColumn():
            if new.dates[0] > old.dates[0] or new.dates[1] < old.dates[1]:
                yield "narrows the dates"
        case BinnedColumn(), BinnedColumn():
            if not _bins(old) <= _bins(new):
                yield "splits, merges, renames or drops a bin"


def _dropped(what: str, old: Sequence[object], new: Sequence[object]) -> Iterator[str]:
    kept = set(new)
    if lost := [each for each in old if each not in kept]:
        yield f"drops the {what} {lost[0]!r}"


def _redefined(column: BooleanColumn) -> set[str]:
    """The usual words for true and false that it reads as something else."""
    false, true = BOOLEAN_WORDS
    nulls, aliases = column.missing or (), column.aliases
    return {
        word
        for words, others in ((false, aliases.get("true", ())), (true, aliases.get("false", ())))
        for each in (*nulls, *others)
        if (word := fold(str(each))) in words
    }


def _bins(column: BinnedColumn) -> set[tuple[object, ...]]:
    return set(zip(column.declared, column.bins, column.bins[1:], strict=False))
