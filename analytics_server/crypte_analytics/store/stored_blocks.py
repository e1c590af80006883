"""A block of the AS's rows as it is stored, which this process or a worker can read and scan."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from crypte_analytics.restarts import Reason, Restart
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.protocols.index import selected_rows
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.query.predicates import Mask
from crypte_common.server.objects import BlockRef, LostObject, read_blocks
from crypte_common.server.row_store import RowStore
from crypte_common.wire.orders import EndOfRows


@dataclass(frozen=True, repr=False, eq=False)
class StoredParts:
    message: bytes  # names the block to the CSP
    parts: tuple[BlockRef, ...]
    counts: tuple[int, ...]

    @property
    def rows(self) -> int:
        return sum(self.counts)

    @property
    def size(self) -> int:
        return len(self.message) + sum(len(part.value) for part in self.parts)

    async def read(self, rows_url: str | None) -> Block:
        def repacked() -> Block:
            planes = read_blocks(rows_url, self.parts)
            return Block.repack(list(map(Block.from_bytes, planes, self.counts, strict=True)))

        is_at_hand = len(self.parts) == 1 and self.parts[0].name is None
        return repacked() if is_at_hand else await asyncio.to_thread(repacked)


@dataclass(frozen=True, repr=False, eq=False)
class StoredBins:
    """Some rows of a block of an index."""

    message: bytes
    share: BlockRef
    chosen: Mask
    planes: int

    @property
    def rows(self) -> int:
        return int(self.chosen.sum())

    @property
    def size(self) -> int:
        return len(self.message) + len(self.share.value) + self.chosen.nbytes

    async def read(self, rows_url: str | None) -> Block:
        [table] = await asyncio.to_thread(read_blocks, rows_url, [self.share])
        return selected_rows(table, self.chosen, self.planes)


@dataclass(frozen=True, repr=False, eq=False)
class StoredLinked:
    """A block with the planes that linking has added, or those planes alone."""

    message: bytes
    own: StoredParts | None
    added: bytes
    rows: int

    @property
    def size(self) -> int:
        return len(self.message) + len(self.added) + (self.own.size if self.own else 0)

    async def read(self, rows_url: str | None) -> Block:
        added = Block.from_bytes(self.added, self.rows)
        return (await self.own.read(rows_url)).linked(added.planes) if self.own else added


StoredBlock = StoredParts | StoredBins | StoredLinked


async def announced(
    channel: Channel, blocks: AsyncIterator[StoredBlock], rows_url: str | None
) -> AsyncIterator[Block]:
    """The AS's share of each block, once the CSP has been told which block it is."""
    async for stored in blocks:
        block = await stored.read(rows_url)  # first, in case it is gone
        await channel.send_message(stored.message)
        yield block
    await channel.tell(EndOfRows())


@contextmanager
def restarting_if_withdrawn(store: RowStore) -> Iterator[None]:
    try:
        yield
    except LostObject as lost:
        store.require_unused(lost)
        raise Restart(Reason.WITHDRAWAL) from None
