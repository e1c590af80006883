"""Assembles the CSP from its settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI
from pydantic_settings import SettingsConfigDict

from crypte_common.server import tls
from crypte_common.server.access import TokenStore
from crypte_common.server.api import create_api
from crypte_common.server.database import Database
from crypte_common.server.monitor import Monitor
from crypte_common.server.row_store import RowStore
from crypte_common.server.settings import ServerSettings
from crypte_common.wire.tokens import new_token
from crypte_csp.admission import Admission
from crypte_csp.changes import Changes
from crypte_csp.datasets import Datasets
from crypte_csp.engine_link import EngineLink
from crypte_csp.journal import Journal
from crypte_csp.ledger import LedgerStore
from crypte_csp.passes import Passes
from crypte_csp.routes import analytics_routes, dataset_routes, journal_routes, token_routes
from crypte_csp.row_shares import RowShares
from crypte_csp.task_shares import TaskShares
from crypte_csp.vault import Vault


class Settings(ServerSettings):
    model_config = SettingsConfigDict(env_prefix="CRYPTE_CSP_")

    port: int = 8001
    secret_file: Path | None = None


def open_database(settings: Settings) -> Database:
    return Database(settings, Path(__file__).with_name("migrations"))


def open_vault(settings: Settings, database: Database) -> Vault:
    settings.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Vault(database, settings.secret_file or settings.state_dir / "store.secret")


def create_app(settings: Settings) -> FastAPI:
    database = open_database(settings)
    tokens, vault = TokenStore(database), open_vault(settings, database)
    ledger = LedgerStore(database, vault)
    datasets, rows = Datasets(database, vault, ledger), RowStore(database, settings)
    shares = RowShares(database, vault, rows)
    (journal := Journal(database)).doubt_all()
    tokens.install("settings", "operator", settings.operator_secret)
    with database.writing():  # two processes that start together must agree on one credential
        credential = _offer_pairing(settings)
    tokens.install("pairing", "analytics", credential)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(rows.keep_sweeping())
        yield
        sweeping.cancel()
        database.close()

    async def refresh_budgets() -> None:
        monitor.show_budgets(await asyncio.to_thread(datasets.all))

    monitor = Monitor(database)
    monitor.probes["ledgers"] = journal.require_none_stopped
    monitor.before_scrape.append(refresh_budgets)
    app = create_api(
        "Crypte Crypto Service Provider",
        tokens.authenticate,
        lifespan,
        monitor,
        settings.requests_per_second,
    )
    changes = Changes(database, vault, datasets, ledger)
    app.include_router(dataset_routes(datasets, changes, ledger, shares))
    app.include_router(token_routes())
    admission = Admission(datasets, ledger, settings.scan_bytes)
    app.include_router(journal_routes(datasets, journal))
    link = EngineLink(admission, shares, TaskShares(database, vault))
    app.include_router(analytics_routes(admission, link, Passes(database)))
    return app


def _offer_pairing(settings: Settings) -> str:
    """Leave what the AS needs in the pairing folder, and return the AS's credential."""
    settings.pairing_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if files := tls.identity(settings):
        settings.csp_certificate_file.write_bytes(files[0].read_bytes())
    settings.credential_file.touch(mode=0o600)
    if not settings.credential_file.read_text().strip():
        settings.credential_file.write_text(new_token())
    return settings.credential_file.read_text().strip()
