"""All the columns of dicts and frames."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import Any

lazy import narwhals

from crypte.owner.batches import WholeRows
from crypte_common.errors import InvalidInput


def whole_records(records: Sequence[Any]) -> WholeRows:
    names = list(dict.fromkeys(chain.from_iterable(records)))
    return WholeRows(names, cache(lambda index: [each.get(names[index]) for each in records]))


def whole_frame(frame: Any, cells: Callable[[Any], Sequence[object]]) -> WholeRows:
    """pandas puts the label of a margin in the index, so an index of objects comes first."""
    index = narwhals.maybe_get_index(frame)
    labels = [] if index is None or index.dtype.kind != "O" else range(index.nlevels)

    @cache
    def column(place: int) -> Sequence[object]:
        if place < len(labels):
            return list(index.get_level_values(place))  # type: ignore[union-attr]
        try:
            return cells(frame.get_column(frame.columns[place - len(labels)]))
        except InvalidInput:  # it is not uploaded, or its reader would have refused it
            return [None] * len(frame)

    return WholeRows([*[""] * len(labels), *frame.columns], column)
