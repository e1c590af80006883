"""The AS's own metrics: queries, and the state of uploads."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial

from prometheus_client import Counter, Gauge, Histogram
from sqlalchemy import func, select

from crypte_analytics.services import Services
from crypte_common.errors import CrypteError
from crypte_common.server.database import Database
from crypte_common.server.monitor import SECONDS, Monitor

_STATES = ("staging", "pending", "counted", "failed", "withdrawn")
_SECONDS_TO_REPLY = 3


class Metrics:
    def __init__(self, monitor: Monitor, database: Database, services: Services) -> None:
        self._monitor, self._database, self._services = monitor, database, services
        registry = monitor.registry
        self._ended = Counter("crypte_queries", "Ended queries.", ["outcome"], registry=registry)
        self._running = Gauge("crypte_queries_running", "Running queries.", registry=registry)
        self._seconds = Histogram(
            "crypte_query_seconds", "Time to an answer.", buckets=SECONDS, registry=registry
        )
        self._uploads = Gauge(
            "crypte_uploads", "Failed ones are set aside.", ["dataset", "state"], registry=registry
        )
        monitor.before_scrape += [self._refresh_budgets, self._refresh_uploads]
        if cluster := services.cluster:
            slots = Gauge("crypte_cluster_slots", "Tasks that can run at once.", registry=registry)
            monitor.before_scrape.append(partial(_refresh_slots, slots, cluster.slots))

    @contextmanager
    def query(self) -> Iterator[None]:
        start, outcome = time.perf_counter(), CrypteError.code
        try:
            with self._running.track_inprogress():
                yield
            outcome = "answered"
            self._seconds.observe(time.perf_counter() - start)
        except CrypteError as error:
            outcome = error.code
            raise
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        finally:
            self._ended.labels(outcome).inc()

    async def _refresh_budgets(self) -> None:
        try:
            datasets = await asyncio.wait_for(self._services.csp.datasets(), _SECONDS_TO_REPLY)
        except CrypteError, TimeoutError:
            datasets = []  # a gap is truer than a stale value
        self._monitor.show_budgets(datasets)

    async def _refresh_uploads(self) -> None:
        counts = await asyncio.to_thread(self._count_uploads)
        self._uploads.clear()
        for name in {name for name, _ in counts}:
            for state in _STATES:
                self._uploads.labels(name, state).set(counts.get((name, state), 0))

    def _count_uploads(self) -> dict[tuple[str, str], int]:
        datasets, uploads = self._database.tables["datasets"], self._database.tables["uploads"]
        groups = datasets.c.name, uploads.c.state
        counted = select(*groups, func.count()).join_from(uploads, datasets).group_by(*groups)
        with self._database.reading() as connection:
            return {(name, state): count for name, state, count in connection.execute(counted)}


async def _refresh_slots(gauge: Gauge, count: Callable[[], Awaitable[int]]) -> None:
    try:
        gauge.set(await asyncio.wait_for(count(), _SECONDS_TO_REPLY))
    except CrypteError, TimeoutError:
        gauge.set(0)
