"""The budget ledger, and the one function through which an answer leaves the CSP."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from crypte_common import ledger
from crypte_common.budget import Budget, added, plain
from crypte_common.errors import Conflict, NotFound
from crypte_common.ledger import PAGE_ENTRIES, Event, Kind, rolled_back
from crypte_common.messages import Allowance
from crypte_common.model import Model, digest
from crypte_common.orders import AnyOrder, Charged, IndexOrder, Opening, Release
from crypte_common.paillier import Slots
from crypte_common.server.chain_table import ChainTable
from crypte_common.server.database import Database
from crypte_csp.datasets import budget_of, delta_of
from crypte_csp.vault import Vault

_OF_ONE_ATTEMPT = {
    "attempt",
    "snapshot",
    "generation",
    "rows",
    "routes",
    "indexes",
    "spread",
    "head",
    "renyi_order",
}
_KINDS: dict[type, Kind] = {IndexOrder: "index", Opening: "gaussian"}


class Ledger:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault, self._chain = database, vault, ChainTable(database)
        self._datasets, self._accounts = database.tables["datasets"], database.tables["accounts"]

    def release(self, order: Charged, share: Slots, opening: Opening | None = None) -> Release:
        """Charge for the CSP's share of a noisy answer, and only then hand it out.

        The charge and the share reach the disk in one transaction. So no answer is uncharged, no
        charge lacks its answer, and every later attempt gets this share and not its own.
        """
        data = share.astype("<u8").tobytes()
        with self._database.writing() as connection:
            if (earlier := self._find(connection, order)) is not None:
                return earlier
            if opening and not self._entry(connection, order.dataset_id, opening.query_id):
                self._charge(connection, opening, b"")
            self._charge(connection, order, data)
            return self._with_entries(connection, order, order.attempt, data)

    def released(self, order: Charged) -> Release | None:
        """What an earlier attempt at this query was given, if it was charged."""
        with self._database.reading() as connection:
            return self._find(connection, order)

    def charged_order(self, dataset_id: str, query_id: str) -> Model | None:
        with self._database.reading() as connection:
            row = self._entry(connection, dataset_id, query_id)
        return AnyOrder.validate_json(row.order) if row and row.order else None

    def allow(self, dataset_id: str, allowance: Allowance) -> None:
        """What the analyst has spent before counts against it."""
        analyst, epsilon = allowance.analyst, allowance.epsilon
        cap = None if epsilon is None else plain(epsilon)
        with self._database.writing() as connection:
            account = self._account(connection, dataset_id, analyst)
            connection.execute(
                update(self._accounts).filter_by(number=account.number).values(allowance=cap)
            )
            # Even if nothing changes: after a restore, it overrides what recovery brings back.
            event = Event(time=_now(), kind="allowance", analyst=analyst, allowance=epsilon)
            self._append(connection, dataset_id, event)

    def page(self, dataset_id: str, after: int) -> ledger.Ledger:
        with self._database.reading() as connection:
            row = self._dataset(connection, dataset_id)
            entries = self._chain.after(connection, dataset_id, after, PAGE_ENTRIES)
        return ledger.Ledger(
            dataset_id=dataset_id, entries=entries, budget=budget_of(row), delta=delta_of(row)
        )

    def _dataset(self, connection: Connection, dataset_id: str) -> Row[Any]:
        return connection.execute(select(self._datasets).filter_by(id=dataset_id)).one()

    def _append(
        self, connection: Connection, dataset_id: str, event: Event, **private: object
    ) -> None:
        entry = event.chained_to(self._chain.head(connection, dataset_id))
        self._chain.add(connection, dataset_id, entry, **private)

    def _entry(self, connection: Connection, dataset_id: str, query_id: str) -> Row[Any] | None:
        found = select(self._chain.table).filter_by(dataset_id=dataset_id, query_id=query_id)
        return connection.execute(found).first()

    def _charge(self, connection: Connection, order: Charged, share: bytes) -> None:
        row, text = self._dataset(connection, order.dataset_id), order.model_dump_json()
        if row.name is None:
            raise NotFound(f"The dataset {order.dataset!r} has been deleted.")
        spent = {
            "spent": plain(budget_of(row).after(order.epsilon).spent),
            "delta_spent": plain(delta_of(row).after(order.delta, unit="delta").spent),
        }
        connection.execute(update(self._datasets).filter_by(id=row.id).values(spent))
        self._charge_analyst(connection, order)
        event = Event(
            time=_now(),
            kind=_KINDS.get(type(order), "query"),
            analyst=order.analyst,
            query_id=order.query_id,
            epsilon=order.epsilon,
            delta=order.delta,
            order=digest(text),
        )
        stored = self._vault.encrypt(connection, share, "ledger", row.id, order.query_id)
        self._append(connection, row.id, event, query_id=order.query_id, order=text, share=stored)

    def _charge_analyst(self, connection: Connection, order: Charged) -> None:
        account = self._account(connection, order.dataset_id, order.analyst)
        if account.allowance is not None:
            allowance = Budget.of(Decimal(account.allowance), Decimal(account.spent))
            allowance.after(order.epsilon, whose="your allowance of ")
        spent = plain(added(Decimal(account.spent), order.epsilon))
        connection.execute(
            update(self._accounts).filter_by(number=account.number).values(spent=spent)
        )

    def _account(self, connection: Connection, dataset_id: str, analyst: str) -> Row[Any]:
        key = {"dataset_id": dataset_id, "analyst": analyst}
        opening = insert(self._accounts).values(**key, spent="0").returning(self._accounts)
        found = connection.execute(select(self._accounts).filter_by(**key)).first()
        return found or connection.execute(opening).one()

    def _find(self, connection: Connection, order: Charged) -> Release | None:
        if not self._chain.holds(connection, order.dataset_id, order.head):
            raise rolled_back(order.head)
        if (row := self._entry(connection, order.dataset_id, order.query_id)) is None:
            return None
        if row.share is None:
            raise Conflict(
                f"The id {order.query_id!r} was charged, but the CSP lost its share of the answer "
                "when it was restored from a backup. A new id buys a new answer."
            )
        charged = AnyOrder.validate_json(row.order)
        assert isinstance(charged, Charged)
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


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
