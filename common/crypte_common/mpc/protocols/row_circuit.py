"""Shares of predicates from shares of rows.

A test on a one-hot column is the XOR of some of its planes, and so is each bit of a group's code.
Those are local. Only the gates between columns need the other server.
"""

import operator
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from crypte_common.encoding.masked_rows import RowLayout
from crypte_common.mpc.circuits.convert import NARROW_CEILING
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.shares import Bits, unpack
from crypte_common.query.predicates import Among, Digit, Junction, Parity, Predicate, layers
from crypte_common.schema import Schema

Facts = Mapping[Predicate, Bits]

_CHUNK_BYTES = 2**23
_CHUNK_ROWS = 2**15


def chunk_rows(row_bytes: int) -> int:
    """How many rows to take at once, if each needs `row_bytes`."""
    return min(_CHUNK_ROWS, max(1, _CHUNK_BYTES // row_bytes // NARROW_CEILING) * NARROW_CEILING)


class Circuit:
    def __init__(self, predicates: Sequence[Predicate], schema: Schema) -> None:
        self._leaves, *self._layers = layers(predicates)
        self._columns = RowLayout(schema).columns

    def chunk_rows(self, row_bytes: int) -> int:
        return chunk_rows(row_bytes + len(self._leaves) + sum(map(len, self._layers)))

    def leaves(self, block: Block, first: bool) -> NDArray[np.bool_]:
        """This server's share of each leaf, for each row."""
        results = np.empty((len(self._leaves), block.planes.shape[1]), np.uint8)
        for result, leaf in zip(results, self._leaves, strict=True):
            if isinstance(leaf, Among):
                planes = block.planes[self._columns[leaf.column]]
                np.bitwise_xor.reduce(planes[leaf.slots], out=result)
            elif isinstance(leaf, Digit):
                plane = block.planes[self._columns[leaf.column]][leaf.plane]
                result[:] = ~plane if first and not leaf.value else plane
        return unpack(results, block.rows)

    async def facts(self, party: Party, leaves: NDArray[np.bool_]) -> Facts:
        pairs = zip(self._leaves, leaves, strict=True)
        facts = {leaf: Bits(bits, party.first) for leaf, bits in pairs}
        for layer in self._layers:
            junctions = [each for each in layer if isinstance(each, Junction)]
            facts |= await _evaluate(party, junctions, facts, leaves.shape[1])
            for each in layer:
                if isinstance(each, Parity):
                    facts[each] = reduce(operator.xor, (facts[term] for term in each.terms))
        return facts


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
