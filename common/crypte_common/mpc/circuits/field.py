"""Arrays modulo the prime 2^61 - 1, in which, unlike modulo 2^64, few points fool a polynomial."""

import numpy as np

from crypte_common.mpc.ot.aes import Words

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
