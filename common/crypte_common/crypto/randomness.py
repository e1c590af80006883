"""Arrays of draws from the operating system's cryptographic source. Nothing can seed them."""

import math
import secrets

import numpy as np
from numpy.typing import NDArray

WORD_BYTES = 8
WORDS = 2**64


def words(count: int) -> NDArray[np.uint64]:
    return np.frombuffer(secrets.token_bytes(WORD_BYTES * count), dtype="<u8")


def coins(uniform_words: NDArray[np.uint64], probability: float) -> NDArray[np.bool_]:
    """True with `probability`, rounded up to a multiple of 2^-64."""
    return uniform_words < math.ceil(probability * WORDS)


def below(bound: int, count: int) -> NDArray[np.int64]:
    """Exactly uniform: words from the last, incomplete run of `bound` are drawn again."""
    drawn = words(count).copy()
    while (uneven := drawn >= WORDS - WORDS % bound).any():
        drawn[uneven] = words(int(uneven.sum()))
    return (drawn % np.uint64(bound)).astype(np.int64)


def permutation(count: int) -> NDArray[np.intp]:
    """Exactly uniform: a tie between keys would keep the order of arrival, so it starts anew."""
    while True:
        keys = words(count)
        order = np.argsort(keys)
        if np.diff(keys[order]).all():
            return order
