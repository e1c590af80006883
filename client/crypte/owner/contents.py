"""Digests of the encoded rows, to recognise them when they come again.

They never leave the owner's machine: a server could test guesses against them.
"""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from crypte_common.model import digest

_CHANCE = 1e-9  # equal content that is less likely than this is taken for a repeat
_MANY_PEOPLE = 100  # as is this many in the same order, however alike they are
_BUCKETS = 4096  # rows that share one are taken as equal, which can only raise the chance


class Content:
    """Of the rows as one revision encodes them."""

    def __init__(self, columns: int, revision: int = 0) -> None:
        self._revision = [str(revision)] if revision else []  # a code means another value in each
        weights = hashlib.shake_128(b"crypte rows").digest(8 * columns)
        self._weights = np.frombuffer(weights, "<u8") | np.uint64(1)
        self._in_order, self._sum = hashlib.sha256(), 0
        self._counts = np.zeros(_BUCKETS, np.int64)

    def add(self, codes: NDArray[np.int64]) -> None:
        rows = self._weights @ codes.astype(np.uint64)
        # SplitMix64's mixer. Without it, the sum would depend on each column's total alone.
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            rows = (rows ^ rows >> np.uint64(shift)) * np.uint64(factor)
        self._in_order.update(rows.astype("<u8").tobytes())
        self._sum = (self._sum + int(rows.sum())) % 2**64
        self._counts += np.bincount(rows.view(np.int64) % _BUCKETS, minlength=_BUCKETS)

    def in_any_order(self) -> str:
        return digest("in any order", str(self._counts.sum()), str(self._sum), *self._revision)

    def telling_digest(self, people: int) -> str | None:
        """One that other people's rows would hardly share, if there is any.

        No population makes these rows likelier than one with their own frequencies does.
        """
        counts = self._counts[self._counts > 0].tolist()
        rows = sum(counts)
        log_chance = sum(count * math.log(count / rows) for count in counts)
        log_orders = math.lgamma(rows + 1) - sum(math.lgamma(count + 1) for count in counts)
        limit = math.log(_CHANCE) * rows / people  # a person's rows are not independent
        if log_chance + log_orders < limit:
            return self.in_any_order()
        if log_chance < limit or people >= _MANY_PEOPLE:
            return digest("in order", self._in_order.digest(), *self._revision)
        return None
