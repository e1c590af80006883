"""Datasets as the CSP's operator fixed them: schema, keys and budget."""

import secrets
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Row, delete, exists, func, insert, select, update
from sqlalchemy.exc import IntegrityError

from crypte_common.accounting.budget import plain
from crypte_common.accounting.renyi import gaussian_terms
from crypte_common.errors import Conflict, NotFound
from crypte_common.schema import Schema
from crypte_common.server.chain_table import ChainTable
from crypte_common.server.database import Database
from crypte_common.wire.datasets import DatasetInfo, NewDataset
from crypte_csp.accounts import AccountStore, gaussian_of
from crypte_csp.keys import Keys
from crypte_csp.ledger import LedgerStore
from crypte_csp.passes import Passes
from crypte_csp.vault import Vault


@dataclass(frozen=True)
class Dataset:
    info: DatasetInfo
    keys: Keys


class Datasets:
    def __init__(self, database: Database, vault: Vault, ledger: LedgerStore) -> None:
        self._database, self._vault, self._ledger = database, vault, ledger
        self._datasets, self._accounts = database.tables["datasets"], AccountStore(database)
        self._passes, earlier = Passes(database), self._datasets.alias()
        self._chain = ChainTable(database)
        reuses_name = exists().where(earlier.c.former_name == self._datasets.c.name)
        self._rows = select(self._datasets, reuses_name.label("reuses_name"))

    def create(self, request: NewDataset) -> DatasetInfo:
        terms = gaussian_terms(request.budget, request.delta or Decimal())
        values = {
            "id": (dataset_id := secrets.token_hex(16)),
            "name": request.name,
            "budget": plain(request.budget),
            "spent": "0",
            "delta": plain(request.delta or Decimal()),
            "delta_spent": "0",
            "gaussian": terms and terms.model_dump_json(),  # the filter's order must never move
            "schema": request.definition.canonical(),
        }
        keys = Keys.generate(request.key_bits).model_dump_json().encode()
        try:
            with self._database.writing() as connection:
                stored = self._vault.encrypt(connection, keys, "datasets", dataset_id)
                connection.execute(insert(self._datasets).values(**values, keys=stored))
                self._passes.bind(connection, request.name, dataset_id)
                if request.gaussian:
                    self._ledger.open_gaussian(connection, dataset_id)
        except IntegrityError:
            raise Conflict(f"The dataset {request.name!r} exists already.") from None
        return self.named(request.name).info

    def named(self, name: str) -> Dataset:
        with self._database.reading() as connection:
            row = connection.execute(self._rows.where(self._datasets.c.name == name)).first()
            if row is None:
                raise NotFound(f"There is no dataset {name!r}.")
            return self._load(connection, row)

    def identified(self, name: str, dataset_id: str) -> Dataset:
        """The dataset that the AS means, and not a later one of the same name."""
        if (dataset := self.named(name)).info.id != dataset_id:
            raise NotFound(f"The dataset {name!r} has been deleted.")
        return dataset

    def open_gaussian(self, dataset_id: str) -> None:
        with self._database.writing() as connection:
            self._ledger.open_gaussian(connection, dataset_id)

    def all(self) -> list[DatasetInfo]:
        live = self._rows.where(self._datasets.c.name.is_not(None)).order_by("name")
        with self._database.reading() as connection:
            return [self._load(connection, row).info for row in connection.execute(live).all()]

    def delete(self, name: str, dataset_id: str | None = None) -> None:
        """Destroy the keys. The ledger stays, as the record of what was released.

        With an id, a repeat does no harm, even if a new dataset has the name by then.
        """
        dataset_id, tables = dataset_id or self.named(name).info.id, self._database.tables
        columns = self._datasets.c
        meant = update(self._datasets).where(
            columns.id == dataset_id, func.coalesce(columns.name, columns.former_name, name) == name
        )
        with self._database.writing() as connection:
            if not connection.execute(
                meant.values(name=None, former_name=name, keys=None)
            ).rowcount:
                raise NotFound(f"No dataset {name!r} has had the id {dataset_id!r}.")
            for table in ("index_blocks", "task_shares", "journal"):
                connection.execute(delete(tables[table]).filter_by(dataset_id=dataset_id))
        _parse.cache_clear()

    def _load(self, connection: Connection, row: Row[Any]) -> Dataset:
        opened = self._vault.decrypt(row._mapping["keys"], "datasets", row.id)
        schema, keys = _parse(row.schema, opened)
        accounts = self._accounts.load(connection, row)
        info = DatasetInfo(
            id=row.id,
            name=row.name,
            definition=schema,
            paillier_key=keys.public,
            sealing_key=keys.sealing_key,
            budget=accounts.epsilon,
            delta=accounts.delta,
            gaussian=gaussian_of(row),
            allowances={name: accounts.allowance_of(name) for name in accounts.allowances},
            reuses_name=row.reuses_name,
            head=self._chain.head(connection, row.id),
        )
        return Dataset(info, keys)


@lru_cache(maxsize=256)
def _parse(schema: str, keys: bytes) -> tuple[Schema, Keys]:
    return Schema.model_validate_json(schema), Keys.model_validate_json(keys)
