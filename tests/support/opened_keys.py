"""A dataset's private keys, read from the CSP's store, and used without the product's code."""

import base64
import hashlib
import json

import numpy as np
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from phe import paillier

WIDTH = 512  # bytes of a ciphertext under a 2048-bit key
SLOTS = 31


def from_base64(text):
    return base64.urlsafe_b64decode(text + "==")


def to_base64(data):
    return base64.urlsafe_b64encode(data).decode()


def split_ciphertexts(data):
    assert len(data) % WIDTH == 0
    return [int.from_bytes(data[start : start + WIDTH]) for start in range(0, len(data), WIDTH)]


def join_ciphertexts(ciphertexts):
    return to_base64(b"".join(each.to_bytes(WIDTH) for each in ciphertexts))


def signed_words(text):
    return np.frombuffer(from_base64(text), "<i8").tolist()


def hash_of(*texts):
    parts = (text.encode() if isinstance(text, str) else text for text in texts)
    return hashlib.sha256(b"".join(len(part).to_bytes(8) + part for part in parts)).hexdigest()


def decrypted(csp, stored, *row):
    """A value of the CSP's store, under the newest secret."""
    key = bytes.fromhex(hash_of("crypte store key", csp.secret_file.read_text().split()[-1]))
    return AESGCM(key).decrypt(stored[16:28], stored[28:], hash_of(*map(str, row)).encode())


class PrivateKeys:
    def __init__(self, keys):
        self.n = int.from_bytes(from_base64(keys["public"]["modulus"]))
        self.p = int.from_bytes(from_base64(keys["prime"]))
        self.q, self.unsealing = self.n // self.p, from_base64(keys["unsealing"])
        self.public = paillier.PaillierPublicKey(self.n)
        self._private = paillier.PaillierPrivateKey(self.public, self.p, self.q)

    def slots(self, ciphertext):
        plaintext = self._private.raw_decrypt(ciphertext)
        assert plaintext >> 64 * SLOTS == 0
        return [plaintext >> 64 * slot & 2**64 - 1 for slot in range(SLOTS)]

    def randomiser(self, ciphertext):
        """What stays the same when a plaintext is added: (1 + mn) r^n = r^n mod n."""
        return ciphertext % self.n

    def unseal(self, sealed_seed, label):
        suite = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
        key = X25519PrivateKey.from_private_bytes(self.unsealing)
        return suite.decrypt(sealed_seed, key, info=label)

    def invalid_ciphertexts(self):
        return {"0": 0, "n": self.n, "n^2": self.n**2, "n^2 + 1": self.n**2 + 1, "p": self.p}


class OpenedKeys(PrivateKeys):
    """Of a dataset without periods."""

    def __init__(self, csp, dataset):
        query = (
            "SELECT id, keys FROM periods JOIN (SELECT id FROM datasets WHERE name = ?) USING (id)"
        )
        [(dataset_id, self.stored)] = csp.select(query, dataset.name)
        super().__init__(json.loads(decrypted(csp, self.stored, "datasets", dataset_id)))
