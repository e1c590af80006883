"""Arrays modulo the prime 2^61 - 1, in which, unlike modulo 2^64, few points fool a polynomial."""

import numpy as np

from crypte_common.mpc.blocks import Pads, Words
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.extension import Chosen, Offered
from crypte_common.predicates import Mask

PRIME = 2**61 - 1
_P = np.uint64(PRIME)


def reduced(x: Words) -> Words:
    """From any 64-bit number to one below the prime."""
    folded = (x & _P) + (x >> np.uint64(61))
    return np.minimum(folded, folded - _P)


def times(x: Words, y: Words | np.uint64) -> Words:
    """In halves of 30 and 31 bits, with 2^61 = 1."""
    split, low = np.uint64(31), np.uint64(2**31 - 1)
    x_high, x_low, y_high, y_low = x >> split, x & low, y >> split, y & low
    middle = x_high * y_low + x_low * y_high
    folded = (middle >> np.uint64(30)) + (middle << split & _P)
    return reduced(x_high * (y_high + y_high) + folded + x_low * y_low)


def total(x: Words) -> int:
    halves = np.ascontiguousarray(x).view(np.uint32).reshape(-1, 2)
    return (
        int(halves[:, 0].sum(dtype=np.uint64)) + (int(halves[:, 1].sum(dtype=np.uint64)) << 32)
    ) % PRIME


async def times_bit(
    channel: Channel, x: Words, bit: Mask, chosen: Chosen, offered: Offered
) -> Words:
    """Additive shares of x times an XOR-shared bit, by one correlated OT each way."""

    def element(pads: Pads) -> Words:
        return pads.blocks(0, 1)[0, :, 0] & _P

    zero, one = map(element, offered.pads())
    own = x * bit
    theirs = await channel.exchange(reduced(zero + (_P - one) + x + 2 * (_P - own)))
    return reduced(own + (_P - zero) + element(chosen.pads()) + theirs * bit)
