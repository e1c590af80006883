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

from crypte_common.encoding.masked_rows import pad
from crypte_common.mpc.circuits.convert import from_bits, weighted_sum
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.shares import Bits, Numbers, binary_digits, random_bits, unpack
from crypte_common.planner.physical import NOISE_TAIL

_PRECISION = 64
COINS_AT_ONCE = 2**15
GATES_PER_COIN = 121


@lru_cache(maxsize=256)
def coin_biases(scale: Fraction) -> list[int]:
    """In units of 2^-64: the chance of a non-zero draw, then of each digit of the geometric."""
    digits = (math.ceil(NOISE_TAIL * scale) - 1).bit_length()
    with gmpy2.context(precision=256):
        rate = gmpy2.mpfr(scale.denominator) / scale.numerator
        chances = [2 / (1 + gmpy2.exp(rate))]
        chances += [1 / (1 + gmpy2.exp(rate * 2**digit)) for digit in range(digits)]
        return list(map(bias_of, chances))


def bias_of(chance: gmpy2.mpfr) -> int:
    return int(gmpy2.floor(chance * 2**_PRECISION))


async def fresh_coins(party: Party, biases: list[int], count: int) -> Bits:
    """`count` of each."""
    return _toss(await _fresh_stops(party, len(biases) * count), biases)


async def joint_laplace(party: Party, scale: Fraction, count: int) -> Numbers:
    biases, draws = coin_biases(scale), []
    for size in _slices(count, len(biases)):
        coins = await fresh_coins(party, biases, size)
        draws.append(await _signed(party, coins, Bits(random_bits(1, size), party.first)))
    return Numbers.concatenate(draws)


async def seeded_laplace(party: Party, scale: Fraction, count: int, seed: bytes) -> Numbers:
    """The same draws whenever both servers bring the same seeds, in fresh shares."""
    biases = coin_biases(scale)
    length = (_PRECISION * len(biases) + 1) * count
    bits = Bits(unpack(pad(seed, b"seeded noise", 1, length)[0], length), party.first)
    stops = await _stops_of(party, bits[count:].reshape(_PRECISION, -1))
    return await _signed(party, _toss(stops, biases), bits[None, :count])


async def joint_geometric(party: Party, scale: Fraction, count: int) -> Numbers:
    """P(k) is proportional to exp(-k / scale), from 0 up."""
    biases, draws = coin_biases(scale)[1:] or [0], []
    for size in _slices(count, len(biases)):
        draws.append(await from_bits(party, await fresh_coins(party, biases, size)))
    return Numbers.concatenate(draws)


def _slices(count: int, coins: int) -> list[int]:
    step = COINS_AT_ONCE // coins
    return [min(step, count - start) for start in range(0, count, step)]


async def _signed(party: Party, coins: Bits, negative: Bits) -> Numbers:
    nonzero, geometric = coins[:1], coins[1:]
    # In two's complement, -(1 + g) is g with every bit flipped, the sign bit included.
    signed = await party.and_(nonzero, Bits.concatenate([geometric ^ negative, negative]))
    digits = len(geometric)
    weights = [*(2**digit for digit in range(digits)), -(2**digits) - 1, 1]
    return await weighted_sum(party, Bits.concatenate([signed, nonzero]), weights)


def _toss(stops: Bits, biases: list[int]) -> Bits:
    """A coin is its bias's binary digit at the place where a secret random string first has a 0.

    That place is the i-th with probability 2^-i, so the coin is 1 with exactly its bias.
    """
    digits = binary_digits(np.array(biases, np.uint64), _PRECISION)[::-1, :, None]
    return stops.reshape(_PRECISION, len(biases), -1).map(
        lambda m: np.bitwise_xor.reduce(m & digits)
    )


async def _fresh_stops(party: Party, count: int) -> Bits:
    stops = Bits(party.ot.stock.stops.take(count), party.first)
    if lacking := count - stops.shape[1]:
        stops = Bits.concatenate([stops, await make_stops(party, lacking)], axis=1)
    return stops


async def make_stops(party: Party, count: int) -> Bits:
    """For each coin, that place in one-hot form. It depends on neither the scale nor the data."""
    return await _stops_of(party, Bits(random_bits(_PRECISION, count), party.first))


async def _stops_of(party: Party, strings: Bits) -> Bits:
    unbroken = await party.running_all(strings)
    return Bits.concatenate([~unbroken[:1], unbroken[:-1] ^ unbroken[1:]])
