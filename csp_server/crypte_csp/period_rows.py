"""The rows of periods: their keys, made when one opens and destroyed when it is dropped."""

import secrets
from collections.abc import Collection
from functools import lru_cache

from sqlalchemy import Connection, delete, insert, select, update

from crypte_common.server.database import Database
from crypte_common.wire.periods import Dates, PeriodState
from crypte_csp.keys import Keys
from crypte_csp.vault import Vault

_parse = lru_cache(maxsize=2048)(Keys.model_validate_json)


class PeriodRows:
    def __init__(self, database: Database) -> None:
        self._tables, self._periods = database.tables, database.tables["periods"]

    def states(self, connection: Connection, dataset_id: str) -> dict[str, PeriodState]:
        """In the order of their names, as Python sorts them."""
        found = select(*self._periods.c["name", "state"]).filter_by(dataset_id=dataset_id)
        return dict(sorted(connection.execute(found)))

    def add_without_keys(self, writing: Connection, dataset_id: str, name: str) -> None:
        nothing = {"spent": "0", "delta_spent": "0", "gaussian_open": False, "state": "lost"}
        row = insert(self._periods).values(dataset_id=dataset_id, name=name, id=dataset_id)
        writing.execute(row.values(nothing))

    def give_keys(
        self,
        writing: Connection,
        vault: Vault,
        dataset_id: str,
        name: str,
        keys: Keys,
        dates: Dates | None,
    ) -> None:
        period_id = secrets.token_hex(16) if name else dataset_id
        stored = vault.encrypt(writing, keys.model_dump_json().encode(), "periods", period_id)
        change = update(self._periods).filter_by(dataset_id=dataset_id, name=name)
        fields = {"id": period_id, "keys": stored, "dates": dates and dates.model_dump_json()}
        writing.execute(change.values(state="open", **fields))

    def keys(
        self, connection: Connection, vault: Vault, dataset_id: str, names: Collection[str]
    ) -> dict[str, tuple[str, Keys]]:
        """The id and the keys of each that is open."""
        periods = self._periods.c
        found = select(*periods["name", "id", "keys"]).filter_by(dataset_id=dataset_id)
        rows = connection.execute(
            found.where(periods.name.in_(names), periods["keys"].is_not(None))
        )
        return {
            name: (period_id, _parse(vault.decrypt(stored, "periods", period_id)))
            for name, period_id, stored in rows
        }

    def destroy(self, writing: Connection, dataset_id: str, names: Collection[str]) -> None:
        """Their keys, and the CSP's shares of their rows. What they have spent stays."""
        own, tables = {"dataset_id": dataset_id}, self._tables
        dropped = update(self._periods).filter_by(**own).where(self._periods.c.name.in_(names))
        writing.execute(dropped.values(state="dropped", keys=None))
        blocks, journal = tables["index_blocks"], tables["journal"]
        writing.execute(delete(blocks).filter_by(**own).where(blocks.c.period.in_(names)))
        uploads = update(journal).filter_by(**own).where(journal.c.period.in_(names))
        writing.execute(uploads.values(fate="withdrawn"))
        self.forget_keys()

    def forget_keys(self) -> None:
        """Those that this process has in memory."""
        _parse.cache_clear()

    def new_edition(self, writing: Connection, dataset_id: str) -> None:
        """Makes every order stale that was planned before this change."""
        change = update(self._tables["datasets"]).filter_by(id=dataset_id)
        writing.execute(change.values(edition=secrets.token_hex(8)))
