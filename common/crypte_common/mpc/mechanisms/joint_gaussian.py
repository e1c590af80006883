"""One draw of discrete Gaussian noise that neither server knows.

Canonne, Kamath and Steinke (NeurIPS 2020): draw a size a with probability in proportion to
exp(-a c / sigma^2), and keep it with probability exp(-(a - c)^2 / 2 sigma^2). The product is the
Gaussian's, for any c. That second chance is a coin for each binary digit of the square. A fair
sign follows, and minus zero is rejected.

Which candidates were kept is opened. That depends on no data, and tells nothing of the kept ones.
Every coin is right to within 2^-64, and so is the tail that is cut off.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import gmpy2
import numpy as np

from crypte_common.mpc.circuits.convert import weighted_sum
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.integers import total
from crypte_common.mpc.mechanisms.joint_noise import (
    COINS_AT_ONCE,
    GATES_PER_COIN,
    bias_of,
    coin_biases,
    fresh_coins,
)
from crypte_common.mpc.shares import Bits, Numbers, random_bits

_TAIL = Fraction(19, 2)  # sigmas, beyond which lies less than 2^-64
_NOISELESS = Fraction(1, 10)  # below this sigma, so does all but zero


@dataclass(frozen=True)
class _Sampler:
    """In steps of 2^-shift, so that c is a whole number however small sigma is."""

    shift: int
    centre: int
    size_biases: list[int]
    keep_biases: list[int]  # of the square's low digits; any higher one rejects
    rate: float  # roughly, the part of the candidates that is kept

    @property
    def width(self) -> int:
        """Of the square."""
        return 2 * (len(self.size_biases) + self.shift)

    @property
    def coins(self) -> int:
        return len(self.size_biases) + len(self.keep_biases)

    def candidates_for(self, count: int) -> int:
        """Seldom too few."""
        return math.ceil((count + 1.5 * math.sqrt(count) + 1) / self.rate)


@lru_cache(maxsize=256)
def _sampler(sigma: Fraction) -> _Sampler:
    shift = (math.ceil(4 / sigma) - 1).bit_length()
    centre = round(sigma * 2**shift)
    scale, digits = sigma**2 * 2**shift / centre, math.ceil(_TAIL * sigma).bit_length()
    spread = 2 * sigma**2 * 4**shift
    with gmpy2.context(precision=256):
        rate = gmpy2.mpfr(spread.denominator) / spread.numerator
        keeps = [bias_of(gmpy2.exp(-rate * 2**digit)) for digit in range(2 * (digits + shift))]
    mass = max(1, math.sqrt(2 * math.pi) * sigma) * math.exp(-(centre**2) / spread)
    sizes = coin_biases(scale)[1 : digits + 1]
    return _Sampler(
        shift, centre, sizes, [*filter(None, keeps)], -math.expm1(-1 / scale) * mass / 2
    )


async def joint_gaussian(party: Party, sigma: Fraction, count: int) -> Numbers:
    draws = [Numbers.zeros(count * (sigma < _NOISELESS), party.first)]
    while (lacking := count - sum(map(len, draws))) > 0:
        sampler = _sampler(sigma)
        size = min(sampler.candidates_for(lacking), COINS_AT_ONCE // sampler.coins)
        if (kept := (await _kept(party, sampler, size))[:, :lacking]).shape[1]:
            # In two's complement, minus a number is its complement plus one.
            sizes, negative = kept[:-1], kept[-1:]
            weights = [*(2**digit for digit in range(len(sizes))), 1 - 2 ** len(sizes)]
            draws.append(
                await weighted_sum(party, Bits.concatenate([sizes ^ negative, negative]), weights)
            )
    return Numbers.concatenate(draws)


def gaussian_gates(sigma: Fraction, count: int) -> float:
    if sigma < _NOISELESS:
        return 0
    sampler = _sampler(sigma)
    squaring = sampler.width * (3 * len(sampler.size_biases) + 12)
    return sampler.candidates_for(count) * (sampler.coins * GATES_PER_COIN + squaring)


async def _kept(party: Party, sampler: _Sampler, candidates: int) -> Bits:
    """The digits of each size that was kept, and then its sign."""
    coins = await fresh_coins(party, sampler.size_biases + sampler.keep_biases, candidates)
    sizes, keeps = coins[: len(sampler.size_biases)], coins[len(sampler.size_biases) :]
    negative = Bits(random_bits(1, candidates), party.first)
    square = await _squared_distance(party, sampler, sizes)
    faults = Bits.concatenate(
        [
            await party.and_(square[: len(keeps)], ~keeps),
            square[len(keeps) :],
            (await party.all_(Bits.concatenate([~sizes, negative])))[None],
        ]
    )
    verdicts = (await party.all_(~faults)).mine
    is_kept = verdicts ^ await party.ot.channel.exchange(verdicts)
    return Bits.concatenate([sizes, negative])[:, is_kept]


async def _squared_distance(party: Party, sampler: _Sampler, sizes: Bits) -> Bits:
    """With x for the size in steps, it is x^2 - 2 c x + c^2: a term or two for each digit."""
    width, digits, centre = sampler.width, len(sizes), sampler.centre

    def in_binary(number: int) -> list[bool]:
        return [bool(number >> place & 1) for place in range(width)]

    products = (await party.and_(sizes[:, None], sizes[None])).mine
    terms = np.zeros((width, 2 * digits + 1, sizes.shape[1]), np.bool_)
    for digit in range(digits):
        place = digit + sampler.shift
        terms[place + sampler.shift :][:digits, digit] = products[digit]
        terms[in_binary(-2 * centre << place), digits + digit] = sizes.mine[digit]
    terms[in_binary(centre**2), -1] = party.first
    return await total(party, Bits(terms, party.first))
