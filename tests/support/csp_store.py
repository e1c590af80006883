"""The CSP's store and its commands, inside the test's process."""

import secrets
from functools import cache, cached_property
from unittest import mock

import typer
from sqlalchemy import text
from typer.testing import CliRunner

from crypte_common.accounting.chain import Head
from crypte_common.mpc.shares import Numbers
from crypte_common.server.backups import add_backup_commands
from crypte_common.wire.datasets import NewDataset
from crypte_common.wire.orders import IndexOrder
from crypte_common.wire.periods import SegmentName
from crypte_csp.app import Settings, open_database, open_vault
from crypte_csp.changes import Changes
from crypte_csp.commands import add_store_commands
from crypte_csp.datasets import Datasets
from crypte_csp.keys import Keys
from crypte_csp.ledger import LedgerStore
from tests.support.data import PEOPLE

_generate_once = cache(Keys.generate)


def command(settings, *arguments, stdin=None, open_database=open_database):
    cli = typer.Typer()
    add_backup_commands(cli, lambda: settings, open_database)
    add_store_commands(cli, lambda: settings)
    return CliRunner().invoke(cli, list(map(str, arguments)), stdin, catch_exceptions=False).output


def settings_for(folder, database_url=None, **more):
    return Settings(state_dir=folder, pairing_dir=folder, database_url=database_url, **more)


def order_for(info, epsilon="1", **changes):
    """An index's order, since that spends both epsilon and delta."""
    fields = {
        "dataset": info.name,
        "dataset_id": info.id,
        "query_id": secrets.token_hex(8),
        "attempt": secrets.token_hex(8),
        "analyst": "ann",
        "epsilon": epsilon,
        "delta": "0.000001",
        "snapshot": "any",
        "generation": 0,
        "rows": 0,
        "column": "age",
        "head": Head.start(info.id),
    }
    return IndexOrder(**fields | changes)


class CspStore:
    def __init__(self, folder, database_url, **more):
        self.settings = settings_for(folder, database_url, **more)
        self.secret_file = self.settings.secret_file or folder / "store.secret"
        self.database = open_database(self.settings)
        self.vault = open_vault(self.settings, self.database)
        self.ledger = LedgerStore(self.database, self.vault)
        self.datasets = Datasets(self.database, self.vault, self.ledger)
        self.changes = Changes(self.database, self.vault, self.datasets, self.ledger)

    @cached_property
    def info(self):
        return self.create("people")

    def create(self, name, **more):
        request = NewDataset(
            name=name, definition=PEOPLE, budget=10, delta="0.01", key_bits=2048, **more
        )
        with mock.patch.object(Keys, "generate", _generate_once):
            return self.datasets.create(request)

    def keys(self, name):
        [unlocked] = self.datasets.unlock(self.datasets.named(name), [SegmentName()])
        return unlocked.keys

    def release(self, order):
        return self.ledger.release(order, Numbers.from_bytes(secrets.token_bytes(32), False))

    def export(self):
        return self.ledger.page(self.datasets.named("people").id, 0)

    def execute(self, statement):
        with self.database.writing() as connection:
            result = connection.execute(text(statement))
            return result.all() if result.returns_rows else None

    def close(self):
        self.database.close()
