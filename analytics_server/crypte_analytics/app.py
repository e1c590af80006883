"""Assembles the AS from its settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from fastapi import FastAPI

from crypte_analytics.api.arrivals import Arrivals
from crypte_analytics.api.console import console_routes
from crypte_analytics.api.datasets import dataset_routes, upload_routes
from crypte_analytics.api.queries import query_routes
from crypte_analytics.api.tokens import token_routes
from crypte_analytics.api.witnesses import heeding_witnesses
from crypte_analytics.cluster.commands import needing_dask
from crypte_analytics.csp import Csp, Pairing
from crypte_analytics.csp.passes import Passes, briefly
from crypte_analytics.metrics import Metrics
from crypte_analytics.query.answering import Queries
from crypte_analytics.services import Services
from crypte_analytics.settings import Settings
from crypte_analytics.store.staging import keep_dropping_abandoned
from crypte_common.errors import InvalidInput
from crypte_common.server.api import create_api
from crypte_common.server.database import Database
from crypte_common.server.monitor import Monitor
from crypte_common.server.row_store import RowStore
from crypte_common.wire.certificates import as_text


def open_database(settings: Settings) -> Database:
    return Database(settings, Path(__file__).with_name("migrations"))


def create_app(settings: Settings) -> FastAPI:
    csp, database = Csp(_pairing(settings)), open_database(settings)
    passes, rows = Passes(database, csp), RowStore(database, settings)
    cluster = None
    if settings.scheduler:
        with needing_dask():
            from crypte_analytics.cluster.scans import Cluster
        cluster = Cluster(settings, csp.pairing, rows.url)
    services = Services(database, rows, csp, cluster, settings.scan_bytes)
    passes.tokens.install("settings", "operator", settings.operator_secret)
    monitor = Monitor(database)
    queries = Queries(services, Metrics(monitor, database, services))
    monitor.probes["CSP"] = csp.probe
    monitor.probes["datasets"] = services.comparisons.require_none_stopped
    monitor.before_stop.append(partial(queries.jobs.drain, settings.shutdown_seconds))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await briefly(passes.publish())
        chores = [
            passes.keep_publishing(),
            rows.keep_sweeping(),
            keep_dropping_abandoned(database, rows),
            queries.jobs.keep_stopping_revoked(passes.tokens.revoked),
        ]
        if settings.precompute:
            chores += [services.work_when_idle(), services.linking.keep_linking()]
        if settings.watch_csp:
            chores.append(services.comparisons.keep_comparing())
        tasks = list(map(asyncio.create_task, chores))
        yield
        for task in tasks:
            task.cancel()
        await csp.close()
        database.close()

    app = create_api(
        "Crypte Analytics Server",
        passes.authenticate,
        lifespan,
        monitor,
        settings.requests_per_second,
    )
    app.add_middleware(Arrivals, scheduler=services.scheduler)
    app.include_router(dataset_routes(services))
    app.include_router(upload_routes(services))
    app.include_router(
        query_routes(queries), dependencies=[heeding_witnesses(services.comparisons)]
    )
    app.include_router(token_routes(passes, csp))
    app.include_router(console_routes())
    return app


def _pairing(settings: Settings) -> Pairing:
    credential, certificate = settings.credential_file, settings.csp_certificate_file
    if not credential.exists():
        raise InvalidInput(f"{credential} is missing: start the CSP, and pair with it.")
    trusted = as_text(certificate) if certificate.exists() else None
    return Pairing(settings.csp_urls, credential.read_text().strip(), trusted)
