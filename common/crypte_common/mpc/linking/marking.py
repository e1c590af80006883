"""Marks on the nth row of each person in each cell. A count of those rows is one of people."""

from collections.abc import AsyncIterator, Sequence
from functools import partial

import numpy as np

from crypte_common.encoding.masked_rows import Planes
from crypte_common.model import digest
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.integers import (
    constants,
    either,
    exceeds,
    folded,
    one_hot,
    plus,
    running,
)
from crypte_common.mpc.circuits.records import Records, bits_of, combined, records_of
from crypte_common.mpc.linking.link import Link
from crypte_common.mpc.linking.rows import Rows
from crypte_common.mpc.linking.stage import Stage
from crypte_common.mpc.shares import Bits
from crypte_common.planner.measures import Tally
from crypte_common.query.predicates import gates_of
from crypte_common.schema import Schema


class Marking(Stage):
    def __init__(self, tallies: Sequence[Tally], asked: Schema, most_rows: int, after: int) -> None:
        """One person has at most `most_rows` rows. `after` planes have been added before."""
        self._counters = [_Counter(tally, asked, most_rows) for tally in tallies]
        self.fingerprint = digest("marks", asked.digest, repr(tallies))
        self.planes, self.carried = after + len(tallies), sum(x.bits for x in self._counters)
        facts = (x for each in self._counters for x in (each.tally.predicate, *each.codes))
        self.gates = 2 * gates_of(facts) + 5 * self.carried

    async def add(self, rows: Rows, link: Link, right: Rows | None) -> list[Planes]:
        marks = rows.flags(Bits.stack([await each.marks(rows, link) for each in self._counters]))
        return [np.vstack(pair) for pair in zip(rows.added, marks, strict=True)]


class _Counter:
    """Of a person's rows so far, in each cell. To find the first, one bit will do."""

    def __init__(self, tally: Tally, asked: Schema, most_rows: int) -> None:
        self.tally, self._asked = tally, asked
        self.codes = [bit for axis in tally.axes for bit in axis.code_bits()]
        self._width = 1 if tally.nth == 1 else max(most_rows, tally.nth).bit_length()
        self._add, self.bits = either if tally.nth == 1 else plus, self._width * tally.cells

    async def marks(self, rows: Rows, link: Link) -> Bits:
        party = rows.party
        before: Records = np.zeros((link.roll.entries, -(-self.bits // 8)), np.uint8)
        if link.swaps:
            async for entries, ones in self._ones(rows):
                totals = await folded(party, self._add, ones)
                before[entries] = records_of(totals.reshape(self.bits, -1))
            before = await link.earlier(before, partial(combined, party, [(self._sums, self.bits)]))
        marks = []
        async for entries, ones in self._ones(rows):
            start = bits_of(before[entries], self.bits, party.first).reshape(*ones.shape[:-1], 1)
            counts = await running(party, self._add, Bits.concatenate([start, ones], axis=-1))
            reached = counts[0]
            if self.tally.nth > 1:
                reached = await exceeds(party, counts, constants(self.tally.nth - 1, counts))
            marks.append((reached[..., 1:] ^ reached[..., :-1]).map(np.bitwise_xor.reduce))
        return Bits.concatenate(marks)

    async def _ones(self, rows: Rows) -> AsyncIterator[tuple[slice, Bits]]:
        """For each digit, cell, entry and row: what the row adds there."""
        tally, higher = self.tally, [(0, self._width - 1), *[(0, 0)] * 3]
        chunks = rows.facts(self._asked, [tally.predicate], self.codes, 8 * self.bits)
        async for entries, facts in chunks:
            cells = await one_hot(rows.party, facts[0], facts[1:], tally.result_shape)
            yield entries, cells.map(lambda mine: np.pad(mine[None], higher))

    async def _sums(self, party: Party, a: Bits, b: Bits) -> Bits:
        counts = (each.reshape(self._width, -1) for each in (a, b))
        return (await self._add(party, *counts)).reshape(*a.shape)
