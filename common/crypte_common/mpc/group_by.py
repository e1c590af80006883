"""Count secret rows into the cells that their secret codes name.

Each row starts as a short vector of additive shares: its filter bits. For each bit b of its code,
the vector v is split into v - bv and bv, at the cost of one correlated OT each way (Gilboa,
CRYPTO 1999). Whatever the bits are, a row ends in at most one cell.

Shares are bytes, summed 128 rows at a time and then widened. A vector is stored as (blocks, rows,
lanes), with up to 16 lanes in a block, so that the OTs' pads line up with it as AES writes them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from crypte_common.mpc.blocks import BLOCK_BYTES, Pads
from crypte_common.mpc.convert import NARROW_CEILING, to_ring, widen
from crypte_common.mpc.extension import Chosen, Offered
from crypte_common.mpc.gmw import Party
from crypte_common.mpc.shares import Bits, Numbers

Vectors = NDArray[np.uint8]

_SLAB_BYTES = 2**18  # worked on at once, to stay in the processor's cache


def code_bits(size: int) -> int:
    return (size - 1).bit_length()


def vector_length(filters: int, sizes: Sequence[int]) -> int:
    """The bytes that one row grows to, padding included."""
    length = _padded(filters)
    for size in sizes:
        length = _padded(length * size)
    return length


async def count_cells(party: Party, filters: Bits, codes: Bits, sizes: Sequence[int]) -> Numbers:
    """Counts of shape (filters, *sizes).

    `filters` and `codes` have a column for each row. `codes` holds the bits of one code after
    another, with `code_bits(size)` for each of `sizes`.
    """
    spare = [(0, 0), (0, -filters.shape[1] % NARROW_CEILING)]  # rows that pass no filter
    passing = await to_ring(party, filters.map(lambda mine: np.pad(mine, spare)), np.uint8)
    bits = np.pad(codes.mine, spare)
    rows = bits.shape[1]
    chosen, offered = await party.ot.extend(bits.ravel(), bits.size)

    lengths = [_padded(len(filters))]
    lanes = min(lengths[0], BLOCK_BYTES)
    vectors = np.zeros((lengths[0] // lanes, rows, lanes), np.uint8)
    for index, shares in enumerate(passing):
        vectors[index // lanes, :, index % lanes] = shares
    level = 0
    for size in sizes:
        for bit in range(code_bits(size)):
            # Only the codes that stay below `size` with this bit set need to be split.
            needed = lengths[-1] * min(1 << bit, size - (1 << bit))
            transfers = chosen.run(level * rows, rows), offered.run(level * rows, rows)
            vectors = await _split(
                party, vectors, -(-needed // BLOCK_BYTES), bits[level], *transfers
            )
            level += 1
        lengths.append(_padded(lengths[-1] * size))

    blocks, _, lanes = vectors.shape
    narrow = vectors.reshape(blocks, NARROW_CEILING, -1, lanes).sum(axis=1, dtype=np.uint8)
    # Position code * length + rest, one column after another, is the cell's place in the vector.
    places = np.arange(len(filters))
    for size, length in zip(sizes, lengths, strict=False):
        places = np.add.outer(places, np.arange(size) * length)
    return (await widen(party, narrow[places // lanes, :, places % lanes])).sum(axis=-1)


def _padded(length: int) -> int:
    """A power of two within one block, or else whole blocks."""
    return 1 << code_bits(length) if length < BLOCK_BYTES else length + -length % BLOCK_BYTES


async def _split(
    party: Party,
    vectors: Vectors,
    blocks: int,
    bit: NDArray[np.bool_],
    chosen: Chosen,
    offered: Offered,
) -> Vectors:
    """Move bv from the first `blocks` of each row's v to its end."""
    _, rows, lanes = vectors.shape
    ones = np.repeat(bit.view(np.uint8), lanes).reshape(rows, lanes)
    signs = 1 - 2 * ones
    step = max(1, _SLAB_BYTES // (rows * BLOCK_BYTES))
    slabs = [slice(start, min(start + step, blocks)) for start in range(0, blocks, step)]

    def cut(pads: Pads, slab: slice) -> Vectors:
        whole = pads.blocks(slab.start, slab.stop)
        return np.ascontiguousarray(whole.view(f"V{lanes}")[..., :1]).view(np.uint8)

    # With b = mine ^ theirs, b times my share of v is mine * v + theirs * (1 - 2 mine) * v.
    moved = np.empty((blocks, rows, lanes), np.uint8)
    corrections = np.empty_like(moved)
    zero_pads, one_pads = offered.pads()
    for slab in slabs:
        zero = cut(zero_pads, slab)
        np.subtract(vectors[slab] * ones, zero, out=moved[slab])
        zero -= cut(one_pads, slab)
        np.add(vectors[slab] * signs, zero, out=corrections[slab])
    theirs = await party.ot.channel.exchange(corrections)
    taken_pads = chosen.pads()
    for slab in slabs:
        theirs[slab] *= ones
        moved[slab] += theirs[slab]
        moved[slab] += cut(taken_pads, slab)
        vectors[slab] -= moved[slab]

    if lanes == BLOCK_BYTES:
        return np.concatenate([vectors, moved])
    halves = [half.view(f"u{lanes}") for half in (vectors, moved)]
    return np.concatenate(halves, axis=-1).view(np.uint8)
