"""Between XOR shares and additive shares, and from a narrow ring to the full one.

Demmler, Schneider and Zohner, "ABY: a framework for efficient mixed-protocol secure two-party
computation" (NDSS 2015).
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.ot.transfers import bit_product
from crypte_common.mpc.shares import Bits, Numbers, binary_digits

NARROW_CEILING = 128
"""The largest secret that `widen` recovers from shares modulo 256."""


async def to_ring(
    party: Party, bits: Bits, dtype: type[np.unsignedinteger]
) -> NDArray[np.unsignedinteger]:
    """Additive shares of each bit in the ring of `dtype`: x ^ y = x + y - 2xy."""
    return np.asarray(bits.mine - 2 * await bit_product(party.ot, bits.mine, dtype), dtype)


async def to_numbers(party: Party, bits: Bits) -> Numbers:
    return Numbers((await to_ring(party, bits, np.uint64)).view(np.uint64), party.first)


async def weighted_sum(party: Party, bits: Bits, weights: Sequence[int]) -> Numbers:
    return (await to_numbers(party, bits)).weighted(weights)


async def from_bits(party: Party, bits: Bits) -> Numbers:
    return await weighted_sum(party, bits, [2**bit for bit in range(len(bits))])


async def to_bits(party: Party, numbers: Numbers, width: int) -> Bits:
    """The low `width` bits: the two shares through an adder."""
    digits, first = binary_digits(numbers.mine, width), party.first
    return await quick_sum(party, Bits(digits & first, first), Bits(digits & (not first), first))


async def quick_sum(party: Party, a: Bits, b: Bits) -> Bits:
    """Modulo 2 to the number of digits, in logarithmically many rounds (Kogge and Stone, 1973)."""
    sums = passes = a ^ b
    carries, reach = await party.and_(a, b), 1
    while reach < len(a) - 1:
        joined = await party.and_(passes[reach:], Bits.stack([carries[:-reach], passes[:-reach]]))
        carries = Bits.concatenate([carries[:reach], carries[reach:] ^ joined[0]])
        passes = Bits.concatenate([passes[:reach], joined[1]])
        reach *= 2
    return Bits.concatenate([sums[:1], sums[1:] ^ carries[:-1]])


async def widen(party: Party, narrow: NDArray[np.uint8]) -> Numbers:
    """Shares modulo 2^64 of secrets from 0 to 128 that are shared modulo 256.

    With 1 taken off, a secret is at most 127, or -1. The shares then overshoot it by 256 exactly
    when either has its top bit set (Rathee and others, "SiRnn", IEEE S&P 2021).
    """
    lowered = narrow - np.uint8(party.first)
    top = lowered >= NARROW_CEILING
    either: NDArray[np.uint64] = top - (await bit_product(party.ot, top, np.uint64)).view(np.uint64)
    return Numbers(lowered - either * np.uint64(256), party.first).plus(1)
