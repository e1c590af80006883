"""Datasets as the CSP's operator has set them up: revisions, periods, keys and budgets."""

import secrets
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from cachetools import LRUCache
from sqlalchemy import Connection, Row, delete, exists, func, insert, select, update
from sqlalchemy.exc import IntegrityError

from crypte_common.accounting.budget import plain
from crypte_common.accounting.renyi import GaussianTerms, gaussian_terms
from crypte_common.errors import Conflict, InvalidInput, NotFound
from crypte_common.model import UNNAMED
from crypte_common.mpc.linking.census import PeriodOf
from crypte_common.schema import Schema
from crypte_common.schema.revisions import asked_schema, require_usable
from crypte_common.server.chain_table import ChainTable
from crypte_common.server.database import Database
from crypte_common.wire.datasets import DatasetInfo, NewDataset
from crypte_common.wire.periods import (
    Dates,
    Period,
    PeriodState,
    Segment,
    SegmentName,
    period_meant,
    without_keys,
)
from crypte_csp.accounts import AccountStore, gaussian_of
from crypte_csp.keys import Keys
from crypte_csp.ledger import LedgerStore
from crypte_csp.link_pads import AddedPlanes
from crypte_csp.passes import Passes
from crypte_csp.period_rows import PeriodRows
from crypte_csp.vault import Vault


@dataclass(frozen=True)
class Dataset:
    """What holds of a dataset throughout one edition. Its keys and books are read when needed."""

    id: str
    name: str
    edition: str
    gaussian: GaussianTerms | None
    revisions: tuple[Schema, ...]
    periods: Mapping[str, PeriodState]

    def asked_schema(self, empty: tuple[str, ...]) -> Schema:
        names = tuple(name for name in self.periods if name != UNNAMED)
        dropped = tuple(name for name in names if self.periods[name] == "dropped")
        return asked_schema(self.revisions, names, empty, dropped)

    def require_open(self, period: str) -> None:
        if (state := self.periods[period_meant(self.name, self.periods, period)]) != "open":
            raise without_keys(self.name, period, state)


@dataclass(frozen=True)
class Unlocked:
    """A segment, with the private keys of its period."""

    segment: Segment
    keys: Keys
    added: AddedPlanes | None = None


