"""The scan: shares of tallies from shares of rows, a bounded chunk of rows at a time.

A test on a one-hot column is the XOR of some of its planes, and so is each bit of a group's code.
Those are local. Only the gates between columns and the adding up need the other server.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from crypte_common.axes import Axis
from crypte_common.mpc.convert import NARROW_CEILING, weighted_sum
from crypte_common.mpc.gmw import Party
from crypte_common.mpc.group_by import count_cells, sum_cells, times_bits, vector_bytes
from crypte_common.mpc.row_blocks import Block, rechunk
from crypte_common.mpc.shares import Bits, Numbers, unpack
from crypte_common.paillier import Slots
from crypte_common.predicates import Among, Digit, Junction, Predicate, join, layers
from crypte_common.rows import REAL_ROW, RowLayout
from crypte_common.schema import Schema
from crypte_common.tallies import Summand, Tally

Facts = Mapping[Predicate, Bits]

_CHUNK_BYTES = 2**23
_CHUNK_ROWS = 2**15
_OT_BYTES = 32  # of keys, both ways


class Batch:
    """Counts, or sums, over the same axes. They are added up together and share their OTs."""

    def __init__(self, tallies: Sequence[Tally], schema: Schema) -> None:
        self.tallies = tallies
        real = [REAL_ROW] if schema.person else []
        self.filters = [join(True, [tally.predicate, *real]) for tally in tallies]
        self.digits = {tally.summand: tally.summand.digits() for tally in tallies if tally.summand}
        # Powers of two first: they fill the lanes of a vector without padding.
        axes = tallies[0].axes
        self._order = sorted(
            range(len(axes)), key=lambda i: (axes[i].size.bit_count() > 1, axes[i].size)
        )
        self._sizes = [axes[index].size for index in self._order]
        self.codes = [bit for index in self._order for bit in axes[index].code_bits()]

    @property
    def predicates(self) -> list[Predicate]:
        return [*self.filters, *self.codes, *chain(*self.digits.values())]

    @property
    def vector_bytes(self) -> int:
        return vector_bytes(len(self.tallies), self._sizes, 8 if self.digits else 1)

    async def add_up(self, party: Party, facts: Facts) -> Numbers:
        """A row of cells for each tally."""
        filters = Bits.stack([facts[each] for each in self.filters])
        code_bits = np.array([facts[each].mine for each in self.codes], np.bool_)
        codes = Bits(code_bits.reshape(-1, filters.shape[1]), party.first)
        if self.digits:
            terms = await _summands(party, self.digits, facts)
            stacked = Numbers.stack([terms[t.summand] for t in self.tallies if t.summand])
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
    party: Party,
    schema: Schema,
    tallies: Sequence[Tally],
    blocks: AsyncIterator[Block],
) -> Slots:
    """This server's share of the cells of one tally after another."""
    batches = batches_of(tallies, schema)
    predicates = [each for batch in batches for each in batch.predicates]
    row_bytes = max(b.vector_bytes + _OT_BYTES * len(b.predicates) // 4 for b in batches)
    totals = {tally: Numbers(np.zeros(tally.cells, np.uint64), party.first) for tally in tallies}
    async for facts in facts_by_chunk(party, schema, predicates, blocks, row_bytes):
        for batch in batches:
            cells = await batch.add_up(party, facts)
            for index, tally in enumerate(batch.tallies):
                totals[tally] += cells[index]
    return Numbers.concatenate(list(totals.values())).mine


async def facts_by_chunk(
    party: Party,
    schema: Schema,
    predicates: Sequence[Predicate],
    blocks: AsyncIterator[Block],
    row_bytes: int,
) -> AsyncIterator[Facts]:
    """Shares of each predicate for a chunk of rows, of which the caller needs `row_bytes` each."""
    leaves, *junctions = layers(predicates)
    row_bytes += len(leaves) + sum(map(len, junctions))
    size = min(_CHUNK_ROWS, max(1, _CHUNK_BYTES // row_bytes // NARROW_CEILING) * NARROW_CEILING)
    async for chunk in rechunk(_read(blocks, leaves, RowLayout(schema), party.first), size):
        facts = {leaf: Bits(bits, party.first) for leaf, bits in zip(leaves, chunk, strict=True)}
        for layer in junctions:
            inner = [each for each in layer if isinstance(each, Junction)]
            facts |= await _evaluate(party, inner, facts, chunk.shape[1])
        yield facts


async def _read(
    blocks: AsyncIterator[Block], leaves: Sequence[Predicate], layout: RowLayout, first: bool
) -> AsyncIterator[NDArray[np.bool_]]:
    """This server's share of each leaf, for each row of each block."""
    async for block in blocks:
        results = np.empty((len(leaves), block.planes.shape[1]), np.uint8)
        for result, leaf in zip(results, leaves, strict=True):
            if isinstance(leaf, Among):
                planes = block.planes[layout.columns[leaf.column]]
                np.bitwise_xor.reduce(planes[leaf.slots], out=result)
            elif isinstance(leaf, Digit):
                plane = block.planes[layout.columns[leaf.column]][leaf.plane]
                result[:] = ~plane if first and not leaf.value else plane
        yield unpack(results, block.rows)


async def _evaluate(party: Party, junctions: Sequence[Junction], facts: Facts, rows: int) -> Facts:
    """A layer of junctions in lockstep, so that rounds do not grow with their number."""
    true = Bits.public(np.ones(rows), party.first)
    # De Morgan turns each OR into an AND.
    factors = [
        [facts[term] if junction.conjunctive else ~facts[term] for term in junction.terms] or [true]
        for junction in junctions
    ]
    while pairs := [pair for each in factors for pair in zip(each[::2], each[1::2], strict=False)]:
        products = await party.and_(*(Bits.stack(side) for side in zip(*pairs, strict=True)))
        paired = (products[index] for index in range(len(pairs)))
        factors = [
            [next(paired) for _ in each[1::2]] + each[len(each) // 2 * 2 :] for each in factors
        ]
    return {j: f[0] if j.conjunctive else ~f[0] for j, f in zip(junctions, factors, strict=True)}


async def _summands(
    party: Party, digits_of: Mapping[Summand, Sequence[Predicate]], facts: Facts
) -> dict[Summand, Numbers]:
    """Each row's term of each sum, from the binary digits of its number."""
    offsets: dict[str, Numbers] = {}
    terms = {}
    for summand, predicates in digits_of.items():
        digits = Bits.stack([facts[each] for each in predicates])
        values = [2**bit for bit in range(len(digits))]
        if summand.column not in offsets:
            offsets[summand.column] = await weighted_sum(party, digits, values)
        lowest = summand.low - summand.centre
        term = offsets[summand.column].plus(lowest)
        if summand.power == 2:
            # With t = lowest + the digits' value, t * t = lowest * t + each digit's value times t.
            parts = Numbers.concatenate([term[None], await times_bits(party, digits, term)])
            term = parts.weighted([lowest, *values])
        terms[summand] = term.plus(-summand.shift)
    return terms
