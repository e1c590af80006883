"""What an attempt at a query and one at an index have in common.

An attempt draws masks and shares of its own, after its snapshot was fixed, and uses them once.
"""

import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from crypte_analytics.query.jobs import Job
from crypte_analytics.services import Services
from crypte_analytics.store.snapshots import Snapshot
from crypte_analytics.store.stored_blocks import StoredBlock, announced, restarting_if_withdrawn
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.server.objects import LostObject
from crypte_common.wire.datasets import DatasetInfo


class Attempt:
    def __init__(
        self, job: Job, services: Services, info: DatasetInfo, snapshot: Snapshot, rows: int
    ) -> None:
        """`rows` is how many it will read, for the progress."""
        self._job, self._services, self._info, self._snapshot = job, services, info, snapshot
        self._rows, job.done, job.dataset_id = rows, 0, info.id
        self._heading: dict[str, Any] = {
            "dataset": info.name,
            "dataset_id": info.id,
            "query_id": job.key.id,
            "attempt": secrets.token_hex(16),
            "analyst": job.key.analyst,
            "snapshot": snapshot.id,
            "generation": snapshot.generation,
            "rows": snapshot.rows,
            "head": snapshot.head,
        }
        services.snapshots.note_generation(info.id, snapshot.generation)

    async def _read(
        self, channel: Channel, blocks: AsyncIterator[StoredBlock]
    ) -> AsyncIterator[Block]:
        with self._dropping_broken_index():
            async for block in announced(channel, blocks, self._services.snapshots.rows.url):
                yield block
                self._advance(block.rows)

    @contextmanager
    def _dropping_broken_index(self) -> Iterator[None]:
        with restarting_if_withdrawn(self._services.snapshots.rows):
            try:
                yield
            except LostObject as lost:
                self._services.indexes.drop_if_it_lost(*lost.args)
                raise

    def _advance(self, rows: int) -> None:
        self._job.done = min(0.99, self._job.done + rows / max(self._rows, 1))
