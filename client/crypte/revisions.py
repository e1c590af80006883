"""What a revision adds to a schema, in words."""

import json
from collections.abc import Iterator
from typing import Any

from crypte_common.schema import Schema

_SHOWN = 12
_PAIRS = "range", "bounds", "dates"


def additions(old: Schema, new: Schema) -> Iterator[str]:
    """`new` must be a revision of `old`."""
    for name, column in new.columns.items():
        if name not in old.columns:
            files = "may lack it" if column.nullable else "must have it"
            yield f"New column {name}: it is NULL in the rows so far, and files {files}."
            continue
        before = old.columns[name].model_dump(mode="json")
        for key, value in column.model_dump(mode="json").items():
            if value != before.get(key):
                yield f"Column {name}: {_change(key, before.get(key), value)}."
    for view in new.views:
        if view not in old.views:
            yield f"New view: {', '.join(view)}."
    if new.description != old.description:
        yield "New description."


def _change(key: str, before: Any, after: Any) -> str:
    if key in _PAIRS:
        return f"{key} {after[0]} to {after[1]}, in place of {before[0]} to {before[1]}"
    if key == "missing" and before is None:
        return "NULL is allowed" + (f", also as {_listed(after)}" if after else "")
    if isinstance(after, dict):
        before, after = ([a for each in d.values() for a in each] for d in (before, after))
    if not isinstance(after, list):
        return f"`{key}` is {_listed([after])}"
    known = set(before or ())
    added = [each for each in after if each not in known]
    return f"`{key}` gains {_listed(added)}" if added else f"`{key}` has another order"


def _listed(items: list[Any]) -> str:
    more = f" and {len(items) - _SHOWN:,} more" * (len(items) > _SHOWN)
    return ", ".join(json.dumps(each, ensure_ascii=False) for each in items[:_SHOWN]) + more
