"""Shares of a few facts about every row, held in memory for mechanisms that make several passes.

So all their passes see the same rows, whatever is withdrawn meanwhile.
"""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Self

import numpy as np

from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.protocols.row_blocks import Block, rechunk
from crypte_common.mpc.protocols.row_circuit import Circuit, Facts, chunk_rows
from crypte_common.mpc.shares import Bits, pack, unpack
from crypte_common.planner.segments import SegmentPlan, ZoomedRows
from crypte_common.planner.zoom import Zoom


class HeldRows:
    def __init__(
        self, plan: SegmentPlan, first: bool, advance: Callable[[int], None] = lambda _: None
    ) -> None:
        self._predicates, self._first, self._advance = plan.row_facts, first, advance
        self._circuit = Circuit(self._predicates, plan.schema)
        self.zooms: Mapping[Zoom, ZoomedRows] = plan.zooms
        self._blocks: list[Block] = []

    async def filled(self, party: Party, blocks: AsyncIterator[Block]) -> Self:
        leaves = (self._circuit.leaves(block, party.first) async for block in blocks)
        async for chunk in rechunk(leaves, self._circuit.chunk_rows(0)):
            facts = await self._circuit.facts(party, chunk)
            planes = pack(np.stack([facts[each].mine for each in self._predicates]))
            self._blocks.append(Block(planes, chunk.shape[1]))
        return self

    def chunks(self, row_bytes: int) -> Iterator[Facts]:
        for block in self._blocks:
            for chunk in block.chunks(chunk_rows(row_bytes + len(self._predicates))):
                bits = Bits(unpack(chunk.planes, chunk.rows), self._first)
                yield {each: bits[number] for number, each in enumerate(self._predicates)}
                self._advance(chunk.rows)
