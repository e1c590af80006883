"""Masked rows: bit planes XOR a pad, whose seed only the CSP can open.

The AS's masked planes and the CSP's pad are XOR shares of the rows. A plane holds one bit of
every row of a part, the first row in the lowest bit of the first byte.
"""

import secrets
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from crypte_common.query.predicates import Digit, Predicate, join
from crypte_common.schema import Schema

Planes = NDArray[np.uint8]
Ids = NDArray[np.uint64]
"""Hashes of people's ids. In an upload they rise, and person n has the nth run of `max_rows` rows,
with the real ones first. A part brings the ids of the people whose first row it holds."""
NO_IDS = np.zeros(0, np.uint64)

SEALING = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
SEALED_SEED_BYTES = 80
ID_BYTES = 8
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
        if schema.person:  # linking can add planes after it
            self.columns[REAL_ROW.column] = slice(self.planes - 1, None)
        # The servers read a block at a time, and take any part that fits one.
        self.block_rows = min(_PART_ROWS, _BLOCK_BITS // self.planes // 128 * 128)
        ids = ID_BYTES * schema.has_ids * (self.block_rows // schema.rows_per_person + 1)
        parts = -(-(self.planes * plane_bytes(self.block_rows) + ids) // REQUEST_PAYLOAD)
        self.part_rows = self.block_rows // parts // 8 * 8


def plane_bytes(rows: int) -> int:
    return -(-rows // 8)


def pad(seed: bytes, label: bytes, planes: int, rows: int) -> Planes:
    key = HKDF(hashes.SHA256(), length=32, salt=None, info=label).derive(seed)
    stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()
    data = stream.update(bytes(planes * plane_bytes(rows)))
    return np.frombuffer(data, np.uint8).reshape(planes, -1)


def id_pad(seed: bytes, label: bytes, count: int) -> Ids:
    return pad(seed, label + b" ids", 1, 8 * ID_BYTES * count).ravel().view("<u8")


class Masked(NamedTuple):
    planes: bytes
    sealed_seed: bytes
    ids: bytes


def mask(planes: Planes, rows: int, label: bytes, sealing_key: bytes, ids: Ids = NO_IDS) -> Masked:
    """The planes and ids under fresh pads, and the pads' seed sealed to the CSP."""
    seed = secrets.token_bytes(32)
    masked = planes ^ pad(seed, label, len(planes), rows)
    recipient = X25519PublicKey.from_public_bytes(sealing_key)
    sealed_seed = SEALING.encrypt(seed, recipient, info=label)
    return Masked(masked.tobytes(), sealed_seed, (ids ^ id_pad(seed, label, len(ids))).tobytes())


def without_blanks(predicate: Predicate, schema: Schema) -> Predicate:
    return join(True, [predicate, REAL_ROW]) if schema.person else predicate
