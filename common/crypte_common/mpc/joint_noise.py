"""One draw of discrete Laplace noise that neither server knows.

With q = exp(-1/scale), a draw is zero with probability (1 - q) / (1 + q), and otherwise a fair
sign times one plus a geometric. The geometric's binary digits are independent coins (Dwork,
Kenthapadi, McSherry, Mironov and Naor, "Our data, ourselves", EUROCRYPT 2006).

Every coin is right to within 2^-63, and so is the geometric's cut-off tail.
"""

import math
from fractions import Fraction
from functools import lru_cache

import gmpy2
import numpy as np

from crypte_common.mpc.convert import weighted_sum
from crypte_common.mpc.gmw import Party
from crypte_common.mpc.shares import Bits, Numbers, binary_digits, random_bits
from crypte_common.planner import NOISE_TAIL

_PRECISION = 64
_COINS_AT_ONCE = 2**15


@lru_cache(maxsize=256)
def coin_biases(scale: Fraction) -> list[int]:
    """In units of 2^-64: the chance of a non-zero draw, then of each digit of the geometric."""
    digits = (math.ceil(NOISE_TAIL * scale) - 1).bit_length()
    with gmpy2.context(precision=256):
        rate = gmpy2.mpfr(scale.denominator) / scale.numerator
        chances = [2 / (1 + gmpy2.exp(rate))]
        chances += [1 / (1 + gmpy2.exp(rate * 2**digit)) for digit in range(digits)]
        return [int(gmpy2.floor(chance * 2**_PRECISION)) for chance in chances]


async def joint_laplace(party: Party, scale: Fraction, count: int) -> Numbers:
    biases = coin_biases(scale)
    step = _COINS_AT_ONCE // len(biases)
    sizes = [min(step, count - start) for start in range(0, count, step)]
    return Numbers.concatenate([await _draw(party, biases, size) for size in sizes])


async def _draw(party: Party, biases: list[int], count: int) -> Numbers:
    coins = await _toss(party, biases, count)
    nonzero, geometric = coins[:1], coins[1:]
    negative = Bits(random_bits(1, count), party.first)
    # In two's complement, -(1 + g) is g with every bit flipped, the sign bit included.
    signed = await party.and_(nonzero, Bits.concatenate([geometric ^ negative, negative]))
    digits = len(geometric)
    weights = [*(2**digit for digit in range(digits)), -(2**digits) - 1, 1]
    return await weighted_sum(party, Bits.concatenate([signed, nonzero]), weights)


async def _toss(party: Party, biases: list[int], count: int) -> Bits:
    """A coin is its bias's binary digit at the place where a secret random string first has a 0.

    That place is the i-th with probability 2^-i, so the coin is 1 with exactly its bias.
    """
    stops = Bits(party.ot.stock.stops.take(len(biases) * count), party.first)
    if lacking := len(biases) * count - stops.shape[1]:
        stops = Bits.concatenate([stops, await make_stops(party, lacking)], axis=1)
    digits = binary_digits(np.array(biases, np.uint64), _PRECISION)[::-1, :, None]
    return stops.reshape(_PRECISION, -1, count).map(lambda m: np.bitwise_xor.reduce(m & digits))


async def make_stops(party: Party, count: int) -> Bits:
    """For each coin, that place in one-hot form. It depends on neither the scale nor the data."""
    unbroken = await party.running_all(Bits(random_bits(_PRECISION, count), party.first))
    return Bits.concatenate([~unbroken[:1], unbroken[:-1] ^ unbroken[1:]])
