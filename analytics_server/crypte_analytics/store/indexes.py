"""The AS's half of each DP index: its shares of the shuffled rows, and their public labels."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, delete, insert, select, update

from crypte_analytics.restarts import Reason, Restart
from crypte_analytics.store.ledger_mirror import Mirror
from crypte_analytics.store.stored_blocks import StoredBins
from crypte_common.encoding.masked_rows import RowLayout
from crypte_common.errors import Conflict
from crypte_common.mpc.protocols.index import Labels, cover
from crypte_common.mpc.shares import pack
from crypte_common.query.predicates import Mask
from crypte_common.schema import Schema
from crypte_common.server.database import Database
from crypte_common.server.objects import BlockRef
from crypte_common.server.row_store import RowStore
from crypte_common.wire.orders import IndexedRows, IndexOrder, Release


@dataclass(frozen=True)
class Index:
    id: str
    segment_id: str
    column: str
    rows: int  # it holds the first so many
    sizes: NDArray[np.int64]  # of each bin, blanks included


class IndexStore:
    def __init__(self, database: Database, rows: RowStore, mirror: Mirror) -> None:
        self._database, self._rows, self._mirror = database, rows, mirror
        self._indexes, self._blocks = database.tables["indexes"], database.tables["index_blocks"]

    def usable(self, dataset_id: str, generation: int) -> list[Index]:
        """For a snapshot that was taken before this call. A withdrawal deletes those it touches."""
        found = select(self._indexes).where(
            self._indexes.c.dataset_id == dataset_id, self._indexes.c.generation <= generation
        )
        with self._database.reading() as connection:
            rows = connection.execute(found.where(self._indexes.c.sizes.is_not(None))).all()
        return [
            Index(row.id, row.segment_id, row.column, row.rows, np.frombuffer(row.sizes, "<i8"))
            for row in rows
        ]

    def ids(self, **which: str) -> tuple[str, ...]:
        with self._database.reading() as connection:
            return tuple(connection.scalars(select(self._indexes.c.id).filter_by(**which)))

    def begin(self, order: IndexOrder, segment_id: str) -> None:
        fields = order.model_dump(
            include={"dataset_id", "analyst", "query_id", "column", "generation", "rows"}
        )
        datasets = self._database.tables["datasets"]
        current = select(datasets.c.generation).filter_by(id=order.dataset_id)
        with self._database.writing() as connection:
            if connection.scalar(current) != order.generation:
                raise Restart(Reason.WITHDRAWAL)
            connection.execute(
                insert(self._indexes).values(id=order.attempt, segment_id=segment_id, **fields)
            )

    def keep_block(self, order: IndexOrder, number: int, share: bytes, covered: Labels) -> None:
        holder = f"the index {order.attempt}"
        with self._rows.putting(share, holder) as stored, self._database.writing() as connection:
            if connection.scalar(select(self._indexes.c.id).filter_by(id=order.attempt)) is None:
                raise Restart(Reason.WITHDRAWAL)
            self._rows.attach(connection, stored)
            block = insert(self._blocks).values(index_id=order.attempt, number=number)
            fields = {"labels": covered.tobytes(), "share": stored.value, "object": stored.name}
            connection.execute(block.values(fields))

    def open(self, release: Release, bins_of: Callable[[str], int]) -> int:
        """Uncover the labels of the attempt that was charged. Returns how many rows it holds.

        `bins_of` takes the id of the attempt's segment.
        """
        indexes, blocks = self._indexes, self._blocks
        with self._database.writing() as connection:
            index = connection.execute(select(indexes).filter_by(id=release.attempt)).first()
            if index is None:
                raise Conflict("This index was paid for, but a withdrawal has since made it void.")
            self._mirror.extend(connection, index.dataset_id, release.entries)
            if index.sizes is None:
                bins = bins_of(index.segment_id)
                sizes = np.zeros(bins + 1, "<i8")
                for number in self._numbers(connection, index.id):
                    own = {"index_id": index.id, "number": number}
                    covered = connection.execute(
                        select(blocks.c.labels).filter_by(**own)
                    ).scalar_one()
                    labels = np.frombuffer(covered, np.uint16) ^ cover(
                        release.share, number, len(covered) // 2
                    )
                    sizes += np.bincount(labels.clip(max=bins), minlength=bins + 1)
                    connection.execute(
                        update(blocks).filter_by(**own).values(labels=labels.tobytes())
                    )
                connection.execute(
                    update(indexes).filter_by(id=index.id).values(sizes=sizes[:-1].tobytes())
                )
            connection.execute(
                delete(indexes)
                .filter_by(
                    dataset_id=index.dataset_id, analyst=index.analyst, query_id=index.query_id
                )
                .where(indexes.c.id != index.id)
            )
        return int(index.rows)

    def drop(self, index_id: str) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(self._indexes).filter_by(id=index_id))

    def drop_if_it_lost(self, name: str) -> None:
        """Queries can do without an index, as after a restore that brought back a destroyed one."""
        holder = select(self._blocks.c.index_id).filter_by(object=name)
        with self._database.writing() as connection:
            if connection.execute(
                delete(self._indexes).where(self._indexes.c.id.in_(holder))
            ).rowcount:
                logging.getLogger("crypte.store").warning("An index lost %s, and is dropped.", name)

    async def blocks(self, index: Index, bins: Mask, schema: Schema) -> AsyncIterator[StoredBins]:
        for number in await asyncio.to_thread(self._block_numbers, index.id):
            labels, share = await asyncio.to_thread(self._read, index.id, number)
            chosen = np.append(bins, False)[labels.clip(max=len(bins))]
            named = IndexedRows(index=index.id, block=number, chosen=pack(chosen).tobytes())
            message = named.model_dump_json().encode()
            yield StoredBins(message, share, chosen, RowLayout(schema).planes)

    def _block_numbers(self, index_id: str) -> list[int]:
        with self._database.reading() as connection:
            if not (numbers := self._numbers(connection, index_id)):
                raise Restart(Reason.WITHDRAWAL)
        return numbers

    def _numbers(self, connection: Connection, index_id: str) -> list[int]:
        numbers = select(self._blocks.c.number).filter_by(index_id=index_id).order_by("number")
        return list(connection.scalars(numbers))

    def _read(self, index_id: str, number: int) -> tuple[Labels, BlockRef]:
        found = select(self._blocks).filter_by(index_id=index_id, number=number)
        with self._database.reading() as connection:
            if (row := connection.execute(found).first()) is None:
                raise Restart(Reason.WITHDRAWAL)
        return np.frombuffer(row.labels, np.uint16), BlockRef(row.share, row.object)
