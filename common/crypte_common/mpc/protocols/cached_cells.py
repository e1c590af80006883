"""Shares of scanned tallies, kept in memory so that later queries read only newer uploads.

A share may serve many queries: nothing of it is released without fresh noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from cachetools import Cache, LRUCache

from crypte_common.mpc.shares import Numbers
from crypte_common.planner.allocation import covers
from crypte_common.planner.axes import SlotAxis
from crypte_common.planner.measures import Tally
from crypte_common.query.predicates import (
    Indices,
    Predicate,
    columns_of,
    implies,
    join,
    may_hold,
    parts,
)
from crypte_common.schema import Schema

_CACHE_BYTES = 2**25
_SMALLEST_BYTES = 2**16  # what an entry counts for at least, which bounds their number


@dataclass(frozen=True)
class Cached:
    """A tally over the first `rows` rows of a dataset, until a withdrawal ends the `generation`."""

    dataset_id: str
    generation: int
    rows: int
    tally: Tally
    share: Numbers = field(repr=False, compare=False)

    def can_give(self, wanted: Tally, schema: Schema) -> bool:
        return covers(self.tally, wanted) or self._residue(wanted, schema) is not None

    def give(self, wanted: Tally, schema: Schema) -> Numbers:
        """Its cells filtered, weighted and regrouped, all of which is linear."""
        own = self.tally
        places = dict(
            zip(own.axes, np.indices(own.result_shape).reshape(-1, own.cells), strict=True)
        )
        slots = {axis.column: known[places[axis]] for axis, known in self._plain_axes(schema)}
        groups = np.zeros(own.cells, np.intp)
        for axis in wanted.axes:
            groups = groups * axis.size + (places[axis] if axis in places else axis.groups(slots))
        terms = self.share.mine
        if not covers(own, wanted):
            residue = self._residue(wanted, schema)
            assert residue is not None
            terms = terms * may_hold(residue, slots)
            if (summand := wanted.summand) and not own.summand:
                terms *= summand.weights(slots)
        cells = np.zeros(wanted.cells, np.uint64)
        np.add.at(cells, groups, terms)
        return Numbers(cells, self.share.first)

    def _residue(self, wanted: Tally, schema: Schema) -> Predicate | None:
        """What is left of the wanted filter, if the cells tell all that the tally needs to know."""
        own, asked = parts(self.tally.predicate, True), parts(wanted.predicate, True)
        if not implies(wanted.predicate, self.tally.predicate):
            return None
        residue = join(True, [term for term in asked if term not in own])
        needed = columns_of(residue).union(
            *(a.columns for a in wanted.axes if a not in self.tally.axes)
        )
        if wanted.summand != self.tally.summand:
            if self.tally.summand or not wanted.summand:
                return None
            needed |= wanted.summand.columns
        return residue if needed <= {axis.column for axis, _ in self._plain_axes(schema)} else None

    def _plain_axes(self, schema: Schema) -> Iterator[tuple[SlotAxis, Indices]]:
        """The axes on which no two slots that pass the filter share a group, with those slots."""
        for axis in self.tally.axes:
            if isinstance(axis, SlotAxis):
                every = np.arange(schema.slotted(axis.column).size)
                passing = every[
                    np.broadcast_to(
                        may_hold(self.tally.predicate, {axis.column: every}), every.shape
                    )
                ]
                groups = np.array(axis.group_of_slot)[passing]
                if len(np.unique(groups)) == len(groups):
                    slots = np.zeros(axis.size, np.intp)  # a group that no slot reaches is empty
                    slots[groups] = passing
                    yield axis, slots


class CellCache(LRUCache[str, Cached]):
    def __init__(self) -> None:
        super().__init__(_CACHE_BYTES, lambda entry: max(entry.share.mine.nbytes, _SMALLEST_BYTES))

    def forget(self, dataset_id: str, before: float) -> None:
        """Drop what holds withdrawn rows."""
        for key, entry in self.entries().items():
            if entry.dataset_id == dataset_id and entry.generation < before:
                del self[key]

    def entries(self) -> dict[str, Cached]:
        """A look at all of them that does not count as a use."""
        return {key: Cache.__getitem__(self, key) for key in self}
