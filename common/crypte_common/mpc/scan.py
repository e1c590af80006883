"""The scan: shares of tallies from shares of rows, a bounded chunk of rows at a time.

A test on a one-hot column is the XOR of some of its planes, and so is each bit of a group's code.
Those are local. Only the gates between columns and the counting need the other server.
"""

from collections.abc import AsyncIterator, Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from crypte_common.mpc.convert import NARROW_CEILING
from crypte_common.mpc.gmw import Party
from crypte_common.mpc.group_by import code_bits, count_cells, vector_length
from crypte_common.mpc.row_blocks import Block
from crypte_common.mpc.shares import Bits, Numbers, binary_digits, unpack
from crypte_common.planner import Tally, cell_slots, cells_where
from crypte_common.predicates import (
    Among,
    Junction,
    Leaf,
    Predicate,
    columns_of,
    join,
    leaves,
    parts,
)
from crypte_common.rows import REAL_ROW, RowLayout
from crypte_common.schema import Schema

_CHUNK_BYTES = 2**23
_CHUNK_ROWS = 2**15


class _Grouping:
    """Tallies of the same cells, which are counted together and share their OTs."""

    def __init__(self, tallies: Sequence[Tally], schema: Schema) -> None:
        self.tallies = tallies
        by, cells = tallies[0].by, tallies[0].cells
        self.filters: list[Predicate] = []
        masks = []
        for tally in tallies:
            # A test on grouped columns alone is decided by the cell, at no cost.
            terms = [t for t in parts(tally.predicate, True) if not columns_of(t) <= set(by)]
            self.filters.append(join(True, [*terms, REAL_ROW] if schema.person else terms))
            masks.append(cells_where(tally.predicate, by, schema)[cells])
        self.masks = np.array(masks)

        self.code_tests: list[Among] = []
        self.sizes: list[int] = []
        self.cell_codes = []
        slots = cell_slots(by, schema)
        # Powers of two first: they fill the lanes of a vector without padding.
        for name in sorted(by, key=lambda name: (schema.slotted(name).size.bit_count() > 1, name)):
            wanted, ranks = np.unique(slots[name][cells], return_inverse=True)
            codes = np.full(schema.slotted(name).size, len(wanted))  # one code for all the rest
            codes[wanted] = np.arange(len(wanted))
            self.sizes.append(size := int(codes.max()) + 1)
            self.code_tests += [Among(name, bit) for bit in binary_digits(codes, code_bits(size))]
            self.cell_codes.append(ranks)

    @property
    def tests(self) -> list[Leaf]:
        return [*self.code_tests, *(leaf for each in self.filters for leaf in leaves(each))]

    async def count(self, party: Party, tests: dict[Leaf, Bits], rows: int) -> Numbers:
        filters = Bits.stack(await _evaluate(party, self.filters, tests, rows))
        codes = np.array([tests[test].mine for test in self.code_tests], np.bool_)
        codes = codes.reshape(-1, rows)
        counts = await count_cells(party, filters, Bits(codes, party.first), self.sizes)
        return counts[:, *self.cell_codes].reshape(len(filters), -1).map(lambda m: m * self.masks)


async def scan(
    party: Party,
    schema: Schema,
    tallies: Sequence[Tally],
    blocks: AsyncIterator[Block],
    report: Callable[[int], None],
) -> dict[Tally, Numbers]:
    """Shares of each tally's cells. `report` is told how many rows are done."""
    alike: dict[tuple[str, ...], list[Tally]] = {}
    for tally in tallies:
        alike.setdefault(tally.by, []).append(tally)
    groupings = [_Grouping(each, schema) for each in alike.values()]
    tests = list(dict.fromkeys(test for grouping in groupings for test in grouping.tests))
    row_bytes = len(tests) + max(vector_length(len(g.filters), g.sizes) for g in groupings)
    runs = max(1, _CHUNK_BYTES // row_bytes // NARROW_CEILING)

    totals = [Numbers(np.zeros(g.masks.shape, np.uint64), party.first) for g in groupings]
    done = 0
    size = min(_CHUNK_ROWS, runs * NARROW_CEILING)
    async for chunk in _chunks(_read(blocks, tests, RowLayout(schema), party.first), size):
        shares = {test: Bits(bits, party.first) for test, bits in zip(tests, chunk, strict=True)}
        for index, grouping in enumerate(groupings):
            totals[index] += await grouping.count(party, shares, chunk.shape[1])
        report(done := done + chunk.shape[1])
    return {
        tally: total[index]
        for grouping, total in zip(groupings, totals, strict=True)
        for index, tally in enumerate(grouping.tallies)
    }


async def _read(
    blocks: AsyncIterator[Block], tests: Sequence[Leaf], layout: RowLayout, first: bool
) -> AsyncIterator[NDArray[np.bool_]]:
    """This server's share of each test, for each row of each block."""
    async for block in blocks:
        results = np.empty((len(tests), block.planes.shape[1]), np.uint8)
        for result, test in zip(results, tests, strict=True):
            planes = block.planes[layout.columns[test.column]]
            if isinstance(test, Among):
                np.bitwise_xor.reduce(planes[test.slots], out=result)
            else:
                result[:] = ~planes[test.plane] if first and not test.value else planes[test.plane]
        yield unpack(results, block.rows)


async def _chunks(
    blocks: AsyncIterator[NDArray[np.bool_]], size: int
) -> AsyncIterator[NDArray[np.bool_]]:
    """`size` rows at a time, however the rows fall into blocks."""
    waiting: list[NDArray[np.bool_]] = []
    async for block in blocks:
        waiting.append(block)
        if sum(each.shape[1] for each in waiting) >= size:
            rows = np.concatenate(waiting, axis=1)
            whole = rows.shape[1] // size * size
            for start in range(0, whole, size):
                yield rows[:, start : start + size]
            waiting = [rows[:, whole:]]
    if any(each.shape[1] for each in waiting):
        yield np.concatenate(waiting, axis=1)


async def _evaluate(
    party: Party, predicates: Sequence[Predicate], tests: dict[Leaf, Bits], rows: int
) -> list[Bits]:
    """Many predicates in lockstep, so that rounds grow with their depth and not their number."""
    junctions = [each for each in predicates if isinstance(each, Junction)]
    terms = [term for junction in junctions for term in junction.terms]
    values = iter(await _evaluate(party, terms, tests, rows) if terms else [])
    true = Bits.public(np.ones(rows), party.first)
    # De Morgan turns each OR into an AND.
    factors = [
        [next(values) if junction.conjunctive else ~next(values) for _ in junction.terms] or [true]
        for junction in junctions
    ]
    while pairs := [pair for each in factors for pair in zip(each[::2], each[1::2], strict=False)]:
        products = await party.and_(*(Bits.stack(side) for side in zip(*pairs, strict=True)))
        paired = (products[index] for index in range(len(pairs)))
        factors = [
            [next(paired) for _ in each[1::2]] + each[len(each) // 2 * 2 :] for each in factors
        ]
    results = (f[0] if j.conjunctive else ~f[0] for j, f in zip(junctions, factors, strict=True))
    return [next(results) if isinstance(each, Junction) else tests[each] for each in predicates]
