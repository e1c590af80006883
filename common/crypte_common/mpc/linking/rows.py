"""One server's shares of the rows of some periods, with the planes that linking has added."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from crypte_common.encoding.masked_rows import Planes, without_blanks
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.records import Records, bits_of
from crypte_common.mpc.linking.census import Census, ListedBlock
from crypte_common.mpc.linking.holdings import Holdings
from crypte_common.mpc.protocols.row_blocks import rechunk
from crypte_common.mpc.protocols.row_circuit import Circuit
from crypte_common.mpc.shares import Bits, pack, unpack
from crypte_common.planner.translation import Translation
from crypte_common.query.predicates import Indices, Predicate
from crypte_common.schema import Schema
from crypte_common.schema.columns import Column


@dataclass(frozen=True, repr=False, eq=False)
class Rows:
    party: Party
    holdings: Holdings
    censuses: Sequence[Census]
    added: Sequence[Planes]  # for each block: those of `joined`, and which rows count
    joined: Mapping[str, Column] = field(default_factory=dict)

    @property
    def blocks(self) -> list[ListedBlock]:
        return [block for census in self.censuses for block in census.blocks]

    @property
    def cap(self) -> int:
        return self.blocks[0].segment.definition.rows_per_person

    @property
    def counting(self) -> Bits:
        """For each entry and each of its rows."""
        pairs = zip(self.added, self.blocks, strict=True)
        bits = np.concatenate([unpack(planes[-1], block.rows) for planes, block in pairs])
        return Bits(bits.reshape(-1, self.cap), self.party.first)

    async def facts(
        self,
        asked: Schema,
        filters: Sequence[Predicate],
        others: Sequence[Predicate],
        row_bytes: int,
    ) -> AsyncIterator[tuple[slice, Bits]]:
        """Some entries at a time. For each predicate, a bit for each entry and each of its rows.

        Only a row that counts can meet one of `filters`.
        """
        party, start = self.party, 0
        pairs = zip(self.blocks, self.added, strict=True)
        for _, group in groupby(pairs, lambda pair: pair[0].segment.id):
            segment = (blocks := list(group))[0][0].segment
            held = segment.definition.with_columns(self.joined)
            translated = Translation(asked, held, segment.period).predicate
            own = [without_blanks(translated(each), held) for each in filters]
            circuit = Circuit(own := [*own, *map(translated, others)], held)
            size = max(1, circuit.chunk_rows(row_bytes + len(own)) // self.cap) * self.cap
            leaves = (
                circuit.leaves((await self.holdings.rows(block)).linked(planes), party.first)
                for block, planes in blocks
            )
            async for chunk in rechunk(leaves, size):
                facts, count = await circuit.facts(party, chunk), chunk.shape[1] // self.cap
                bits = Bits.stack([facts[each] for each in own]).reshape(len(own), count, -1)
                yield slice(start, start := start + count), bits

    def planes(self, of_entries: Records, width: int, of_rows: Bits) -> list[Planes]:
        """For each block: the `width` bits of each row's entry, and then the row's own."""
        first = self.party.first
        return [
            np.vstack(
                [
                    pack(bits_of(of_entries[rows // self.cap], width, first).mine),
                    pack(of_rows.mine.reshape(len(of_rows), -1)[:, rows]),
                ]
            )
            for rows in self._places()
        ]

    def flags(self, of_rows: Bits) -> list[Planes]:
        return self.planes(np.zeros((of_rows.shape[1], 0), np.uint8), 0, of_rows)

    def _places(self) -> Iterator[Indices]:
        start = 0
        for block in self.blocks:
            yield np.arange(start, start := start + block.rows)
