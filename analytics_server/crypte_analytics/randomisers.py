"""Paillier randomisers, made while the AS is idle for the keys that it has lately used."""

import threading
from collections import deque

from cachetools import LRUCache
from gmpy2 import mpz

from crypte_common.paillier import PublicKey

_KEYS = 8
_EACH = 64


class Randomisers:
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
