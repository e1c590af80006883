"""Shares of scanned tallies, kept in memory so that later queries read only the rows that are new.

A share may serve many queries: nothing of it is released without fresh noise. A tally is kept in
pieces, each over some of the rows, so that a withdrawal spoils only the pieces that it touches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Self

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

_CACHE_BYTES = 2**27
_SMALLEST_BYTES = 2**16  # what an entry counts for at least, which bounds their number

Parts = tuple[int, ...]
"""The numbers of the parts of uploads that a piece covers. The CSP has no need of them."""
LINKED = "linked "
SPOILT = -1
"""Among a piece's parts, it is in no snapshot, so the piece is never used."""


@dataclass(frozen=True, eq=False)
class Cached:
    dataset_id: str
    rows_id: str
    tally: Tally
    parts: tuple[Parts, ...]
    shares: Numbers = field(repr=False)  # a column of cells for each piece
    snapshot: str | None = None  # the one that its pieces add up to

    def can_give(self, wanted: Tally, schema: Schema) -> bool:
        return covers(self.tally, wanted) or self._residue(wanted, schema) is not None

    def give(self, wanted: Tally, schema: Schema) -> Numbers:
        """From all of its pieces together."""
        return self._derive(self.total, wanted, schema)

    @cached_property
    def total(self) -> Numbers:
        return self.shares.sum(axis=1)

    def keeping(self, groups: Sequence[Sequence[int]]) -> Self:
        """With one piece for each group of its pieces."""
        parts = tuple(tuple(chain(*(self.parts[each] for each in group))) for group in groups)
        merged = [self.shares[:, list(group)].sum(axis=1)[:, None] for group in groups]
        shares = Numbers.concatenate([self.shares[:, :0], *merged], axis=1)
        return replace(self, parts=parts, shares=shares)

    def after(self, earlier: Cached, schema: Schema) -> Self:
        """With the pieces of an entry that can give its tally."""
        given = earlier.shares
        if earlier.tally != self.tally:
            given = earlier._derive(given, self.tally, schema)
        shares = Numbers.concatenate([given, self.shares], axis=1)
        return replace(self, parts=earlier.parts + self.parts, shares=shares)

    def within(self, existing: frozenset[int]) -> Self:
        """With the share of each piece that holds other parts wiped."""
        sound = [existing.issuperset(parts) for parts in self.parts]
        if all(sound):
            return self
        parts = tuple(
            own if is_sound else (*existing.intersection(own), SPOILT)
            for own, is_sound in zip(self.parts, sound, strict=True)
        )
        shares = self.shares.map(lambda mine: mine * np.array(sound))
        return replace(self, parts=parts, shares=shares, snapshot=None)

    def _derive(self, share: Numbers, wanted: Tally, schema: Schema) -> Numbers:
        """Its cells filtered, weighted and regrouped, all of which is linear."""
        own = self.tally
        places = dict(
            zip(own.axes, np.indices(own.result_shape).reshape(-1, own.cells), strict=True)
        )
        slots = {axis.column: known[places[axis]] for axis, known in self._plain_axes(schema)}
        groups = np.zeros(own.cells, np.intp)
        for axis in wanted.axes:
            groups = groups * axis.size + (places[axis] if axis in places else axis.groups(slots))
        terms = share.mine.T
        if not covers(own, wanted):
            residue = self._residue(wanted, schema)
            assert residue is not None
            terms = terms * may_hold(residue, slots)
            if (summand := wanted.summand) and not own.summand:
                terms *= summand.weights(slots)
        cells = np.zeros((wanted.cells, *share.shape[1:]), np.uint64)
        np.add.at(cells, groups, terms.T)
        return Numbers(cells, share.first)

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
        super().__init__(_CACHE_BYTES, lambda entry: max(entry.shares.mine.nbytes, _SMALLEST_BYTES))

    def forget(self, dataset_id: str) -> None:
        for key in self.entries(dataset_id):
            del self[key]

    def forget_linked(self) -> None:
        """Each of their pieces depends on other uploads, even on those of another dataset."""
        for key in [key for key in self if Cache.__getitem__(self, key).rows_id.startswith(LINKED)]:
            del self[key]

    def entries(self, dataset_id: str) -> dict[str, Cached]:
        """A look that does not count as a use."""
        every = ((key, Cache.__getitem__(self, key)) for key in self)
        return {key: entry for key, entry in every if entry.dataset_id == dataset_id}
