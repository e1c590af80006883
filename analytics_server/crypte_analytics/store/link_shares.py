"""The AS's shares for linking: masked rows and ids, and the results that it stores."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from crypte_analytics.store.snapshots import BlockPlan, Snapshots
from crypte_common.encoding.masked_rows import Ids, Planes
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.linking.census import Census, ListedBlock
from crypte_common.mpc.linking.holdings import Item
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.wire.orders import EndOfRows, Stored


@dataclass(frozen=True, repr=False)
class LinkShares:
    channel: Channel
    snapshots: Snapshots
    generations: Mapping[str, int]  # of each dataset, when its census was taken

    async def announce(self, censuses: Iterable[Census]) -> None:
        for census in censuses:
            for block in census.blocks:
                await self.channel.tell(block.listing)
        await self.channel.tell(EndOfRows())

    async def rows(self, block: ListedBlock) -> Block:
        plan = BlockPlan(block.parts, block.listing.seals)
        [stored] = [each async for each in self.snapshots.blocks([plan])]
        return await stored.read(self.snapshots.rows.url)

    async def ids(self, block: ListedBlock) -> Ids:
        return np.frombuffer(await asyncio.to_thread(self.snapshots.ids, block.parts), "<u8")

    async def recall(self, item: Item) -> list[Planes] | None:
        found = await asyncio.to_thread(self.snapshots.links.read, item.key)
        nonce, blocks = found or (b"", [])
        await self.channel.tell(Stored(nonce=nonce))
        sized = zip(blocks, item.shapes, strict=bool(nonce))
        return [Block.from_bytes(planes, rows).planes for planes, (_, rows) in sized] or None

    async def keep(self, item: Item, shares: Sequence[Planes]) -> None:
        nonce = (await self.channel.hear(Stored)).nonce
        blocks = [(x ^ await self.channel.receive(x.shape, np.uint8)).tobytes() for x in shares]
        await asyncio.to_thread(self.snapshots.links.keep, item, nonce, blocks, self.generations)
