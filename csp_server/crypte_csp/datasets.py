"""Datasets as the CSP's operator fixed them: schema, keys and budget."""

import secrets
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Row, delete, exists, insert, select, update
from sqlalchemy.exc import IntegrityError

from crypte_common.budget import Budget, plain
from crypte_common.errors import Conflict, NotFound
from crypte_common.messages import DatasetInfo, NewDataset
from crypte_common.renyi import OPENING_ID, GaussianTerms, gaussian_terms
from crypte_common.schema import Schema
from crypte_common.server.database import Database
from crypte_csp.keys import Keys
from crypte_csp.vault import Vault


@dataclass(frozen=True)
class Dataset:
    info: DatasetInfo
    keys: Keys


class Datasets:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault = database, vault
        self._datasets, self._accounts = database.tables["datasets"], database.tables["accounts"]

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
        except IntegrityError:
            raise Conflict(f"The dataset {request.name!r} exists already.") from None
        return self.named(request.name).info

    def named(self, name: str) -> Dataset:
        with self._database.reading() as connection:
            row = connection.execute(select(self._datasets).filter_by(name=name)).first()
            if row is None:
                raise NotFound(f"There is no dataset {name!r}.")
            return self._load(connection, row)

    def identified(self, name: str, dataset_id: str) -> Dataset:
        """The dataset that the AS means, and not a later one of the same name."""
        if (dataset := self.named(name)).info.id != dataset_id:
            raise NotFound(f"The dataset {name!r} has been deleted.")
        return dataset

    def all(self) -> list[DatasetInfo]:
        live = select(self._datasets).where(self._datasets.c.name.is_not(None)).order_by("name")
        with self._database.reading() as connection:
            return [self._load(connection, row).info for row in connection.execute(live).all()]

    def delete(self, name: str) -> None:
        """Destroy the keys. The ledger stays, as the record of what was released."""
        dataset_id, tables = self.named(name).info.id, self._database.tables
        with self._database.writing() as connection:
            connection.execute(
                update(self._datasets).filter_by(id=dataset_id).values(name=None, keys=None)
            )
            for shares in ("index_blocks", "task_shares"):
                connection.execute(delete(tables[shares]).filter_by(dataset_id=dataset_id))
        _parse.cache_clear()

    def _load(self, connection: Connection, row: Row[Any]) -> Dataset:
        opened = self._vault.decrypt(row._mapping["keys"], "datasets", row.id)
        schema, keys = _parse(row.schema, opened)
        capped = select(self._accounts).where(self._accounts.c.allowance.is_not(None))
        info = DatasetInfo(
            id=row.id,
            name=row.name,
            definition=schema,
            paillier_key=keys.public,
            sealing_key=keys.sealing_key,
            budget=budget_of(row),
            delta=delta_of(row),
            gaussian=self._gaussian(connection, row),
            allowances={
                account.analyst: Budget.of(Decimal(account.allowance), Decimal(account.spent))
                for account in connection.execute(capped.filter_by(dataset_id=row.id))
            },
        )
        return Dataset(info, keys)

    def _gaussian(self, connection: Connection, row: Row[Any]) -> GaussianTerms | None:
        if row.gaussian is None:
            return None
        entries = self._database.tables["ledger"].c
        opened = exists().where(entries.dataset_id == row.id, entries.query_id == OPENING_ID)
        terms = GaussianTerms.model_validate_json(row.gaussian)
        return terms.model_copy(update={"opened": connection.scalar(select(opened))})


def budget_of(row: Row[Any]) -> Budget:
    return Budget.of(Decimal(row.budget), Decimal(row.spent))


def delta_of(row: Row[Any]) -> Budget:
    return Budget.of(Decimal(row.delta), Decimal(row.delta_spent))


@lru_cache(maxsize=256)
def _parse(schema: str, keys: bytes) -> tuple[Schema, Keys]:
    return Schema.model_validate_json(schema), Keys.model_validate_json(keys)
