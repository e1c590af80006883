"""The uploads of a dataset at one moment, as a query reads them."""

import asyncio
import threading
from collections.abc import AsyncIterator
from dataclasses import dataclass

from cachetools import LRUCache, cached
from gmpy2 import mpz
from sqlalchemy import Connection, select

from crypte_common.messages import DatasetInfo
from crypte_common.model import digest
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.row_blocks import Block, block_cache
from crypte_common.orders import Seal, Seals
from crypte_common.rows import RowLayout
from crypte_common.server.database import Database

_PARTS_PER_BLOCK = 256


class SnapshotGone(Exception):
    """An upload was withdrawn while a scan was reading. The scan must start again."""


@dataclass(frozen=True)
class BlockPlan:
    """Consecutive parts that both servers repack into one block."""

    numbers: tuple[int, ...]
    seals: bytes  # all that the CSP is sent of them


@dataclass(frozen=True)
class Snapshot:
    id: str
    rows: int
    totals: list[mpz]
    blocks: list[BlockPlan]


class Snapshots:
    def __init__(self, database: Database) -> None:
        self._database = database
        tables = database.tables
        self._datasets, self._uploads = tables["datasets"], tables["uploads"]
        self._parts = tables["parts"]
        self._repacked = block_cache()

    def take(self, info: DatasetInfo, with_rows: bool) -> Snapshot:
        with self._database.reading() as connection:
            row = connection.execute(select(self._datasets).filter_by(id=info.id)).first()
            if row is None:
                return Snapshot(digest(info.id), 0, [mpz(1)] * info.layout.ciphertexts, [])
            blocks = self._plan(row.snapshot, connection, info) if with_rows else []
        return Snapshot(row.snapshot, row.rows, info.paillier_key.load(row.totals), blocks)

    async def blocks(self, snapshot: Snapshot, channel: Channel) -> AsyncIterator[Block]:
        """The masked planes of each block, once the CSP has been sent the seals of its pad."""
        for plan in snapshot.blocks:
            await channel.send_message(plan.seals)
            if (block := self._repacked.get(plan.numbers)) is None:
                block = await asyncio.to_thread(self._read, plan)
                if len(plan.numbers) > 1:
                    self._repacked[plan.numbers] = block
            yield block

    @cached(LRUCache(16), key=lambda _, snapshot, *__: snapshot, lock=threading.Lock())
    def _plan(self, snapshot: str, connection: Connection, info: DatasetInfo) -> list[BlockPlan]:
        """Fill blocks in order of arrival, so that a new upload changes only the last."""
        parts, capacity = self._parts.c, RowLayout(info.definition).part_rows
        stored = (
            select(parts.number, parts.upload_id, parts.position, parts.rows, parts.sealed_seed)
            .join(self._uploads)
            .where(parts.dataset_id == info.id, self._uploads.c.state == "stored")
            .order_by(parts.number)
        )
        blocks: list[dict[int, Seal]] = []
        room = 0
        for number, upload_id, position, rows, sealed_seed in connection.execute(stored):
            if rows > room or len(blocks[-1]) == _PARTS_PER_BLOCK:
                blocks.append({})
                room = capacity
            seal = Seal(upload_id=upload_id, index=position, rows=rows, sealed_seed=sealed_seed)
            blocks[-1][number] = seal
            room -= rows
        return [
            BlockPlan(tuple(block), Seals(seals=tuple(block.values())).model_dump_json().encode())
            for block in blocks
        ]

    def _read(self, plan: BlockPlan) -> Block:
        parts = self._parts.c
        wanted = select(parts.rows, parts.planes).where(parts.number.in_(plan.numbers))
        with self._database.reading() as connection:
            found = connection.execute(wanted.order_by(parts.number)).all()
        if len(found) < len(plan.numbers):
            raise SnapshotGone
        return Block.repack([Block.from_bytes(planes, rows) for rows, planes in found])
