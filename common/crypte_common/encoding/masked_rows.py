"""Masked rows: bit planes XOR a pad, whose seed only the CSP can open.

The AS's masked planes and the CSP's pad are XOR shares of the rows. A plane holds one bit of
every row of a part, the first row in the lowest bit of the first byte.
"""

import secrets
from itertools import accumulate

import numpy as np
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from crypte_common.query.predicates import Digit, Predicate, join
from crypte_common.schema import Schema

Planes = NDArray[np.uint8]

SEALING = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
SEALED_SEED_BYTES = 80
REAL_ROW = Digit(column="", plane=0, value=True)
"""The last plane under a cap on rows per person: it tells a real row from a blank one."""
REQUEST_PAYLOAD = 720_000
"""Bytes that stay under 1 MB as base64 in JSON. By default nginx takes no larger request."""
_BLOCK_BITS = 2**25
_PART_ROWS = 2**16


class RowLayout:
    """Which planes belong to which column, and how many rows make a block and a part."""

    def __init__(self, schema: Schema) -> None:
        sizes = {name: column.planes for name, column in schema.columns.items()}
        if schema.person:
            sizes[REAL_ROW.column] = 1
        ends = list(accumulate(sizes.values(), initial=0))
        self.columns = dict(zip(sizes, map(slice, ends, ends[1:], strict=False), strict=False))
        self.planes = ends[-1]
        # The servers read a block at a time, and take any part that fits one.
        self.block_rows = min(_PART_ROWS, _BLOCK_BITS // self.planes // 128 * 128)
        parts = -(-self.planes * plane_bytes(self.block_rows) // REQUEST_PAYLOAD)
        self.part_rows = self.block_rows // parts // 8 * 8


def plane_bytes(rows: int) -> int:
    return -(-rows // 8)


def pad(seed: bytes, label: bytes, planes: int, rows: int) -> Planes:
    key = HKDF(hashes.SHA256(), length=32, salt=None, info=label).derive(seed)
    stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()
    data = stream.update(bytes(planes * plane_bytes(rows)))
    return np.frombuffer(data, np.uint8).reshape(planes, -1)


def mask(planes: Planes, rows: int, label: bytes, sealing_key: bytes) -> tuple[bytes, bytes]:
    """The planes under a fresh pad, and the pad's seed sealed to the CSP."""
    seed = secrets.token_bytes(32)
    masked = planes ^ pad(seed, label, len(planes), rows)
    recipient = X25519PublicKey.from_public_bytes(sealing_key)
    return masked.tobytes(), SEALING.encrypt(seed, recipient, info=label)


def without_blanks(predicate: Predicate, schema: Schema) -> Predicate:
    return join(True, [predicate, REAL_ROW]) if schema.person else predicate
