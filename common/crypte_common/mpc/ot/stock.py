"""Correlated randomness that is made while a connection is idle. It lives in memory only.

Both servers fill and drain their stocks in step, and nothing in one is handed out twice.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


class Pool[Scalar: np.generic]:
    """Items lie along the last axis."""

    def __init__(self, shape: tuple[int, ...], dtype: type[Scalar]) -> None:
        self._items: NDArray[Scalar] = np.empty((*shape, 0), dtype)

    def __len__(self) -> int:
        return int(self._items.shape[-1])

    def add(self, items: NDArray[Scalar]) -> None:
        self._items = np.concatenate([self._items, items], axis=-1) if len(self) else items

    def take(self, count: int) -> NDArray[Scalar]:
        """As many as there are, up to `count`."""
        taken, self._items = self._items[..., :count], self._items[..., count:]
        return taken


@dataclass(repr=False)
class Stock:
    triples: Pool[np.uint8] = field(default_factory=lambda: Pool((3,), np.uint8))  # eight a byte
    stops: Pool[np.bool_] = field(default_factory=lambda: Pool((64,), np.bool_))  # one for a coin
    choices: Pool[np.bool_] = field(default_factory=lambda: Pool((), np.bool_))  # of random OTs
    chosen: Pool[np.uint64] = field(default_factory=lambda: Pool((), np.uint64))  # two for an OT
    offered: Pool[np.uint64] = field(default_factory=lambda: Pool((), np.uint64))
