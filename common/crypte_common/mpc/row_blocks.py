"""Blocks of shared rows, which both servers repack alike from small uploads."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from crypte_common.mpc.shares import pack, unpack
from crypte_common.rows import Planes, plane_bytes

_CACHE_BYTES = 2**26


@dataclass(frozen=True, repr=False, eq=False)
class Block:
    """One server's share of some rows: masked planes at the AS, their pad at the CSP."""

    planes: Planes
    rows: int

    @classmethod
    def from_bytes(cls, planes: bytes, rows: int) -> "Block":
        return cls(np.frombuffer(planes, np.uint8).reshape(-1, plane_bytes(rows)), rows)

    @classmethod
    def repack(cls, blocks: Sequence["Block"]) -> "Block":
        """Small uploads side by side, with no gaps between their bits."""
        if len(blocks) == 1:
            return blocks[0]
        bits = np.concatenate([unpack(block.planes, block.rows) for block in blocks], axis=1)
        return cls(pack(bits), bits.shape[1])


def block_cache() -> LRUCache[Hashable, Block]:
    """Keeps repacked blocks in memory, so that a scan does not pay for each small upload again."""
    return LRUCache(_CACHE_BYTES, getsizeof=lambda block: block.planes.nbytes)
