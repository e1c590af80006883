"""The public half of Paillier encryption, on vectors of 64-bit slots.

A ciphertext is (1 + mn) h^a mod n^2, with the fixed base h and the half-length exponent a of
Damgard, Jurik and Nielsen, "A generalization of Paillier's public-key system with applications
to electronic voting" (2010). As h is an n-th power, any Paillier implementation decrypts it.
"""

import secrets
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Literal, Self

import gmpy2
import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray
from pydantic import model_validator

from crypte_common.errors import InvalidInput
from crypte_common.model import Model

KeyBits = Literal[2048, 3072, 4096]
Slots = NDArray[np.uint64]


def slots_per_ciphertext(key_bits: int) -> int:
    """One fewer than would fit, because a full top slot could exceed n."""
    return key_bits // 64 - 1


class PublicKey(Model):
    """The modulus n and the randomiser's base h, both big-endian."""

    modulus: bytes
    base: bytes

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.n.bit_length() not in (2048, 3072, 4096) or len(self.base) != self.width:
            raise ValueError("a Paillier key has 2048, 3072 or 4096 bits")
        return self

    @cached_property
    def n(self) -> mpz:
        return mpz.from_bytes(self.modulus)

    @cached_property
    def n_squared(self) -> mpz:
        return self.n * self.n

    @property
    def bits(self) -> int:
        return int(self.n.bit_length())

    @property
    def slots(self) -> int:
        return slots_per_ciphertext(self.bits)

    @property
    def width(self) -> int:
        """The bytes of one ciphertext."""
        return self.bits // 4

    def encrypt(self, plaintexts: Slots, randomisers: Sequence[mpz] | None = None) -> list[mpz]:
        """A fresh ciphertext for each row. A randomiser must never be used again."""
        if randomisers is None:
            randomisers = self.randomisers(len(plaintexts), len(plaintexts))
        packed = (mpz.from_bytes(row.astype("<u8").tobytes(), "little") for row in plaintexts)
        return [
            (1 + m * self.n) * r % self.n_squared for m, r in zip(packed, randomisers, strict=True)
        ]

    def randomisers(self, count: int, expected: int) -> list[mpz]:
        """`expected` says how many this process will need, which sizes the table that it keeps."""
        shape = _comb_shape(self.bits // 2, expected)
        return [_comb(self, *shape).random_power() for _ in range(count)]

    def unpack(self, plaintext: int) -> Slots:
        return np.frombuffer(plaintext.to_bytes(self.bits // 8, "little"), "<u8")[: self.slots]

    def add(self, ciphertexts: Iterable[mpz]) -> mpz:
        total = mpz(1)
        for ciphertext in ciphertexts:
            total = total * ciphertext % self.n_squared
        return total

    def negate(self, ciphertext: mpz) -> mpz:
        return gmpy2.invert(ciphertext, self.n_squared)

    def dump(self, ciphertexts: Sequence[mpz]) -> bytes:
        return b"".join(ciphertext.to_bytes(self.width) for ciphertext in ciphertexts)

    def load(self, data: bytes) -> list[mpz]:
        """Ciphertexts that this process has stored itself. Use `receive` for any others."""
        starts = range(0, len(data), self.width)
        return [mpz.from_bytes(data[start : start + self.width]) for start in starts]

    def receive(self, data: bytes, count: int) -> list[mpz]:
        """Exactly `count` valid ciphertexts. One zero would absorb every sum and mask."""
        if len(data) != count * self.width:
            raise InvalidInput(f"Expected {count} ciphertexts of {self.width} bytes each.")
        ciphertexts = self.load(data)
        if not all(0 < c < self.n_squared and gmpy2.gcd(c, self.n) == 1 for c in ciphertexts):
            raise InvalidInput("A ciphertext must lie between 0 and n^2 and be coprime to n.")
        return ciphertexts


class _Comb:
    """Random powers of a fixed base, by the comb of Lim and Lee (CRYPTO 1994).

    The exponent is cut into `tables * teeth` stretches of `steps` bits. A table holds every
    product of the leading powers of its `teeth` stretches, so one multiplication serves a bit of
    each. The exponent is uniform, so its digits are drawn directly.
    """

    def __init__(self, base: mpz, modulus: mpz, bits: int, teeth: int, tables: int) -> None:
        self._modulus, self._teeth = modulus, teeth
        self._steps = -(-bits // (teeth * tables))
        self._tables: list[list[mpz]] = []
        for _ in range(tables):
            table = [mpz(1)]
            for _ in range(teeth):
                table += [entry * base % modulus for entry in table]
                base = gmpy2.powmod(base, 1 << self._steps, modulus)
            self._tables.append(table)

    def random_power(self) -> mpz:
        digits = secrets.randbits(self._steps * len(self._tables) * self._teeth)
        power, low_bits = mpz(1), (1 << self._teeth) - 1
        for _ in range(self._steps):
            power = power * power % self._modulus
            for table in self._tables:
                power = power * table[digits & low_bits] % self._modulus
                digits >>= self._teeth
        return power


def _comb_shape(bits: int, powers: int) -> tuple[int, int]:
    """The teeth and tables with the fewest multiplications, building included."""

    def multiplications(shape: tuple[int, int]) -> float:
        teeth, tables = shape
        return (tables << teeth) + powers * bits / teeth * (1 + 1 / tables)

    return min([(6, 4), (8, 4), (10, 6), (12, 6)], key=multiplications)


@lru_cache(maxsize=8)
def _comb(key: PublicKey, teeth: int, tables: int) -> _Comb:
    return _Comb(mpz.from_bytes(key.base), key.n_squared, key.bits // 2, teeth, tables)
