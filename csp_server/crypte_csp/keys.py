"""A dataset's private keys. No other package ever holds one."""

import math
import secrets
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Literal, Self

import gmpy2
import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from phe import paillier
from phe.util import getprimeover
from pydantic import Field

from crypte_common.crypto.paillier import PublicKey, Slots
from crypte_common.encoding.masked_rows import SEALING
from crypte_common.errors import NotSealed
from crypte_common.model import Model


def _release_the_gil() -> None:
    gmpy2.get_context().allow_release_gil = True  # the context belongs to the thread


_decryptors = ThreadPoolExecutor(thread_name_prefix="decrypt", initializer=_release_the_gil)


class Keys(Model):
    version: Literal[1] = 1
    public: PublicKey
    prime: bytes = Field(repr=False)
    unsealing: bytes = Field(repr=False)

    @classmethod
    def generate(cls, bits: int) -> Self:
        p, q = _prime_pair(bits)
        n = p * q
        base = gmpy2.powmod(-(secrets.randbelow(n) ** 2), n, n * n)
        return cls(
            public=PublicKey(modulus=n.to_bytes(bits // 8), base=base.to_bytes(bits // 4)),
            prime=p.to_bytes(bits // 16),
            unsealing=X25519PrivateKey.generate().private_bytes_raw(),
        )

    @property
    def sealing_key(self) -> bytes:
        return self._unsealing_key.public_key().public_bytes_raw()

    def decrypt(self, data: bytes, count: int) -> Slots:
        """The slots of `count` ciphertexts. They must never leave the CSP as they are."""
        return self.decrypt_with_spare(data, count)[:, :-1]

    def decrypt_with_spare(self, data: bytes, count: int) -> Slots:
        ciphertexts = map(int, self.public.receive(data, count))
        plaintexts = _decryptors.map(self._paillier_key.raw_decrypt, ciphertexts)
        slots = [self.public.unpack(plaintext) for plaintext in plaintexts]
        return np.array(slots, np.uint64).reshape(count, self.public.slots + 1)

    def unseal(self, sealed_seed: bytes, label: bytes) -> bytes:
        try:
            return SEALING.decrypt(sealed_seed, self._unsealing_key, info=label)
        except InvalidTag:
            raise NotSealed("A seed was not sealed for this dataset, upload id and part.") from None

    @cached_property
    def _paillier_key(self) -> paillier.PaillierPrivateKey:
        n, p = int(self.public.n), int.from_bytes(self.prime)
        return paillier.PaillierPrivateKey(paillier.PaillierPublicKey(n), p, n // p)

    @cached_property
    def _unsealing_key(self) -> X25519PrivateKey:
        return X25519PrivateKey.from_private_bytes(self.unsealing)


def _prime_pair(bits: int) -> tuple[int, int]:
    """p = q = 3 mod 4 with gcd(p - 1, q - 1) = 2, as the fixed-base randomiser requires."""
    drawn: list[int] = []
    while True:
        if (p := getprimeover(bits // 2)) % 4 == 3:
            for q in drawn:
                if (p * q).bit_length() == bits and math.gcd(p - 1, q - 1) == 2:
                    return p, q
            drawn.append(p)