class Datasets:
    def __init__(self, database: Database, vault: Vault, ledger: LedgerStore) -> None:
        self._database, self._vault, self._ledger = database, vault, ledger
        self._datasets, self._accounts = database.tables["datasets"], AccountStore(database)
        self._passes, self._periods = Passes(database), PeriodRows(database)
        self._chain, earlier = ChainTable(database), self._datasets.alias()
        reuses_name = exists().where(earlier.c.former_name == self._datasets.c.name)
        self._rows = select(self._datasets, reuses_name.label("reuses_name"))
        self._editions: LRUCache[tuple[str, str], Dataset] = LRUCache(256)
        self._lock = threading.Lock()

    def create(self, request: NewDataset) -> DatasetInfo:
        require_usable([request.definition], has_periods=bool(request.period))
        terms = gaussian_terms(request.budget, request.delta or Decimal())
        values = {
            "id": (dataset_id := secrets.token_hex(16)),
            "name": request.name,
            "budget": plain(request.budget),
            "delta": plain(request.delta or Decimal()),
            "lifetime": request.lifetime_budget and plain(request.lifetime_budget),
            "gaussian": terms and terms.model_dump_json(),  # the filter's order must never move
            "schema": request.definition.canonical(),
            "key_bits": request.key_bits,
        }
        keys, period = Keys.generate(request.key_bits), request.period or UNNAMED
        try:
            with self._database.writing() as connection:
                connection.execute(insert(self._datasets).values(values))
                self._periods.add_without_keys(connection, dataset_id, period)
                self._periods.give_keys(
                    connection, self._vault, dataset_id, period, keys, request.dates
                )
                self._passes.bind(connection, request.name, dataset_id)
                if request.gaussian:
                    self._ledger.open_gaussian(connection, dataset_id, period)
        except IntegrityError:
            raise Conflict(f"The dataset {request.name!r} exists already.") from None
        return self.info(request.name)

    def named(self, name: str) -> Dataset:
        with self._database.reading() as connection:
            return self.read(connection, self.row(connection, name))

    def identified(self, name: str, dataset_id: str) -> Dataset:
        """The dataset that the AS means, and not a later one of the same name."""
        if (dataset := self.named(name)).id != dataset_id:
            raise NotFound(f"The dataset {name!r} has been deleted.")
        return dataset

    def unlock(self, dataset: Dataset, names: Sequence[SegmentName]) -> list[Unlocked]:
        with self._database.reading() as connection:
            keys = self._keys(connection, dataset, {name.period for name in names})
        found = []
        for name in names:
            dataset.require_open(name.period)
            if name.period not in keys or name.revision >= len(dataset.revisions):
                raise stale(dataset)
            period_id, own = keys[name.period]
            place = dataset.name, dataset.id, name.period, period_id, name.revision
            schema = dataset.revisions[name.revision]
            found.append(Unlocked(Segment(*place, schema, own.public, own.sealing_key), own))
        return found

    def period_keys(self, dataset: Dataset, periods: Iterable[str]) -> dict[PeriodOf, Keys]:
        unlocked = self.unlock(dataset, [SegmentName(period=name) for name in periods])
        return {PeriodOf.holding(each.segment): each.keys for each in unlocked}

    def info(self, name: str) -> DatasetInfo:
        with self._database.reading() as connection:
            return self._describe(connection, self.row(connection, name))

    def all(self) -> list[DatasetInfo]:
        live = self._rows.where(self._datasets.c.name.is_not(None)).order_by("name")
        with self._database.reading() as connection:
            return [self._describe(connection, row) for row in connection.execute(live).all()]

    def delete(self, name: str, dataset_id: str | None = None) -> None:
        """Destroy the keys. The ledger stays, as the record of what was released.

        With an id, a repeat does no harm, even if a new dataset has the name by then.
        """
        dataset_id, tables = dataset_id or self.named(name).id, self._database.tables
        columns = self._datasets.c
        meant = update(self._datasets).where(
            columns.id == dataset_id, func.coalesce(columns.name, columns.former_name, name) == name
        )
        with self._database.writing() as connection:
            if not connection.execute(meant.values(name=None, former_name=name)).rowcount:
                raise NotFound(f"No dataset {name!r} has had the id {dataset_id!r}.")
            for table in ("task_shares", "journal"):
                connection.execute(delete(tables[table]).filter_by(dataset_id=dataset_id))
            self._periods.destroy(
                connection, dataset_id, self._periods.states(connection, dataset_id)
            )

    def row(self, connection: Connection, name: str) -> Row[Any]:
        row = connection.execute(self._rows.where(self._datasets.c.name == name)).first()
        if row is None:
            raise NotFound(f"There is no dataset {name!r}.")
        return row

    def read(self, connection: Connection, row: Row[Any]) -> Dataset:
        with self._lock:
            if known := self._editions.get((row.id, row.edition)):
                return known
        revisions = self._database.tables["revisions"]
        later = select(revisions.c.schema).filter_by(dataset_id=row.id).order_by("number")
        schemas = tuple(map(Schema.model_validate_json, (row.schema, *connection.scalars(later))))
        periods = self._periods.states(connection, row.id)
        if "dropped" in periods.values():  # perhaps just now, by another process
            self._periods.forget_keys()
        dataset = Dataset(row.id, row.name, row.edition, gaussian_of(row), schemas, periods)
        with self._lock:
            return self._editions.setdefault((row.id, row.edition), dataset)

    def _keys(
        self, connection: Connection, dataset: Dataset, periods: Collection[str]
    ) -> dict[str, tuple[str, Keys]]:
        return self._periods.keys(connection, self._vault, dataset.id, periods)

    def _describe(self, connection: Connection, row: Row[Any]) -> DatasetInfo:
        dataset, books = self.read(connection, row), self._accounts.load(connection, row)
        keys, table = (
            self._keys(connection, dataset, dataset.periods),
            self._database.tables["periods"],
        )
        found = select(*table.c["name", "id", "dates"]).filter_by(dataset_id=row.id)
        periods = []
        for name, period_id, dates in sorted(connection.execute(found)):
            accounts, own = books.periods[name], keys[name][1] if name in keys else None
            period = Period(
                name=name,
                id=period_id,
                state=dataset.periods[name],
                dates=dates and Dates.model_validate_json(dates),
                paillier_key=own and own.public,
                sealing_key=own and own.sealing_key,
                budget=accounts.epsilon,
                delta=accounts.delta,
                gaussian_open=accounts.is_gaussian_open,
                allowances={each: accounts.allowance_of(each) for each in accounts.allowances},
            )
            periods.append(period)
        current = [period for period in periods if period.state == "open"] or periods
        tightest = min(current, key=lambda period: period.budget.remaining)
        opened = {"opened": all(period.gaussian_open for period in current)}
        return DatasetInfo(
            id=row.id,
            name=row.name,
            definition=dataset.revisions[-1],
            earlier_schemas=dataset.revisions[:-1],
            paillier_key=current[-1].paillier_key,
            sealing_key=current[-1].sealing_key,
            budget=tightest.budget,
            delta=tightest.delta,
            allowances=tightest.allowances,
            gaussian=dataset.gaussian and dataset.gaussian.model_copy(update=opened),
            reuses_name=row.reuses_name,
            head=self._chain.head(connection, row.id),
            periods=[period for period in periods if period.name != UNNAMED],
            lifetime=books.lifetime,
            edition=row.edition,
        )


def stale(dataset: Dataset) -> InvalidInput:
    """The AS then fetches the dataset's facts again."""
    return InvalidInput(
        f"The periods or the schema of {dataset.name!r} have just changed. Nothing was charged."
    )
