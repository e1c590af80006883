"""The public half of Paillier encryption, on vectors of 64-bit slots.

A ciphertext is (1 + mn) h^a mod n^2, with the fixed base h and the half-length exponent a of
Damgard, Jurik and Nielsen, "A generalization of Paillier's public-key system with applications
to electronic voting" (2010). As h is an n-th power, any Paillier implementation decrypts it.
"""

import secrets
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal, Self

import gmpy2
import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray
from pydantic import model_validator

from crypte_common.crypto.powers import Comb, comb_for
from crypte_common.errors import InvalidInput
from crypte_common.model import Model

KeyBits = Literal[2048, 3072, 4096]
Slots = NDArray[np.uint64]


def slots_per_ciphertext(key_bits: int) -> int:
    """One fewer than would fit, because a full top slot could exceed n."""
    return key_bits // 64 - 1


def packed(slots: Slots) -> mpz:
    return mpz.from_bytes(slots.astype("<u8").tobytes(), "little")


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
            randomisers = self.randomisers(len(plaintexts))
        pairs = zip(plaintexts, randomisers, strict=True)
        return [(1 + packed(row) * self.n) * r % self.n_squared for row, r in pairs]

    def randomisers(self, count: int) -> list[mpz]:
        comb = self.comb(count)
        return [comb.power(secrets.randbits(self.bits // 2)) for _ in range(count)]

    def comb(self, powers: int) -> Comb:
        """For so many more powers of h. Its tables grow as a process needs more of them."""
        return comb_for(mpz.from_bytes(self.base), self.n_squared, self.bits // 2, powers)

    def unpack(self, plaintext: int) -> Slots:
        """The slots, and then the spare one on top."""
        return np.frombuffer(plaintext.to_bytes(self.bits // 8, "little"), "<u8")

    def add(self, ciphertexts: Iterable[mpz]) -> mpz:
        total = mpz(1)
        for ciphertext in ciphertexts:
            total = total * ciphertext % self.n_squared
        return total

    def add_each(self, dumps: Iterable[bytes]) -> list[mpz]:
        """The sum of each position of some equally long lists."""
        return [self.add(column) for column in zip(*map(self.load, dumps), strict=True)]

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
