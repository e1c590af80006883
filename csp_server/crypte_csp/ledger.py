"""The budget ledger, and the one function through which an answer leaves the CSP."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select

from crypte_common.accounting.accounts import Accounts, Charge
from crypte_common.accounting.budget import plain
from crypte_common.accounting.chain import PAGE_ENTRIES, Event, Head, Ledger, rolled_back
from crypte_common.accounting.renyi import OPENING_ID
from crypte_common.errors import Conflict, InvalidInput, NotCompared, NotFound
from crypte_common.model import digest
from crypte_common.mpc.shares import Numbers
from crypte_common.server.chain_table import ChainTable
from crypte_common.server.database import Database
from crypte_common.wire.datasets import Allowance, DeltaGrant
from crypte_common.wire.orders import Charged, IndexOrder, Release, StoredOrder
from crypte_csp.accounts import AccountStore, gaussian_of
from crypte_csp.heads import Heads
from crypte_csp.passes import Passes
from crypte_csp.vault import Vault

_OF_ONE_ATTEMPT = {
    "attempt",
    "snapshot",
    "generation",
    "rows",
    "routes",
    "pieces",
    "indexes",
    "on_cluster",
    "head",
    "renyi_order",
    "threshold_id",
    "kept",
}
_EVERYONE = "(all analysts)"


class LedgerStore:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault, self._chain = database, vault, ChainTable(database)
        self._datasets, self._accounts = database.tables["datasets"], AccountStore(database)
        self._grants, self._passes = database.tables["delta_grants"], Passes(database)
        self._heads = Heads(database)

    def release(self, order: Charged, share: Numbers) -> Release:
        """Charge for the CSP's share of a noisy answer, and only then hand it out.

        The charge and the share reach the disk in one transaction. So no answer is uncharged, no
        charge lacks its answer, and every later attempt gets this share and not its own.
        """
        data = share.to_bytes()
        self._database.require_room()
        with self._database.writing() as connection:
            if (earlier := self._find(connection, order)) is not None:
                return earlier
            self._charge(connection, order, data)
            return self._with_entries(connection, order, order.attempt, data)

    def admit(self, order: Charged) -> Release | None:
        """What a charged attempt was given. If there is none, the budget must allow the order."""
        with self._database.reading() as connection:
            if (dataset := self._dataset(connection, order.dataset_id)).agreement != "agreed":
                raise NotCompared("The servers have yet to agree on the dataset's uploads.")
            if (earlier := self._find(connection, order)) is None:
                self._after(connection, dataset, order)
            return earlier

    def has_had(self, dataset_id: str, head: Head) -> bool:
        with self._database.reading() as connection:
            return self._heads.has_had(connection, dataset_id, head)

    def charged_order(self, dataset_id: str, analyst: str, query_id: str) -> Charged | None:
        with self._database.reading() as connection:
            row = self._entry(connection, dataset_id, analyst, query_id)
        return StoredOrder.validate_json(row.order) if row and row.order else None

    def open_gaussian(self, writing: Connection, dataset_id: str) -> None:
        """Pay the one-time price. A repeat is free."""
        row = self._dataset(writing, dataset_id)
        if (terms := gaussian_of(row)) is None:
            raise InvalidInput("Gaussian noise needs a dataset with a delta, and enough epsilon.")
        if terms.opened:
            return
        epsilon, delta = terms.opening_epsilon, terms.opening_delta
        charge = Charge(_EVERYONE, epsilon, delta, gaussian="opens", granted_delta=delta)
        self._accounts.save(writing, row, self._accounts.load(writing, row).after(charge), [])
        self._append(
            writing,
            dataset_id,
            kind="gaussian",
            analyst=_EVERYONE,
            query_id=OPENING_ID,
            epsilon=epsilon,
            delta=delta,
        )

    def allow(self, dataset_id: str, allowance: Allowance) -> None:
        analyst, epsilon = allowance.analyst, allowance.epsilon
        with self._database.writing() as connection:
            accounts = self._accounts.load(connection, row := self._dataset(connection, dataset_id))
            if not (
                allowance.ahead
                or analyst in accounts.spent
                or self._passes.can_spend(connection, analyst, dataset_id)
            ):
                raise NotFound(
                    f"No analyst's token for {row.name!r} has the name {analyst!r}. To set the "
                    "allowance before the token is issued, add `--ahead`, or `ahead=True`."
                )
            self._accounts.save(connection, row, accounts.allowing(analyst, epsilon), [analyst])
            # Even if nothing changes: after a restore, it overrides what recovery brings back.
            self._append(
                connection, dataset_id, kind="allowance", analyst=analyst, allowance=epsilon
            )

    def grant_delta(self, dataset_id: str, grant: DeltaGrant) -> None:
        own = {"dataset_id": dataset_id, "analyst": grant.analyst, "query_id": grant.query_id}
        with self._database.writing() as connection:
            connection.execute(delete(self._grants).filter_by(**own))
            connection.execute(insert(self._grants).values(**own, delta=plain(grant.delta)))

    def page(self, dataset_id: str, after: int) -> Ledger:
        with self._database.reading() as connection:
            accounts = self._accounts.load(connection, self._dataset(connection, dataset_id))
            entries = self._chain.after(connection, dataset_id, after, PAGE_ENTRIES)
        return Ledger(
            dataset_id=dataset_id, entries=entries, budget=accounts.epsilon, delta=accounts.delta
        )

    def _dataset(self, connection: Connection, dataset_id: str) -> Row[Any]:
        return connection.execute(select(self._datasets).filter_by(id=dataset_id)).one()

    def _append(
        self,
        writing: Connection,
        dataset_id: str,
        private: Mapping[str, object] | None = None,
        **public: Any,
    ) -> None:
        event = Event(time=datetime.now(UTC).isoformat(timespec="microseconds"), **public)
        entry = event.chained_to(self._chain.head(writing, dataset_id))
        key = {"analyst": event.analyst, "query_id": event.query_id}
        self._chain.add(writing, dataset_id, entry, **key, **private or {})

    def _entry(
        self, connection: Connection, dataset_id: str, analyst: str, query_id: str
    ) -> Row[Any] | None:
        own = {"dataset_id": dataset_id, "analyst": analyst, "query_id": query_id}
        return connection.execute(select(self._chain.table).filter_by(**own)).first()

    def _after(self, connection: Connection, dataset: Row[Any], order: Charged) -> Accounts:
        charge = order.charge
        if charge.delta:
            own = {"dataset_id": dataset.id, "analyst": order.analyst, "query_id": order.query_id}
            granted = connection.scalar(select(self._grants.c.delta).filter_by(**own))
            charge = replace(charge, granted_delta=Decimal(granted or 0))
        return self._accounts.load(connection, dataset).after(charge)

    def _charge(self, connection: Connection, order: Charged, share: bytes) -> None:
        row, text = self._dataset(connection, order.dataset_id), order.model_dump_json()
        if row.name is None:
            raise NotFound(f"The dataset {order.dataset!r} has been deleted.")
        self._accounts.save(connection, row, self._after(connection, row, order), [order.analyst])
        stored = self._vault.encrypt(connection, share, "ledger", row.id, order.query_id)
        self._append(
            connection,
            row.id,
            {"order": text, "share": stored},
            kind="index" if isinstance(order, IndexOrder) else "query",
            order=digest(text),
            **order.model_dump(include={"analyst", "query_id", "epsilon", "delta"}),
        )

    def _find(self, connection: Connection, order: Charged) -> Release | None:
        if not self._chain.holds(connection, order.dataset_id, order.head):
            raise rolled_back(order.head)
        if (
            row := self._entry(connection, order.dataset_id, order.analyst, order.query_id)
        ) is None:
            return None
        if row.share is None:
            raise Conflict(
                f"The id {order.query_id!r} was charged, but the CSP lost its share of the answer "
                "when it was restored from a backup. A new id buys a new answer."
            )
        charged = StoredOrder.validate_json(row.order)
        # A later attempt may have seen more uploads. It gets the answer for the charged snapshot.
        varying = _OF_ONE_ATTEMPT if order.attempt != charged.attempt else set()
        if charged.model_dump(exclude=varying) != order.model_dump(exclude=varying):
            raise Conflict(f"The id {order.query_id!r} belongs to another query.")
        share = self._vault.decrypt(row.share, "ledger", order.dataset_id, order.query_id)
        return self._with_entries(connection, order, charged.attempt, share)

    def _with_entries(
        self, connection: Connection, order: Charged, attempt: str, share: bytes
    ) -> Release:
        entries = self._chain.after(connection, order.dataset_id, order.head.number, PAGE_ENTRIES)
        return Release(attempt=attempt, share=share, entries=entries)
