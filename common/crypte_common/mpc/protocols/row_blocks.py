"""Blocks of shared rows, which both servers repack alike from the parts of uploads."""

from collections.abc import AsyncIterator, Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from crypte_common.encoding.masked_rows import Planes, plane_bytes

FEW_PARTS = 8
"""A block of no more parts, as in a large upload, is too quickly repacked to be worth caching."""
_CACHE_BYTES = 2**26


@dataclass(frozen=True, repr=False, eq=False)
class Block:
    """One server's share of some rows: masked planes at the AS, their pad at the CSP."""

    planes: Planes
    rows: int

    @classmethod
    def from_bytes(cls, planes: bytes, rows: int) -> Block:
        return cls(np.frombuffer(planes, np.uint8).reshape(-1, plane_bytes(rows)), rows)

    @classmethod
    def repack(cls, blocks: Sequence[Block]) -> Block:
        """Parts side by side, with no gaps between their bits."""
        if len(blocks) == 1:
            return blocks[0]
        rows = sum(block.rows for block in blocks)
        planes = np.empty((len(blocks[0].planes), plane_bytes(rows) + 1), np.uint8)
        filled = 0
        for block in blocks:
            start, shift = divmod(filled, 8)
            end = start + block.planes.shape[1]
            if shift:
                earlier = planes[:, start] & (2**shift - 1)  # the bits past a part's rows are noise
                planes[:, start + 1 : end + 1] = block.planes >> (8 - shift)
                planes[:, start] = earlier
                planes[:, start:end] |= block.planes << shift
            else:
                planes[:, start:end] = block.planes
            filled += block.rows
        return cls(planes[:, :-1], rows)

    def linked(self, added: Planes) -> Block:
        """Linking's planes take the place of the last, which tells the real rows."""
        return Block(np.vstack([self.planes[:-1], added]), self.rows)

    def chunks(self, rows: int) -> Iterator[Block]:
        """`rows` at a time, which must be a multiple of 8."""
        for start in range(0, self.rows, rows):
            planes = self.planes[:, start // 8 : (start + rows) // 8]
            yield Block(planes, min(rows, self.rows - start))


def block_cache() -> LRUCache[Hashable, Block]:
    """Keeps repacked blocks in memory, so that a scan does not pay for each small upload again."""
    return LRUCache(_CACHE_BYTES, getsizeof=lambda block: block.planes.nbytes)


async def rechunk(
    blocks: AsyncIterator[NDArray[np.bool_]], size: int
) -> AsyncIterator[NDArray[np.bool_]]:
    """`size` rows at a time, however the rows fall into blocks."""
    waiting: list[NDArray[np.bool_]] = []
    async for block in blocks:
        waiting.append(block)
        if sum(each.shape[1] for each in waiting) >= size:
            rows = np.concatenate(waiting, axis=1)
            whole = rows.shape[1] // size * size
            for start in range(0, whole, size):
                yield rows[:, start : start + size]
            waiting = [rows[:, whole:]]
    if any(each.shape[1] for each in waiting):
        yield np.concatenate(waiting, axis=1)
