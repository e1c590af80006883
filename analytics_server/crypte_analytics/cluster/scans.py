"""A pass over the rows as tasks on the cluster, and the sum of one run of each."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Protocol

import numpy as np
from distributed import Client

from crypte_analytics.cluster.identity import security
from crypte_analytics.cluster.tasks import Run, Task, Work, run_task
from crypte_analytics.csp import Pairing
from crypte_analytics.settings import ClusterSettings
from crypte_analytics.store.stored_blocks import StoredBlock
from crypte_common.errors import Unavailable
from crypte_common.mpc.protocols.segment_cells import fingerprint
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.measures import Tally
from crypte_common.wire.orders import Runs

_TASKS_FOR_A_SLOT = 4  # at least, so that the slots finish together
_TASK_BLOCKS, _TASK_WORK = 16, 2**28  # at most, so that little is lost with a worker
_MOST_TASKS = 2**15  # their ids must fit in one frame
_BYTES_UNDER_WAY = 2**28
_CONNECT_SECONDS = 5
_STALL_SECONDS = 60  # of the scheduler, which a scan waits out
_POLL_SECONDS = 2
_NO_WORKER_SECONDS = 30
_log = logging.getLogger("crypte.cluster")


class Piece(Protocol):
    def blocks(self) -> AsyncIterator[StoredBlock]: ...

    def watching(self) -> AbstractContextManager[None]:
        """Takes an error that comes of withdrawn rows, which spoil the piece."""


class Cluster:
    def __init__(self, settings: ClusterSettings, pairing: Pairing, rows_url: str | None) -> None:
        self._settings, self._task = settings, partial(Task, pairing, rows_url)
        self._deserted_at: float | None = None
        security(settings)  # a missing key should stop the start, not a query

    async def slots(self) -> int:
        """How many tasks the workers can run at once."""
        async with self._client() as client:
            return await _slots(client)

    async def scan(
        self,
        work: Work,
        name: str,
        tallies: Sequence[Tally],
        pieces: Sequence[Piece],
        rows: int,
        advance: Callable[[int], None],
    ) -> tuple[Runs, Numbers]:
        """The runs that count, and the AS's share of each piece. The pieces hold `rows` rows."""
        task = partial(self._task, work)
        expected = fingerprint(tallies)
        cells = sum(tally.cells for tally in tallies)
        totals, counted = [Numbers.zeros(cells, True)] * len(pieces), 0
        runs: dict[int, str] = {}
        owners: list[int] = []  # the piece of each task

        async def tasks(slots: int) -> AsyncIterator[Task]:
            for position, piece in enumerate(pieces):
                async for stretch in _stretches(piece.blocks(), rows, cells, slots):
                    owners.append(position)
                    yield task(len(owners) - 1, stretch)

        async with self._client() as client:
            slots = partial(self._wait_for_slots, client)
            async with _results(client, tasks(await slots()), f"scan-{name}", slots) as results:
                async for position, run in results:
                    with pieces[owners[position]].watching():
                        if isinstance(run, Exception):
                            raise run
                        if run.tallies != expected:
                            raise Unavailable(
                                "A worker runs another release. This attempt was not charged."
                            )
                        totals[owners[position]] += run.share
                        runs[position], counted = run.id, counted + run.rows
                        advance(run.rows)
        _log.info("The cluster scanned %d rows in %d tasks.", counted, len(runs))
        named = Runs(
            runs=tuple(map(runs.get, range(len(owners)))), pieces=tuple(owners), rows=counted
        )
        return named, Numbers.stack(totals).map(np.transpose)

    async def _wait_for_slots(self, client: Client) -> int:
        """One wait serves all scans, or each of a client's retries would sit through another."""
        while not (slots := await _slots(client)):
            self._deserted_at = self._deserted_at or time.monotonic()
            if time.monotonic() > self._deserted_at + _NO_WORKER_SECONDS:
                raise Unavailable("The cluster has no worker. This attempt was not charged.")
            await asyncio.sleep(_POLL_SECONDS / 10)
        self._deserted_at = None
        return slots

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Client]:
        """One for each scan: closing it withdraws whatever tasks are left."""
        client = Client(
            self._settings.scheduler,
            security=security(self._settings),
            timeout=_STALL_SECONDS,
            asynchronous=True,
            set_as_default=False,
            direct_to_workers=False,
        )
        try:
            with _reaching_the_cluster():
                async with asyncio.timeout(_CONNECT_SECONDS):
                    await client
            yield client
        finally:
            # Closing raises whatever Dask's own attempt to reconnect raised. The outcome stands.
            with suppress(Unavailable), _reaching_the_cluster():
                await client.close()


async def _stretches(
    blocks: AsyncIterator[StoredBlock], rows: int, cells: int, slots: int
) -> AsyncIterator[tuple[StoredBlock, ...]]:
    """The blocks of each task."""
    enough = min(rows // (_TASKS_FOR_A_SLOT * slots), _TASK_WORK // cells)
    waiting, held = [], 0
    async for block in blocks:
        waiting.append(block)
        held += block.rows
        if (held >= enough or len(waiting) >= _TASK_BLOCKS) and held * _MOST_TASKS >= rows:
            yield tuple(waiting)
            waiting, held = [], 0
    if waiting:
        yield tuple(waiting)


@asynccontextmanager
async def _results(
    client: Client, tasks: AsyncIterator[Task], name: str, slots: Callable[[], Awaitable[int]]
) -> AsyncIterator[AsyncIterator[tuple[int, Run | Exception]]]:
    """Each task's result once. Few are under way at a time, so memory does not grow with rows."""
    running: dict[asyncio.Task[tuple[int, Run | Exception]], int] = {}

    async def result_of(task: Task) -> tuple[int, Run | Exception]:
        with _reaching_the_cluster():
            result = await client.submit(run_task, task, key=f"{name}-{task.number}")
        return task.number, result

    async def results() -> AsyncIterator[tuple[int, Run | Exception]]:
        window, asked = 2 * await slots(), time.monotonic()
        while True:
            while (
                len(running) < window
                and sum(running.values()) < _BYTES_UNDER_WAY
                and (task := await anext(tasks, None))
            ):
                running[asyncio.create_task(result_of(task))] = task.size
            if not running:
                return
            done, _ = await asyncio.wait(
                running, timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            for each in done:
                del running[each]
                yield each.result()
            if time.monotonic() - asked >= _POLL_SECONDS:  # workers come and go
                window, asked = 2 * await slots(), time.monotonic()

    try:
        yield results()
    finally:
        for each in running:
            each.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def _slots(client: Client) -> int:
    with _reaching_the_cluster():
        if client.status != "running":  # it would hold new tasks back, perhaps for good
            raise ConnectionError("The link to the scheduler is lost.")
        threads: dict[str, int] = await asyncio.wait_for(client.nthreads(), _STALL_SECONDS)
    return sum(threads.values())


@contextmanager
def _reaching_the_cluster() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Dask passes on whatever a worker or a link raised
        _log.error("The cluster failed: %r", error)
        raise Unavailable(
            "The cluster failed; the server's log has the cause. This attempt was not charged."
        ) from None
