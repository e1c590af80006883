"""The CSP's side of linking. It stores nothing: its share of each result is a pad."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from crypte_common.encoding.masked_rows import Ids, Planes, id_pad
from crypte_common.errors import InvalidInput
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.linking.census import Census, ListedBlock, PeriodOf
from crypte_common.mpc.linking.holdings import Item
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.wire.orders import EndOfRows, Listing, Stored
from crypte_csp.datasets import Unlocked
from crypte_csp.keys import Keys
from crypte_csp.link_pads import LinkPad
from crypte_csp.row_shares import marks_of, open_seal, rebuild, require_unseen


@dataclass(repr=False)
class LinkShares:
    channel: Channel
    period_keys: Mapping[PeriodOf, Keys]  # of all that the order may read
    _unlocked: dict[ListedBlock, Unlocked] = field(default_factory=dict)

    async def censuses(self, unlock: Callable[[Listing], Unlocked]) -> dict[PeriodOf, Census]:
        """As the AS lists them. A period that it does not list has no rows."""
        blocks: dict[PeriodOf, list[ListedBlock]] = {period: [] for period in self.period_keys}
        named = {(each.dataset_id, each.period): each for each in blocks}
        segments: dict[tuple[PeriodOf, int], tuple[Unlocked, set[bytes]]] = {}
        while isinstance(listing := await self._next_listing(), Listing):
            if (period := named.get((listing.dataset_id, listing.period))) is None:
                raise InvalidInput("The order lists a period that it may not read.")
            if (key := (period, listing.revision)) not in segments:
                segments[key] = await asyncio.to_thread(unlock, listing), set()
            unlocked, seen = segments[key]
            require_unseen(seen, marks_of(listing.seals))
            blocks[period].append(block := ListedBlock(unlocked.segment, listing))
            self._unlocked[block] = unlocked
        return {period: Census(period, own) for period, own in blocks.items()}

    async def rows(self, block: ListedBlock) -> Block:
        return await asyncio.to_thread(rebuild, self._unlocked[block], block.listing.seals)

    async def ids(self, block: ListedBlock) -> Ids:
        unlocked, seals = self._unlocked[block], block.listing.seals
        return np.concatenate([id_pad(*open_seal(unlocked, seal), seal.ids) for seal in seals])

    async def recall(self, item: Item) -> list[Planes] | None:
        stored = await self.channel.hear(Stored)
        return self._pads(item, stored.nonce) if stored.nonce else None

    async def keep(self, item: Item, shares: Sequence[Planes]) -> None:
        await self.channel.tell(Stored(nonce=(nonce := self._pad_of(item).new_nonce())))
        for share, pad in zip(shares, self._pads(item, nonce), strict=True):
            await self.channel.send(share ^ pad)

    async def _next_listing(self) -> Listing | EndOfRows:
        return await self.channel.hear(Listing | EndOfRows)

    def _pad_of(self, item: Item) -> LinkPad:
        return LinkPad.of(item.key, (self.period_keys[each] for each in sorted(item.periods)))

    def _pads(self, item: Item, nonce: bytes) -> list[Planes]:
        pad = self._pad_of(item)
        return [pad.of_block(Stored(nonce=nonce, block=n), *x) for n, x in enumerate(item.shapes)]
