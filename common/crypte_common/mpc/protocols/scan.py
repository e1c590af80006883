"""The scan: shares of tallies from shares of rows, a bounded chunk of rows at a time."""

from collections.abc import AsyncIterator, Iterable, Sequence

import numpy as np

from crypte_common.encoding.masked_rows import without_blanks
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.group_by import count_cells, sum_cells, times_bits, vector_bytes
from crypte_common.mpc.circuits.polynomials import Polynomials
from crypte_common.mpc.protocols.row_blocks import Block, rechunk
from crypte_common.mpc.protocols.row_circuit import Circuit, Facts
from crypte_common.mpc.shares import Bits, Numbers
from crypte_common.planner.axes import Axis
from crypte_common.planner.measures import Tally
from crypte_common.query.predicates import Predicate
from crypte_common.schema import Schema

_OT_BYTES = 32  # of keys, both ways


class Batch:
    """Counts, or sums, over the same axes. They are added up together and share their OTs."""

    def __init__(self, tallies: Sequence[Tally], schema: Schema) -> None:
        self.tallies = tallies
        self.filters = [without_blanks(tally.predicate, schema) for tally in tallies]
        self.terms = [tally.summand.term for tally in tallies if tally.summand]
        self._digits = list(dict.fromkeys(fact for term in self.terms for fact in term.facts()))
        # Powers of two first: they fill the lanes of a vector without padding.
        axes = tallies[0].axes
        self._order = sorted(
            range(len(axes)), key=lambda i: (axes[i].size.bit_count() > 1, axes[i].size)
        )
        self._sizes = [axes[index].size for index in self._order]
        self.codes = [bit for index in self._order for bit in axes[index].code_bits()]

    @property
    def predicates(self) -> list[Predicate]:
        return [*self.filters, *self.codes, *self._digits]

    @property
    def vector_bytes(self) -> int:
        return vector_bytes(len(self.tallies), self._sizes, 8 if self.terms else 1)

    async def add_up(self, party: Party, facts: Facts) -> Numbers:
        """A row of cells for each tally."""
        filters = Bits.stack([facts[each] for each in self.filters])
        code_bits = np.array([facts[each].mine for each in self.codes], np.bool_)
        codes = Bits(code_bits.reshape(-1, filters.shape[1]), party.first)
        if self.terms:
            stacked = await Polynomials(party, facts, filters.shape[1]).values(self.terms)
            passed = await times_bits(party, filters, stacked)
            cells = await sum_cells(party, passed, codes, self._sizes)
        else:
            cells = await count_cells(party, filters, codes, self._sizes)
        axes = [0, *(np.argsort(self._order) + 1)]
        return cells.map(lambda mine: mine.transpose(axes)).reshape(len(filters), -1)


def batches_of(tallies: Sequence[Tally], schema: Schema) -> list[Batch]:
    alike: dict[tuple[tuple[Axis, ...], bool], list[Tally]] = {}
    for tally in tallies:
        alike.setdefault((tally.axes, tally.summand is None), []).append(tally)
    return [Batch(each, schema) for each in alike.values()]


async def scan(
    party: Party, schema: Schema, tallies: Sequence[Tally], pieces: Iterable[AsyncIterator[Block]]
) -> Numbers:
    """For each piece, a column with this server's share of the cells of one tally after another."""
    batches = batches_of(tallies, schema)
    circuit = Circuit([each for batch in batches for each in batch.predicates], schema)
    size = circuit.chunk_rows(
        max(b.vector_bytes + _OT_BYTES * len(b.predicates) // 4 for b in batches)
    )
    columns = []
    for blocks in pieces:
        totals = {tally: Numbers.zeros(tally.cells, party.first) for tally in tallies}
        leaves = (circuit.leaves(block, party.first) async for block in blocks)
        async for chunk in rechunk(leaves, size):
            facts = await circuit.facts(party, chunk)
            for batch in batches:
                cells = await batch.add_up(party, facts)
                for index, tally in enumerate(batch.tallies):
                    totals[tally] += cells[index]
        columns.append(Numbers.concatenate(list(totals.values()))[:, None])
    return Numbers.concatenate(columns, axis=1)
