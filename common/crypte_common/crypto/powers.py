"""Many modular powers at once, for less than each would cost alone."""

from collections.abc import Sequence
from functools import lru_cache

import gmpy2
import numpy as np
from gmpy2 import mpz


class Comb:
    """Powers of a fixed base, by the comb of Lim and Lee (CRYPTO 1994).

    The exponent is cut into `tables * teeth` stretches of `steps` bits. A table holds every
    product of the leading powers of its `teeth` stretches, so one multiplication serves a bit of
    each.
    """

    def __init__(self, base: mpz, modulus: mpz, bits: int, teeth: int, tables: int) -> None:
        self._modulus, self._shape = modulus, (tables, teeth, -(-bits // (teeth * tables)))
        self._tables: list[list[mpz]] = []
        for _ in range(tables):
            table = [mpz(1)]
            for _ in range(teeth):
                table += [entry * base % modulus for entry in table]
                base = gmpy2.powmod(base, 1 << self._shape[2], modulus)
            self._tables.append(table)
        self._beyond = base  # for the bits of an exponent that the tables do not reach

    def power(self, exponent: int) -> mpz:
        tables, teeth, steps = self._shape
        high, low = divmod(exponent, 1 << (reach := tables * teeth * steps))
        packed = np.frombuffer(low.to_bytes(-(-reach // 8), "little"), np.uint8)
        bits = np.unpackbits(packed, count=reach, bitorder="little").reshape(self._shape)
        power = mpz(1)
        for digits in ((1 << np.arange(teeth)) @ bits).T[::-1].tolist():
            power = power * power % self._modulus
            for table, digit in zip(self._tables, digits, strict=True):
                power = power * table[digit] % self._modulus
        return (
            power * gmpy2.powmod(self._beyond, high, self._modulus) % self._modulus
            if high
            else power
        )


def comb_for(base: mpz, modulus: mpz, bits: int, powers: int) -> Comb:
    """The comb with the fewest multiplications for all powers so far, building included."""
    (needed := _tally_of(base))[0] += powers

    def multiplications(shape: tuple[int, int]) -> float:
        teeth, tables = shape
        return (tables << teeth) + needed[0] * bits / teeth * (1 + 1 / tables)

    return _kept_comb(base, modulus, bits, *min(_SHAPES, key=multiplications))


_SHAPES = [(6, 4), (9, 5), (12, 6)]  # teeth and tables
_kept_comb = lru_cache(maxsize=8)(Comb)


@lru_cache(maxsize=8)
def _tally_of(base: mpz) -> list[int]:
    return [0]


def product_of_powers(bases: Sequence[mpz], exponents: Sequence[int], modulus: mpz) -> mpz:
    """Pippenger's bucket method: the bases with the same digit are multiplied before it counts."""
    width = max(2, len(bases).bit_length() - 3)
    result = mpz(1)
    for shift in reversed(range(0, max(exponents, default=0).bit_length(), width)):
        buckets = [mpz(1)] * (1 << width)
        for base, exponent in zip(bases, exponents, strict=True):
            if digit := (exponent >> shift) % len(buckets):
                buckets[digit] = buckets[digit] * base % modulus
        result, running = gmpy2.powmod(result, len(buckets), modulus), mpz(1)
        for bucket in reversed(buckets[1:]):
            running = running * bucket % modulus
            result = result * running % modulus
    return result
