"""Comparison and the zero test.

On additive shares both follow Rathee and others, "CrypTFlow2" (CCS 2020): a 1-out-of-16 OT
compares four bits of the two shares at a time, and a tree of gates joins the digits.
"""

import numpy as np
from numpy.typing import NDArray

from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.ot.transfers import one_of_k
from crypte_common.mpc.shares import Bits, Numbers, random_bits

_DIGIT_BITS = 4
_DIGIT_VALUES = np.arange(2**_DIGIT_BITS, dtype=np.uint8)


async def less_than(party: Party, a: Bits, b: Bits) -> Bits:
    """a < b, for unsigned integers in XOR shares."""
    return await _join_digits(party, await party.and_(~a, b), ~(a ^ b))


async def at_least(party: Party, numbers: Numbers, threshold: int, ceiling: int) -> Bits:
    """numbers >= threshold, for numbers from 0 to `ceiling`: the sign of their difference."""
    width = max(ceiling, threshold).bit_length()
    difference = numbers.plus(-threshold).mine
    low_bits = np.uint64(2**width - 1)
    # The low parts x and y carry into the sign when x > 2^width - 1 - y.
    operand = (difference if party.first else ~difference) & low_bits
    carry = await _join_digits(party, *await _compare_digits(party, operand, width))
    signs = (difference >> np.uint64(width) & np.uint64(1)).astype(np.bool_)
    return ~(Bits(signs, party.first) ^ carry)


async def is_zero(party: Party, numbers: Numbers, ceiling: int) -> Bits:
    """numbers == 0, for numbers from 0 to `ceiling`: one share is minus the other."""
    operand = numbers.mine if party.first else -numbers.mine
    _, equal = await _compare_digits(party, operand, max(ceiling, 1).bit_length())
    return await party.all_(equal)


async def _compare_digits(
    party: Party, operand: NDArray[np.uint64], width: int
) -> tuple[Bits, Bits]:
    """Digit by digit: is the first server's operand greater than the second's? Is it equal?"""
    shifts = np.arange(0, width, _DIGIT_BITS, dtype=np.uint64)[:, None]
    digits = (operand.ravel() >> shifts).astype(np.uint8).ravel() % len(_DIGIT_VALUES)
    if party.first:
        masks = random_bits(2, len(digits), 1)
        greater = (digits[:, None] > _DIGIT_VALUES) ^ masks[0]
        equal = (digits[:, None] == _DIGIT_VALUES) ^ masks[1]
        await one_of_k(party.ot, greater + 2 * equal.view(np.uint8), digits[:0])
        mine = masks
    else:
        taken = await one_of_k(party.ot, np.empty((0, len(_DIGIT_VALUES)), np.uint8), digits)
        mine = np.stack([taken & 1, taken & 2]).astype(np.bool_)
    both = Bits(mine.reshape(2, -1, *operand.shape), party.first)
    return both[0], both[1]


async def _join_digits(party: Party, decides: Bits, equal: Bits) -> Bits:
    """The verdict of the highest digit that is not equal. Digits lie along axis 0, lowest first."""
    while (paired := len(decides) // 2 * 2) > 0:
        low, high = slice(0, paired, 2), slice(1, paired, 2)
        passed = await party.and_(equal[high], Bits.stack([decides[low], equal[low]]))
        decides = Bits.concatenate([decides[high] ^ passed[0], decides[paired:]])
        equal = Bits.concatenate([passed[1], equal[paired:]])
    return decides[0]
