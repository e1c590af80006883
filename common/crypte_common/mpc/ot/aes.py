"""Bulk work on 128-bit blocks: AES as a generator and as a hash, and the bit transpose."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from numpy.typing import NDArray

Words = NDArray[np.uint64]

BLOCK_BYTES = 16
_SWAPS = [
    (1 << level, np.uint64((2**64 - 1) // (2 ** (1 << level) + 1)))  # 0x5555..., 0x3333..., ...
    for level in range(6)
]


def _encrypt(cipher: CipherContext, data: NDArray[Any]) -> Words:
    # `update_into` wants room for one block more than it writes.
    output = np.empty(data.nbytes + BLOCK_BYTES, np.uint8)
    cipher.update_into(data.reshape(-1).view(np.uint8).data, output.data)
    return output[: data.nbytes].view(np.uint64)


class Generators:
    """A stream of AES-CTR output for each seed. No stretch of a stream is handed out twice."""

    def __init__(self, seeds: Sequence[bytes]) -> None:
        start = modes.CTR(bytes(BLOCK_BYTES))
        self._streams = [Cipher(algorithms.AES(seed), start).encryptor() for seed in seeds]

    def next_words(self, count: int) -> Words:
        size = 8 * count
        output = np.empty(len(self._streams) * size + BLOCK_BYTES, np.uint8)
        zeros, room = bytes(size), output.data
        for index, stream in enumerate(self._streams):
            stream.update_into(zeros, room[index * size :])
        return output[:-BLOCK_BYTES].view(np.uint64).reshape(-1, count)


class BlockHash:
    """H(x, t) = p(p(x) ^ t) ^ p(x), with AES under a public key as the permutation p.

    It is tweakable correlation robust: Guo, Katz, Wang and Yu, "Efficient and secure multiparty
    computation from fixed-key block ciphers" (IEEE S&P 2020).
    """

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.AES(key), modes.ECB()).encryptor()

    def permute(self, blocks: Words) -> Words:
        return _encrypt(self._cipher, blocks).reshape(blocks.shape)


class Pads:
    """The pad of each OT in a run, as long as the caller needs.

    Block b of the OT numbered i is H(key, (i ^ b, b)), so no two blocks share a tweak.
    """

    def __init__(self, hasher: BlockHash, keys: Words, first_number: int) -> None:
        self._hasher = hasher
        self._permuted = hasher.permute(keys)
        self._numbered = self._permuted.copy()
        self._numbered[:, 0] ^= np.arange(first_number, first_number + len(keys), dtype=np.uint64)

    def blocks(self, start: int, stop: int) -> Words:
        """Shape (stop - start, OTs, 2)."""
        numbers = np.arange(start, stop, dtype=np.uint64)[:, None, None]
        pads = self._hasher.permute(self._numbered ^ numbers if stop > 1 else self._numbered[None])
        pads ^= self._permuted
        return pads


def transpose(matrix: Words, output: Words) -> None:
    """Write the 64w columns of a (128, w) bit matrix to `output`, as blocks. Spoils `matrix`."""
    words = matrix.shape[1]
    moved = np.empty(64 * words, np.uint64)
    for shift, mask in _SWAPS:
        pairs = matrix.reshape(-1, 2, shift * words)
        low, high, swap = pairs[:, 0], pairs[:, 1], moved.reshape(-1, shift * words)
        np.right_shift(low, np.uint64(shift), out=swap)
        swap ^= high
        swap &= mask
        high ^= swap
        swap <<= np.uint64(shift)
        low ^= swap
    for half in range(2):
        output.reshape(words, 64, 2)[..., half] = matrix[64 * half : 64 * half + 64].T
