"""Taking back, from a mirror or an export, the ledger entries that a restored CSP has lost."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal

from sqlalchemy import Connection, Row, delete, select, update

from crypte_common.accounting.accounts import Accounts, Charge
from crypte_common.accounting.books import Books
from crypte_common.accounting.budget import Budget, plain
from crypte_common.accounting.chain import Chain, Entry, Head, Ledger, follow, spent_by
from crypte_common.errors import Conflict
from crypte_common.model import UNNAMED
from crypte_common.schema import Schema
from crypte_common.server.chain_table import ChainTable
from crypte_common.server.database import Database
from crypte_csp.accounts import AccountStore
from crypte_csp.heads import Heads
from crypte_csp.period_rows import PeriodRows


class Recovery:
    """It drops no entry of the CSP's own, so no mirror can lower what is spent."""

    def __init__(self, database: Database) -> None:
        self._database, self._chain = database, ChainTable(database)
        self._datasets, self._accounts = database.tables["datasets"], AccountStore(database)
        self._heads, self._periods = Heads(database), PeriodRows(database)
        self._revisions = database.tables["revisions"]

    def take(self, mirror: Chain) -> str:
        """Returns a line for the operator."""
        dataset_id = mirror.dataset_id
        follow(Head.start(dataset_id), mirror.entries)
        if isinstance(mirror, Ledger):
            mirror.verify()
        with self._database.writing() as connection:
            row = connection.execute(select(self._datasets).filter_by(id=dataset_id)).first()
            if row is None:
                return _not_in_this_store(mirror)
            if isinstance(mirror, Ledger) and mirror.budget.total != Decimal(row.budget):
                raise Conflict("The export states another budget than the dataset has.")
            own = self._chain.after(connection, dataset_id, 0)
            agreed = sum(a == b for a, b in zip(own, mirror.entries, strict=False))
            theirs, ours = mirror.entries[agreed:], own[agreed:]
            # An earlier recovery may have moved an event, which must not be charged twice.
            if missing := {entry.event for entry in theirs} - {entry.event for entry in ours}:
                self._splice(connection, dataset_id, own[:agreed], theirs)
                self._recount(connection, row)
            lacking = self._lacking(connection, row)
            self._heads.keep(connection, dataset_id, (entry.head for entry in (*theirs, *ours)))
            doubted = update(self._datasets).filter_by(id=dataset_id).values(agreement="unknown")
            connection.execute(doubted)  # so that the AS brings its mirror up to date
        self._database.erase_deleted()  # the keys of periods that were dropped again
        source = "export" if isinstance(mirror, Ledger) else "mirror"
        return (
            f"{row.name or dataset_id}: {len(missing):,} entries taken from the {source}.{lacking}"
        )

    def _splice(
        self,
        connection: Connection,
        dataset_id: str,
        agreed: Sequence[Entry],
        missing: Sequence[Entry],
    ) -> None:
        """What the CSP has recorded since it was restored goes after the missing entries."""
        table = self._chain.table
        later = delete(table).filter_by(dataset_id=dataset_id).where(table.c.number > len(agreed))
        moved = sorted(connection.execute(later.returning(table)), key=lambda row: row.number)
        used = {(entry.analyst, entry.query_id) for entry in agreed}

        def add(entry: Entry, **private: object) -> None:
            # An id stays with its first charge, so that it never gets a second share.
            key = entry.analyst, entry.query_id
            answerable = {} if key in used else {"query_id": entry.query_id, **private}
            self._chain.add(connection, dataset_id, entry, analyst=entry.analyst, **answerable)
            used.add(key)

        private = {
            Entry.model_validate_json(row.entry).event: {"order": row.order, "share": row.share}
            for row in moved
        }
        for entry in missing:
            add(entry, **private.pop(entry.event, {}))
        for event, kept in private.items():
            add(event.chained_to(self._chain.head(connection, dataset_id)), **kept)

    def _recount(self, connection: Connection, dataset: Row[Any]) -> None:
        entries = self._chain.after(connection, dataset.id, 0)
        self._restore_periods(connection, dataset, entries)
        stored = self._accounts.load(connection, dataset)
        books = Books(
            {
                name: Accounts(_unspent(each.epsilon), _unspent(each.delta))
                for name, each in stored.periods.items()
            },
            stored.lifetime and _unspent(stored.lifetime),
        )
        for entry in entries:
            if entry.kind == "allowance":
                self._accounts.allow(connection, dataset.id, entry.analyst, entry.allowance)
            elif entry.kind in ("query", "index", "gaussian"):
                opens: Literal["opens"] | None = "opens" if entry.kind == "gaussian" else None
                charge = Charge(
                    entry.analyst,
                    entry.epsilon,
                    entry.delta,
                    opens,
                    is_past=True,
                    periods=entry.charged,
                )
                books = books.after(charge, entry.lifetime_epsilon)
        self._accounts.save(connection, dataset, books, {entry.analyst for entry in entries})

    def _restore_periods(
        self, connection: Connection, dataset: Row[Any], entries: Sequence[Entry]
    ) -> None:
        """One that opened after the backup keeps its spending. One that was dropped goes again."""
        known = self._periods.states(connection, dataset.id)
        named = {name for entry in entries for name in entry.periods}
        charged = {name for entry in entries if entry.epsilon for name in entry.charged}
        if UNNAMED in (named | charged | known.keys()) and len(named | charged | known.keys()) > 1:
            raise Conflict("The entries and the dataset disagree on whether it has periods.")
        for name in named - known.keys():
            self._periods.add_without_keys(connection, dataset.id, name)
        dropped = {name for entry in entries if entry.kind == "drop" for name in entry.periods}
        if named - known.keys() or dropped:
            self._periods.destroy(connection, dataset.id, dropped)
            self._periods.new_edition(connection, dataset.id)

    def _lacking(self, connection: Connection, dataset: Row[Any]) -> str:
        """What the operator must do again, since the ledger holds neither keys nor schemas."""
        states, revisions = self._periods.states(connection, dataset.id), self._revisions
        schemas = connection.scalars(select(revisions.c.schema).filter_by(dataset_id=dataset.id))
        known = {Schema.model_validate_json(each).digest for each in schemas}
        steps = [
            f" The keys of the period {name} are newer than the backup. Open it again: it keeps "
            "what it has spent, and its owners must upload anew."
            for name, state in states.items()
            if state == "lost"
        ]
        entries = self._chain.after(connection, dataset.id, 0)
        digests = dict.fromkeys(each.order for each in entries if each.kind == "revision")
        steps += [
            f" The schema with the fingerprint {digest[:32]} is newer than the backup. Revise the "
            "dataset to it again, and its uploads count as before."
            for digest in digests
            if digest and digest not in known
        ]
        return "".join(steps)


def _unspent(budget: Budget) -> Budget:
    return Budget.of(budget.total, Decimal())


def _not_in_this_store(mirror: Chain) -> str:
    spent = spent_by(mirror.entries) or {UNNAMED: (Decimal(), Decimal())}
    figures = ", ".join(
        f"epsilon {plain(epsilon)} and delta {plain(delta)}" + f" in {period}" * bool(period)
        for period, (epsilon, delta) in spent.items()
    )
    return (
        f"{mirror.dataset_id}: not in this store. Its keys are newer than the backup. It has "
        f"spent {figures}: take that off a new one's budget."
    )
