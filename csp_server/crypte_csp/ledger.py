"""The budget ledger, and the one function through which an answer leaves the CSP."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select

from crypte_common.accounting.accounts import Charge
from crypte_common.accounting.books import Books, paid_by_joined
from crypte_common.accounting.budget import plain
from crypte_common.accounting.chain import PAGE_ENTRIES, Event, Head, Ledger, Spending, rolled_back
from crypte_common.accounting.renyi import OPENING_ID
from crypte_common.errors import Conflict, InvalidInput, NotCompared, NotFound
from crypte_common.model import UNNAMED, digest
from crypte_common.mpc.shares import Numbers
from crypte_common.server.chain_table import ChainTable
from crypte_common.server.database import Database
from crypte_common.wire.datasets import Allowance, DeltaGrant
from crypte_common.wire.orders import Charged, IndexOrder, Order, Release, stored_order
from crypte_common.wire.periods import without_keys
from crypte_csp.accounts import AccountStore, gaussian_of
from crypte_csp.heads import Heads
from crypte_csp.passes import Passes
from crypte_csp.period_rows import PeriodRows
from crypte_csp.vault import Vault

# What two attempts at one query have in common. All else follows the uploads of its moment.
_OF_THE_QUERY = {"kind", "dataset_id", "query_id", "analyst", "epsilon", "delta"}
_OF_THE_QUERY |= {"plans", "noise"}
_OF_THE_INDEX = _OF_THE_QUERY | {"column", "periods"}
_EVERYONE, _OPERATOR = "(all analysts)", "(the CSP's operator)"


class LedgerStore:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault, self._chain = database, vault, ChainTable(database)
        self._datasets, self._accounts = database.tables["datasets"], AccountStore(database)
        self._grants, self._passes = database.tables["delta_grants"], Passes(database)
        self._heads, self._periods = Heads(database), PeriodRows(database)

    def release(self, order: Charged, share: Numbers) -> Release:
        """Charge for the CSP's share of a noisy answer, and only then hand it out.

        The charge and the share reach the disk in one transaction. So no answer is uncharged, no
        charge lacks its answer, and every later attempt gets this share and not its own. After a
        join, that transaction charges both ledgers.
        """
        data = share.to_bytes()
        self._database.require_room()
        with self._database.writing() as connection:
            if (earlier := self._find(connection, order)) is not None:
                return earlier
            text = order.model_dump_json()
            self._charge(connection, order, text, data)
            if joined := _joined_by(order):
                with paid_by_joined(joined.dataset):
                    self._require_unpaid(connection, joined)
                    self._charge(connection, joined, text, data)
            return self._with_entries(connection, order, order.attempt, data)

    def admit(self, order: Charged) -> Release | None:
        """What a charged attempt was given. If there is none, the budget must allow the order."""
        with self._database.reading() as connection:
            dataset = self._compared(connection, order)
            if (earlier := self._find(connection, order)) is None:
                self._after(connection, dataset, order)
                if joined := _joined_by(order):
                    with paid_by_joined(joined.dataset):
                        self._require_unpaid(connection, joined)
                        self._after(connection, self._compared(connection, joined), joined)
            return earlier

    def earlier(self, order: Charged) -> Release | None:
        """What a charged attempt was given, whatever has changed since."""
        with self._database.reading() as connection:
            return self._find(connection, order)

    def has_had(self, dataset_id: str, head: Head) -> bool:
        with self._database.reading() as connection:
            return self._heads.has_had(connection, dataset_id, head)

    def charged_order(self, dataset_id: str, analyst: str, query_id: str) -> Charged | None:
        with self._database.reading() as connection:
            row = self._entry(connection, dataset_id, analyst, query_id)
        return stored_order(row.order) if row and row.order else None

    def open_gaussian(self, writing: Connection, dataset_id: str, period: str) -> None:
        """Pay one period's one-time price. A repeat is free."""
        row = self._dataset(writing, dataset_id)
        if (terms := gaussian_of(row)) is None:
            raise InvalidInput("Gaussian noise needs a dataset with a delta, and enough epsilon.")
        books = self._accounts.load(writing, row, [period])
        if books.periods[period].is_gaussian_open:
            return
        epsilon, delta = terms.opening_epsilon, terms.opening_delta
        charge = Charge(_EVERYONE, epsilon, delta, "opens", granted_delta=delta, periods=(period,))
        self._accounts.save(writing, row, books.after(charge), [])
        query_id = f"{OPENING_ID}:{period}" if period else OPENING_ID
        self._append(writing, dataset_id, kind="gaussian", query_id=query_id, **_public(charge))

    def note(self, writing: Connection, dataset_id: str, **public: Any) -> None:
        """A change that the operator has made, and that costs nothing."""
        self._append(writing, dataset_id, analyst=_OPERATOR, **public)

    def allow(self, dataset_id: str, allowance: Allowance) -> None:
        analyst, epsilon = allowance.analyst, allowance.epsilon
        with self._database.writing() as connection:
            if not (
                allowance.ahead
                or self._accounts.knows(connection, dataset_id, analyst)
                or self._passes.can_spend(connection, analyst, dataset_id)
            ):
                name = self._dataset(connection, dataset_id).name
                raise NotFound(
                    f"No analyst's token for {name!r} has the name {analyst!r}. To set the "
                    "allowance before the token is issued, add `--ahead`, or `ahead=True`."
                )
            self._accounts.allow(connection, dataset_id, analyst, epsilon)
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
            books = self._accounts.load(connection, self._dataset(connection, dataset_id))
            entries = self._chain.after(connection, dataset_id, after, PAGE_ENTRIES)
        spent = {n: Spending(budget=x.epsilon, delta=x.delta) for n, x in books.periods.items()}
        return Ledger(
            dataset_id=dataset_id,
            entries=entries,
            **dict(min(spent.values(), key=lambda each: each.budget.remaining)),
            periods={} if UNNAMED in spent else spent,
            lifetime=books.lifetime,
        )

    def _dataset(self, connection: Connection, dataset_id: str) -> Row[Any]:
        found = connection.execute(select(self._datasets).filter_by(id=dataset_id)).first()
        if found is None:  # a restore has taken it away
            raise NotFound("The dataset no longer exists.")
        return found

    def _compared(self, connection: Connection, order: Charged) -> Row[Any]:
        if (dataset := self._dataset(connection, order.dataset_id)).agreement != "agreed":
            raise NotCompared("The servers have yet to agree on the dataset's uploads.")
        return dataset

    def _require_unpaid(self, connection: Connection, order: Charged) -> None:
        if not self._chain.holds(connection, order.dataset_id, order.head):
            raise rolled_back(order.head)
        if self._entry(connection, order.dataset_id, order.analyst, order.query_id):
            raise Conflict(f"The id {order.query_id!r} belongs to another query.")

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

    def _after(self, connection: Connection, dataset: Row[Any], order: Charged) -> Books:
        charge = order.charge
        if charge.delta:
            own = {"dataset_id": dataset.id, "analyst": order.analyst, "query_id": order.query_id}
            granted = connection.scalar(select(self._grants.c.delta).filter_by(**own))
            charge = replace(charge, granted_delta=Decimal(granted or 0))
        books = self._accounts.load(connection, dataset, charge.periods)
        if not charge.periods or sorted(charge.periods) != list(books.periods):
            raise InvalidInput("An order must name each period that pays for it, once.")
        return books.after(charge)

    def _charge(self, connection: Connection, order: Charged, text: str, share: bytes) -> None:
        row = self._dataset(connection, order.dataset_id)
        if row.name is None:
            raise NotFound(f"The dataset {order.dataset!r} has been deleted.")
        if row.edition != order.edition and (gone := self._dropped(connection, order)):
            raise without_keys(order.dataset, gone, "dropped")
        self._accounts.save(connection, row, self._after(connection, row, order), [order.analyst])
        stored = self._vault.encrypt(connection, share, "ledger", row.id, order.query_id)
        self._append(
            connection,
            row.id,
            {"order": text, "share": stored},
            kind="index" if isinstance(order, IndexOrder) else "query",
            order=digest(text),
            query_id=order.query_id,
            **_public(order.charge),
        )

    def _dropped(self, connection: Connection, order: Charged) -> str | None:
        """A period that it has read, and that was dropped while it ran."""
        states = self._periods.states(connection, order.dataset_id)
        return next((name for name in order.periods if states.get(name) == "dropped"), None)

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
        charged = stored_order(row.order)
        # A later attempt may have seen more uploads. It gets the answer for the charged snapshot.
        own = _OF_THE_INDEX if isinstance(order, IndexOrder) else _OF_THE_QUERY
        compared = own if order.attempt != charged.attempt else None
        if charged.model_dump(include=compared) != order.model_dump(include=compared):
            raise Conflict(f"The id {order.query_id!r} belongs to another query.")
        share = self._vault.decrypt(row.share, "ledger", order.dataset_id, order.query_id)
        return self._with_entries(connection, order, charged.attempt, share)

    def _with_entries(
        self, connection: Connection, order: Charged, attempt: str, share: bytes
    ) -> Release:
        entries, joined = (
            self._chain.after(connection, x.dataset_id, x.head.number, PAGE_ENTRIES) if x else ()
            for x in (order, _joined_by(order))
        )
        return Release(attempt=attempt, share=share, entries=entries, joined_entries=joined)


def _joined_by(order: Charged) -> Order | None:
    return order.as_joined if isinstance(order, Order) else None


def _public(charge: Charge) -> dict[str, Any]:
    """The fields of its entry."""
    fields = {"analyst": charge.analyst, "epsilon": charge.epsilon, "delta": charge.delta}
    if charge.periods == (UNNAMED,):
        return fields
    return fields | {"periods": charge.periods, "lifetime_epsilon": charge.lifetime_epsilon}
