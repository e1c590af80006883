"""What an operator watches: readiness, metrics, and a line in the log for each request.

All of it is public fact. No label or field holds text that a caller chose.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPMethod

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crypte_common.errors import Unavailable
from crypte_common.server.database import Database
from crypte_common.wire.datasets import DatasetInfo

Chore = Callable[[], Awaitable[object]]

SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)
_PROBE_SECONDS = 3
_PAUSE_SECONDS = 0.25
_POLLED = ("/health", "/ready", "/metrics")
_log = logging.getLogger("crypte.requests")


class Monitor:
    def __init__(self, database: Database) -> None:
        self.registry = registry = CollectorRegistry()
        own_thread = ThreadPoolExecutor(1)  # scans may hold all of the shared ones
        # A probe's `Unavailable` is shown to anyone, so it names no secret, address or dataset.
        self.probes: dict[str, Chore] = {
            "store": lambda: asyncio.wrap_future(own_thread.submit(database.probe))
        }
        self.before_scrape: list[Chore] = []
        self.before_stop: list[Chore] = []
        self._stopping, self._probed_at = False, 0.0
        self._round: asyncio.Task[str | None] | None = None
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "crypte_requests", "HTTP requests.", ["method", "route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "crypte_request_seconds",
            "Time to reply.",
            ["route"],
            buckets=SECONDS,
            registry=registry,
        )
        self._budget = Gauge(
            "crypte_budget_remaining",
            "Epsilon that is left.",
            ["dataset", "period"],
            registry=registry,
        )

    async def require_ready(self) -> None:
        if self._stopping:
            raise Unavailable("Not ready: the server is shutting down.")
        # Anyone may ask, so callers share one round of probes, and rounds keep their distance.
        if self._round is None or self._round.done():
            self._round = asyncio.create_task(self._find_fault())
        if fault := await asyncio.shield(self._round):
            raise Unavailable(f"Not ready: {fault}")

    async def _find_fault(self) -> str | None:
        await asyncio.sleep(max(0, self._probed_at + _PAUSE_SECONDS - time.monotonic()))
        self._probed_at = time.monotonic()
        for name, probe in self.probes.items():
            try:
                await asyncio.wait_for(probe(), _PROBE_SECONDS)
            except Exception as error:
                _log.warning("The check of the %s failed: %r", name, error)
                cause = f" {error}" if isinstance(error, Unavailable) else ""
                return f"the check of the {name} failed.{cause}"
        return None

    async def scrape(self) -> bytes:
        for refresh in self.before_scrape:
            await refresh()
        return generate_latest(self.registry)

    async def drain(self) -> None:
        self._stopping = True
        for finish in self.before_stop:
            await finish()

    def show_budgets(self, datasets: Iterable[DatasetInfo]) -> None:
        self._budget.clear()
        for info in datasets:
            for name in info.open_periods:
                self._budget.labels(info.name, name).set(float(info.period(name).budget.remaining))

    def watching(self, app: ASGIApp) -> ASGIApp:
        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http":
                return await app(scope, receive, send)
            start, status = time.perf_counter(), 500

            async def relay(message: Message) -> None:
                nonlocal status
                status = message.get("status", status)
                await send(message)

            try:
                return await app(scope, receive, relay)
            finally:
                self._record(scope, status, time.perf_counter() - start)

        return watched

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(route).observe(seconds)
        if route not in _POLLED or status != 200:
            fields = {
                "method": method,
                "route": route,
                "status": status,
                "seconds": round(seconds, 3),
                "token_id": getattr(scope.get("state", {}).get("principal"), "id", None),
                "client": (scope.get("client") or [None])[0],
            }
            _log.info("request", extra=fields)
