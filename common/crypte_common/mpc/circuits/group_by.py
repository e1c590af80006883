"""Add secret rows into the cells that their secret codes name.

Each row starts as a short vector of additive shares. For each bit b of its code, the vector v is
split into v - bv and bv, at the cost of one correlated OT each way (Gilboa, CRYPTO 1999).
Whatever the bits are, a row ends in at most one cell.

Counts are shared modulo 256, summed 128 rows at a time and then widened; sums take 64 bits. A
vector is stored as (blocks, rows, lanes), with up to 16 bytes of lanes in a block, so that the
OTs' pads line up with it as AES writes them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from crypte_common.mpc.circuits.convert import NARROW_CEILING, to_ring, widen
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.ot.aes import BLOCK_BYTES, Pads
from crypte_common.mpc.ot.extension import Chosen, Offered
from crypte_common.mpc.shares import Bits, Numbers

Vectors = NDArray[np.unsignedinteger]

_SLAB_BYTES = 2**18  # worked on at once, to stay in the processor's cache


def code_bits(size: int) -> int:
    return (size - 1).bit_length()


def vector_bytes(terms: int, sizes: Sequence[int], term_bytes: int) -> int:
    """What one row grows to, padding included."""
    length = _padded(terms * term_bytes)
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
    vectors, places = await _spread(party, passing, np.pad(codes.mine, spare), sizes)
    blocks, _, lanes = vectors.shape
    narrow = vectors.reshape(blocks, NARROW_CEILING, -1, lanes).sum(axis=1, dtype=np.uint8)
    return (await widen(party, narrow[places // lanes, :, places % lanes])).sum(axis=-1)


async def sum_cells(party: Party, terms: Numbers, codes: Bits, sizes: Sequence[int]) -> Numbers:
    """Like `count_cells`, with a number from each row in place of a filter's bit."""
    vectors, places = await _spread(party, terms.mine, codes.mine, sizes)
    return Numbers(np.einsum("brl->bl", vectors).ravel()[places], party.first)


async def times_bits(party: Party, bits: Bits, numbers: Numbers) -> Numbers:
    """Element-wise, with `numbers` broadcast."""
    vectors = np.broadcast_to(numbers.mine, bits.shape).reshape(1, -1, 1)
    transfers = await party.ot.extend(bits.mine.ravel(), bits.mine.size)
    product = await _times_bit(party, vectors, bits.mine.ravel(), *transfers)
    return Numbers(product.view(np.uint64).reshape(bits.shape), party.first)


async def times_word(party: Party, bits: Bits, weights: Sequence[int], numbers: Numbers) -> Numbers:
    """Each of a row's numbers times the weighted sum of its bits. They share a bit's OTs."""
    (count, rows), lanes = numbers.shape, min(len(numbers), 2)
    vectors = np.zeros((-(-count // lanes), len(bits), rows, lanes), np.uint64)
    for index, shares in enumerate(numbers.mine):
        vectors[index // lanes, :, :, index % lanes] = shares
    transfers = await party.ot.extend(bits.mine.ravel(), bits.mine.size)
    flat = vectors.reshape(len(vectors), -1, lanes)
    product = (await _times_bit(party, flat, bits.mine.ravel(), *transfers)).view(np.uint64)
    summed = Numbers(product.reshape(vectors.shape).swapaxes(0, 1), party.first).weighted(weights)
    return summed.map(lambda mine: mine.swapaxes(1, 2)).reshape(-1, rows)[:count]


async def _spread(
    party: Party, terms: Vectors, bits: NDArray[np.bool_], sizes: Sequence[int]
) -> tuple[Vectors, NDArray[np.intp]]:
    """Each row's vector, and the place in it of each term and cell."""
    rows, item = terms.shape[1], terms.itemsize
    chosen, offered = await party.ot.extend(bits.ravel(), bits.size)
    length = _padded(len(terms) * item)
    lanes = min(length, BLOCK_BYTES) // item
    vectors = np.zeros((length // item // lanes, rows, lanes), terms.dtype)
    for index, shares in enumerate(terms):
        vectors[index // lanes, :, index % lanes] = shares

    places: NDArray[np.intp] = np.arange(len(terms))
    level = 0
    for size in sizes:
        for bit in range(code_bits(size)):
            # Only the codes that stay below `size` with this bit set need to be split.
            blocks = -(-length * min(1 << bit, size - (1 << bit)) // BLOCK_BYTES)
            transfers = chosen.run(level * rows, rows), offered.run(level * rows, rows)
            moved = await _times_bit(party, vectors[:blocks], bits[level], *transfers)
            vectors[:blocks] -= moved
            vectors = _appended(vectors, moved)
            level += 1
        places = np.add.outer(places, np.arange(size) * (length // item))
        length = _padded(length * size)
    return vectors, places


def _padded(length: int) -> int:
    """In bytes: a power of two within one block, or else whole blocks."""
    return 1 << code_bits(length) if length < BLOCK_BYTES else length + -length % BLOCK_BYTES


def _appended(vectors: Vectors, more: Vectors) -> Vectors:
    if (width := vectors.shape[2] * vectors.itemsize) == BLOCK_BYTES:
        return np.concatenate([vectors, more])
    halves = [half.view(f"u{width}") for half in (vectors, more)]
    return np.concatenate(halves, axis=-1).view(vectors.dtype)


async def _times_bit(
    party: Party, vectors: Vectors, bit: NDArray[np.bool_], chosen: Chosen, offered: Offered
) -> Vectors:
    """Each row's vector times its bit."""
    blocks, rows, lanes = vectors.shape
    ones = np.repeat(bit.astype(vectors.dtype), lanes).reshape(rows, lanes)
    signs = 1 - 2 * ones
    step = max(1, _SLAB_BYTES // (rows * BLOCK_BYTES))
    slabs = [slice(start, min(start + step, blocks)) for start in range(0, blocks, step)]

    def cut(pads: Pads, slab: slice) -> Vectors:
        whole = pads.blocks(slab.start, slab.stop).view(f"V{lanes * vectors.itemsize}")
        return np.ascontiguousarray(whole[..., :1]).view(vectors.dtype)

    # With b = mine ^ theirs, b times my share of v is mine * v + theirs * (1 - 2 mine) * v.
    product, corrections = np.empty_like(vectors), np.empty_like(vectors)
    zero_pads, one_pads = offered.pads()
    for slab in slabs:
        zero = cut(zero_pads, slab)
        np.subtract(vectors[slab] * ones, zero, out=product[slab])
        zero -= cut(one_pads, slab)
        np.add(vectors[slab] * signs, zero, out=corrections[slab])
    theirs = await party.ot.channel.exchange(corrections)
    taken_pads = chosen.pads()
    for slab in slabs:
        theirs[slab] *= ones
        product[slab] += theirs[slab]
        product[slab] += cut(taken_pads, slab)
    return product
