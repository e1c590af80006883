"""The paper's operators on ciphertexts, ending in a masked decryption.

Project and filter pick ciphertexts; count and group-by multiply them. Every slot then gets a mask
from [2^62, 2^63), which hides a count from the CSP and, unlike noise taken modulo the slot, never
carries into a neighbour.
"""

import threading
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
from cachetools import LRUCache
from gmpy2 import mpz

from crypte_common.checkpoints import checkpoint
from crypte_common.crypto.paillier import PublicKey, Slots
from crypte_common.crypto.randomness import words
from crypte_common.mpc.protocols.segment_cells import Cells
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.gathers import Gather
from crypte_common.planner.measures import Tally

_MASK_FLOOR = np.uint64(2**62)
_AT_ONCE = 16  # ciphertexts
_KEYS = 8
_EACH = 64


class Randomisers:
    """Made while the AS is idle, for the keys that it has lately used."""

    def __init__(self) -> None:
        self._pools: LRUCache[PublicKey, deque[mpz]] = LRUCache(_KEYS)
        self._lock = threading.Lock()

    def take(self, key: PublicKey, count: int) -> list[mpz]:
        """Taking none announces a key that will soon be needed."""
        with self._lock:
            pool = self._pools.setdefault(key, deque())
            ready = [pool.pop() for _ in range(min(count, len(pool)))]
        return ready + key.randomisers(lacking) if (lacking := count - len(ready)) else ready

    def add_one(self) -> bool:
        """Whether any was lacking."""
        with self._lock:
            lacking = [(key, pool) for key, pool in self._pools.items() if len(pool) < _EACH]
        for key, pool in lacking[-1:]:
            pool.extend(key.randomisers(1))
        return bool(lacking)


def mask_totals(
    key: PublicKey,
    totals: Sequence[mpz],
    gathers: Mapping[Tally, Gather],
    randomisers: Randomisers,
) -> tuple[bytes, Cells]:
    """Ciphertexts for the CSP, and the AS's share of each tally."""
    masked, shares = [], {}
    for tally, gather in gathers.items():
        addends = _draw_masks(gather.targets.shape)
        for start in range(0, len(addends), _AT_ONCE):
            checkpoint()
            some, products = addends[start:][:_AT_ONCE], gather.products[start : start + _AT_ONCE]
            # Multiplying by a fresh encryption also re-randomises the product.
            fresh = key.encrypt(some, randomisers.take(key, len(some)))
            for product, ciphertext in zip(products, fresh, strict=True):
                masked.append(key.add([ciphertext, *(totals[index] for index in product)]))
        shares[tally] = Numbers(-gather.add_up(addends), True)
    return key.dump(masked), shares


def mask_every_slot(
    key: PublicKey, uploads: Sequence[bytes], randomisers: Randomisers
) -> tuple[bytes, Slots]:
    """For an upload check: the uploads' masked sum, and its masks, zero in the spare slot."""
    totals = key.add_each(uploads)
    masks = np.pad(_draw_masks((len(totals), key.slots)), [(0, 0), (0, 1)])
    fresh = key.encrypt(masks, randomisers.take(key, len(totals)))
    return key.dump([key.add(pair) for pair in zip(totals, fresh, strict=True)]), masks


def _draw_masks(shape: tuple[int, ...]) -> Slots:
    random = words(int(np.prod(shape)))
    return (_MASK_FLOOR + random % _MASK_FLOOR).reshape(shape)
