"""Rows in the order of their people's hashed ids, with a run of `max_rows` for each person."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from crypte.owner.cells.codes import Codes
from crypte_common.encoding.masked_rows import Ids

BLANK = -1


class Runs:
    """The order is known only after the last row. Until then the real rows wait in memory."""

    def __init__(self, columns: int, max_rows: int) -> None:
        self._max_rows = max_rows
        self._columns: list[list[NDArray[np.integer]]] = [[] for _ in range(columns)]
        self._ids: list[Ids] = []

    def add(self, codes: Codes, ids: Ids) -> None:
        self._ids.append(ids)
        for pieces, own in zip(self._columns, codes, strict=True):
            pieces.append(own.astype(np.min_scalar_type(-1 - int(own.max(initial=0)))))

    def laid_out(self, step: int) -> tuple[Ids, Iterator[Codes]]:
        """The people's ids, and their rows with the blanks, `step` at a time."""
        ids = _taken(self._ids)
        order = ids.argsort(kind="stable")
        people, counts = np.unique(ids, return_counts=True)
        return people, self._blocks(order, counts, step)

    def _blocks(
        self, order: NDArray[np.intp], counts: NDArray[np.intp], step: int
    ) -> Iterator[Codes]:
        columns = [_taken(pieces) for pieces in self._columns]
        firsts, rows = counts.cumsum() - counts, len(counts) * self._max_rows
        for start in range(0, rows, step):
            person, nth = np.divmod(np.arange(start, min(start + step, rows)), self._max_rows)
            real = nth < counts[person]
            sources = order[(firsts[person] + nth)[real]]
            codes = np.full((len(columns), len(real)), BLANK)
            for own, column in zip(codes, columns, strict=True):
                own[real] = column[sources]
            yield codes


def _taken[Number: np.integer](pieces: list[NDArray[Number]]) -> NDArray[Number]:
    """Empties the list, so that no more than one column is ever held twice."""
    whole = np.concatenate(pieces)
    pieces.clear()
    return whole
