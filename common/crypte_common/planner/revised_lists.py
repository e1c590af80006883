"""Whether queries can still read older rows after a revision has renumbered a long list."""

from collections.abc import Sequence

from crypte_common import limits
from crypte_common.errors import LimitExceeded
from crypte_common.model import UNNAMED
from crypte_common.planner.translation import Translation
from crypte_common.query.predicates import Digit, gates_of
from crypte_common.schema import Schema
from crypte_common.schema.columns import CodesColumn
from crypte_common.schema.revisions import asked_schema

_MOST_GATES = limits.GATES // 2  # the rest is left for the query itself


def require_translatable(revisions: Sequence[Schema]) -> None:
    """A revision is for ever, so one that would put older rows out of reach is refused."""
    asked = asked_schema(tuple(revisions))
    for name, column in asked.columns.items():
        if not isinstance(column, CodesColumn):
            continue
        earlier = {
            old.size: (old, held)
            for held in revisions[:-1]
            if isinstance(old := held.columns.get(name), CodesColumn)
        }
        for old, held in earlier.values():
            if not _fits(Translation(asked, held, UNNAMED), name, column.planes):
                raise LimitExceeded(
                    f"{name!r} would have {len(column.declared) - len(old.declared):,} more values "
                    "than in an earlier revision, in too many places of its sorted list: reading "
                    f"older rows would take over half of a query's {limits.GATES:,} gates. Add "
                    "fewer, or put the new list in a new column. Nothing was changed."
                )


def _fits(translation: Translation, name: str, planes: int) -> bool:
    try:
        digits = [translation.predicate(Digit(name, plane, True)) for plane in range(planes)]
    except LimitExceeded:
        return False
    return gates_of(digits) <= _MOST_GATES
