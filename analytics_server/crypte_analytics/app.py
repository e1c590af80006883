"""Assembles the AS from its settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from fastapi import FastAPI
from pydantic import Field
from pydantic_settings import SettingsConfigDict

from crypte_analytics import routes
from crypte_analytics.csp import Csp
from crypte_analytics.metrics import Metrics
from crypte_analytics.passes import keep_publishing
from crypte_analytics.queries import Queries
from crypte_analytics.query_routes import query_routes
from crypte_analytics.services import Services
from crypte_common.errors import InvalidInput
from crypte_common.server.access import TokenStore
from crypte_common.server.api import create_api
from crypte_common.server.database import Database
from crypte_common.server.engines import store_url
from crypte_common.server.monitor import Monitor
from crypte_common.server.settings import ServerSettings
from crypte_common.transport import Endpoint


class Settings(ServerSettings):
    model_config = SettingsConfigDict(env_prefix="CRYPTE_ANALYTICS_")

    port: int = 8000
    csp_url: str
    precompute: bool = True
    shutdown_seconds: float = Field(20, ge=0)


def open_database(settings: Settings) -> Database:
    return Database(store_url(settings), Path(__file__).with_name("migrations"))


def create_app(settings: Settings) -> FastAPI:
    certificate = settings.csp_certificate_file
    if not settings.credential_file.exists():
        raise InvalidInput(
            f"{settings.credential_file} is missing: start the CSP, and pair with it."
        )
    credential = settings.credential_file.read_text().strip()
    csp = Csp(
        Endpoint("CSP", settings.csp_url, credential, certificate if certificate.exists() else None)
    )
    database = open_database(settings)
    tokens, services = TokenStore(database), Services(database, csp)
    tokens.install("settings", "operator", settings.operator_secret)
    monitor = Monitor(database)
    queries = Queries(services, Metrics(monitor, database, csp))
    monitor.probes["CSP"] = csp.probe
    monitor.before_stop.append(partial(queries.jobs.drain, settings.shutdown_seconds))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        chores = [asyncio.create_task(keep_publishing(tokens, csp))]
        if settings.precompute:
            chores.append(asyncio.create_task(services.work_when_idle()))
        yield
        for chore in chores:
            chore.cancel()
        await csp.close()
        database.close()

    app = create_api(
        "Crypte Analytics Server", tokens, lifespan, monitor, settings.requests_per_second
    )
    app.include_router(routes.dataset_routes(services))
    app.include_router(routes.upload_routes(services))
    app.include_router(query_routes(queries, services.answers))
    app.include_router(routes.token_routes(tokens, csp))
    return app
