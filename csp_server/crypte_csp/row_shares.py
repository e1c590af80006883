"""The CSP's share of the rows: pads rebuilt from sealed seeds, index blocks and cached cells."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterable

import numpy as np
from sqlalchemy import delete, insert, select

from crypte_common.crypto.provenance import Provenance
from crypte_common.encoding.masked_rows import RowLayout, pad
from crypte_common.errors import InvalidInput, Unavailable
from crypte_common.model import digest
from crypte_common.mpc.channel import Channel, parse_message
from crypte_common.mpc.protocols.cached_cells import CellCache
from crypte_common.mpc.protocols.index import selected_rows
from crypte_common.mpc.protocols.row_blocks import FEW_PARTS, Block, block_cache
from crypte_common.mpc.shares import unpack
from crypte_common.server.database import Database
from crypte_common.server.objects import BlockRef, LostObject, read_blocks
from crypte_common.server.row_store import RowStore
from crypte_common.wire.orders import EndOfRows, IndexedRows, IndexOrder, Seal, Seals
from crypte_csp.datasets import Unlocked
from crypte_csp.vault import Vault

MARK_BYTES = 16
_NEXT_BLOCK = Seals | IndexedRows | EndOfRows


def open_seal(unlocked: Unlocked, seal: Seal) -> tuple[bytes, bytes]:
    """A part's seed, and its label."""
    provenance = Provenance(unlocked.segment.id, seal.upload_id, seal.sender)
    label = provenance.part_label(seal.index, seal.rows)
    return unlocked.keys.unseal(seal.sealed_seed, label), label


def require_unseen(seen: set[bytes], marks: Iterable[bytes]) -> None:
    """Rows that a pass read twice would have twice the sensitivity that was paid for."""
    for mark in marks:
        if mark in seen:
            raise InvalidInput("The order names the same rows twice.")
        seen.add(mark)


def _marks(named: Seals | IndexedRows) -> list[bytes]:
    if isinstance(named, IndexedRows):
        return [_mark(f"index {named.index} {named.block}")]
    return marks_of(named.seals) + ([_mark(f"linked {named.linked.block}")] if named.linked else [])


def marks_of(seals: Iterable[Seal]) -> list[bytes]:
    """A seal opens in one place only."""
    return [_mark(f"part {seal.upload_id} {seal.index}") for seal in seals]


def _mark(place: str) -> bytes:
    return hashlib.sha256(place.encode()).digest()[:MARK_BYTES]


class RowShares:
    def __init__(self, database: Database, vault: Vault, store: RowStore) -> None:
        self.store = store
        self._database, self._blocks = database, database.tables["index_blocks"]
        self._vault, self._repacked = vault, block_cache()
        self.cells = CellCache()

    async def blocks(
        self, channel: Channel, unlocked: Unlocked, seen: set[bytes] | None = None
    ) -> AsyncIterator[Block]:
        """Its share of each block that the AS names, for one pass. Pads are never stored."""
        seen = set() if seen is None else seen
        while True:
            message = await channel.receive_message()
            named: Seals | IndexedRows | EndOfRows = parse_message(_NEXT_BLOCK, message)
            if isinstance(named, EndOfRows):
                return
            require_unseen(seen, _marks(named))
            linked = named.linked if isinstance(named, Seals) else None
            if bool(linked) != bool(added := unlocked.added):
                raise InvalidInput("The order names rows that are not linked as it says.")
            if isinstance(named, IndexedRows):
                yield await asyncio.to_thread(self._from_index, unlocked, named)
            elif linked and added:
                planes = added.pad.of_block(
                    linked, added.count, rows := _rows_in(unlocked, named.seals)
                )
                own = None if added.are_all else await self._own(unlocked, named, message)
                yield own.linked(planes) if own else Block(planes, rows)
            else:
                yield await self._own(unlocked, named, message)

    def forget(self) -> None:
        self._repacked.clear()
        self.cells.clear()

    def keep_index_block(
        self, order: IndexOrder, segment_id: str, number: int, share: bytes
    ) -> None:
        """An index that a withdrawal has destroyed at the AS is useless, and goes."""
        blocks, own = self._blocks, {"dataset_id": order.dataset_id}
        stale = (
            delete(blocks)
            .filter_by(**own)
            .where(blocks.c.generation < order.generation, blocks.c.index_id.not_in(order.kept))
        )
        fields = {"index_id": order.attempt, "number": number, "generation": order.generation}
        fields |= {"segment_id": segment_id, "period": order.segment.period}
        holder = f"the index {order.attempt}"
        with self.store.putting(share, holder) as stored, self._database.writing() as connection:
            connection.execute(stale)
            self.store.attach(connection, stored)
            row = order.dataset_id, order.attempt, number
            value = self._vault.encrypt(connection, stored.value, "index_blocks", *row)
            block = insert(blocks).values(**own, **fields, share=value, object=stored.name)
            connection.execute(block)

    def drop_index(self, index_id: str) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(self._blocks).filter_by(index_id=index_id))

    def lacking_indexes(self, index_ids: Iterable[str]) -> set[str]:
        known = select(self._blocks.c.index_id).where(self._blocks.c.index_id.in_(index_ids))
        with self._database.reading() as connection:
            return set(index_ids) - set(connection.scalars(known))

    async def _own(self, unlocked: Unlocked, named: Seals, message: bytes) -> Block:
        if len(named.seals) <= FEW_PARTS:
            return rebuild(unlocked, named.seals)
        if (block := self._repacked.get(key := digest(unlocked.segment.id, message))) is None:
            block = self._repacked[key] = await asyncio.to_thread(rebuild, unlocked, named.seals)
        return block

    def _from_index(self, unlocked: Unlocked, named: IndexedRows) -> Block:
        segment = unlocked.segment
        key = {"dataset_id": segment.dataset_id, "index_id": named.index, "number": named.block}
        own = select(self._blocks).filter_by(**key, segment_id=segment.id)
        with self._database.reading() as connection:
            row = connection.execute(own).first()
        dropped = Unavailable("The index was dropped during the scan. Nothing was charged.")
        if row is None:
            raise dropped
        stored = BlockRef(self._vault.decrypt(row.share, "index_blocks", *key.values()), row.object)
        try:
            [share] = read_blocks(self.store.url, [stored])
        except LostObject:
            self.drop_index(named.index)  # the AS hears of it at its next order, and scans all rows
            raise dropped from None
        chosen = unpack(np.frombuffer(named.chosen, np.uint8), 8 * len(named.chosen))
        return selected_rows(share, chosen, RowLayout(unlocked.segment.definition).planes)


def _rows_in(unlocked: Unlocked, seals: tuple[Seal, ...]) -> int:
    most = RowLayout(unlocked.segment.definition).block_rows
    if not 0 < (rows := sum(seal.rows for seal in seals)) <= most:
        raise InvalidInput(f"A block holds from 1 to {most:,} rows.")
    return rows


def rebuild(unlocked: Unlocked, seals: tuple[Seal, ...]) -> Block:
    _rows_in(unlocked, seals)
    planes = RowLayout(unlocked.segment.definition).planes
    pads = [pad(*open_seal(unlocked, seal), planes, seal.rows) for seal in seals]
    return Block.repack([Block(each, seal.rows) for each, seal in zip(pads, seals, strict=True)])
