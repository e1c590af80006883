"""The budget ledger, and the one function through which an answer leaves the CSP."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from crypte_common.budget import Budget, added, plain
from crypte_common.errors import Conflict, NotFound
from crypte_common.messages import Allowance
from crypte_common.orders import AnyOrder, Charged, Release
from crypte_common.paillier import Slots
from crypte_common.server.database import Database
from crypte_csp.datasets import budget_of, delta_of

_OF_ONE_ATTEMPT = {"attempt", "snapshot", "generation", "rows", "routes", "indexes"}


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._datasets, self._entries = database.tables["datasets"], database.tables["ledger"]
        self._accounts = database.tables["accounts"]

    def release(self, order: Charged, share: Slots) -> Release:
        """Charge for the CSP's share of a noisy answer, and only then hand it out.

        The charge and the share reach the disk in one transaction. So no answer is uncharged, no
        charge lacks its answer, and every later attempt gets this share and not its own.
        """
        with self._database.writing() as connection:
            if (earlier := self._find(connection, order)) is not None:
                return earlier
            dataset = select(self._datasets).filter_by(id=order.dataset_id).with_for_update()
            if (row := connection.execute(dataset).one()).name is None:
                raise NotFound(f"The dataset {order.dataset!r} has been deleted.")
            spent = {
                "spent": plain(budget_of(row).after(order.epsilon).spent),
                "delta_spent": plain(delta_of(row).after(order.delta, unit="delta").spent),
            }
            connection.execute(update(self._datasets).filter_by(id=row.id).values(spent))
            self._charge_analyst(connection, order)
            release = Release(attempt=order.attempt, share=share.astype("<u8").tobytes())
            entry = insert(self._entries).values(
                dataset_id=order.dataset_id,
                query_id=order.query_id,
                charged=datetime.now(UTC).isoformat(),
                order=order.model_dump_json(),
                share=release.share,
            )
            connection.execute(entry)
        return release

    def released(self, order: Charged) -> Release | None:
        """What an earlier attempt at this query was given, if it was charged."""
        with self._database.reading() as connection:
            return self._find(connection, order)

    def allow(self, dataset_id: str, allowance: Allowance) -> None:
        """What the analyst has spent before counts against it."""
        cap = None if allowance.epsilon is None else plain(allowance.epsilon)
        with self._database.writing() as connection:
            account = self._account(connection, dataset_id, allowance.analyst)
            connection.execute(
                update(self._accounts).filter_by(number=account.number).values(allowance=cap)
            )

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
        same_id = {"dataset_id": order.dataset_id, "query_id": order.query_id}
        row = connection.execute(select(self._entries).filter_by(**same_id)).first()
        if row is None:
            return None
        charged = AnyOrder.validate_json(row.order)
        assert isinstance(charged, Charged)
        # A later attempt may have seen more uploads. It gets the answer for the charged snapshot.
        varying = _OF_ONE_ATTEMPT if order.attempt != charged.attempt else set()
        if charged.model_dump(exclude=varying) != order.model_dump(exclude=varying):
            raise Conflict(f"The id {order.query_id!r} belongs to another query.")
        return Release(attempt=charged.attempt, share=row.share)
