"""Dask's scheduler and worker, with TLS on every link and no other way in."""

import asyncio
import logging
import signal
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import dask.config
import uvicorn
from distributed import Scheduler, Worker
from distributed.utils import get_ip

from crypte_analytics.cluster.identity import renew, security
from crypte_analytics.settings import ClusterSettings
from crypte_common.server.commands import keep_freed_memory

_CONFIGURATION = {
    # Dask always opens a plain HTTP port. It gets no routes, and stays on loopback.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.tick.interval": "1s",
    "distributed.scheduler.worker-ttl": "60s",
}
_NO_DASHBOARD: dict[str, Any] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


def run_scheduler(settings: ClusterSettings) -> None:
    renew(settings)
    address = urlsplit(settings.scheduler or "")
    place: dict[str, Any] = {"protocol": "tls", "host": address.hostname, "port": address.port}
    _run(lambda: Scheduler(**place, security=security(settings), **_NO_DASHBOARD))


def run_worker(settings: ClusterSettings, tasks: int, port: int) -> None:
    keep_freed_memory()
    host = get_ip(urlsplit(settings.scheduler or "").hostname or "")  # or it listens everywhere
    _run(
        lambda: Worker(
            settings.scheduler,
            host=host,
            port=port,
            nthreads=tasks,
            security=security(settings),
            memory_limit=0,  # so that no share is ever spilled to disk
            **_NO_DASHBOARD,
        )
    )


def _run(create: Callable[[], Scheduler | Worker]) -> None:
    async def serve() -> None:
        async with create() as node:
            print(node.address, flush=True)
            stopped = asyncio.create_task(node.finished())
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.cancel)
            await asyncio.wait([stopped])

    logging.getLogger("distributed").setLevel(logging.WARNING)
    with (
        dask.config.set(_CONFIGURATION),
        asyncio.Runner(loop_factory=uvicorn.Config("").get_loop_factory()) as runner,
    ):
        runner.run(serve())
