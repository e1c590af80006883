"""Taking back, from a mirror or an export, the ledger entries that a restored CSP has lost."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal

from sqlalchemy import Connection, Row, delete, select, update

from crypte_common.accounting.accounts import Accounts, Charge
from crypte_common.accounting.budget import Budget, plain
from crypte_common.accounting.chain import Chain, Entry, Head, Ledger, follow, spent_by
from crypte_common.errors import Conflict
from crypte_common.server.chain_table import ChainTable
from crypte_common.server.database import Database
from crypte_csp.accounts import AccountStore
from crypte_csp.heads import Heads


class Recovery:
    """It drops no entry of the CSP's own, so no mirror can lower what is spent."""

    def __init__(self, database: Database) -> None:
        self._database, self._chain = database, ChainTable(database)
        self._datasets, self._accounts = database.tables["datasets"], AccountStore(database)
        self._heads = Heads(database)

    def take(self, mirror: Chain) -> str:
        """Returns a line for the operator."""
        dataset_id = mirror.dataset_id
        follow(Head.start(dataset_id), mirror.entries)
        if isinstance(mirror, Ledger):
            mirror.verify()
        with self._database.writing() as connection:
            row = connection.execute(select(self._datasets).filter_by(id=dataset_id)).first()
            if row is None:
                epsilon, delta = map(plain, spent_by(mirror.entries))
                return (
                    f"{dataset_id}: not in this store. Its keys are newer than the backup. It has "
                    f"spent epsilon {epsilon} and delta {delta}: take that off a new one's budget."
                )
            if isinstance(mirror, Ledger) and mirror.budget.total != Decimal(row.budget):
                raise Conflict("The export states another budget than the dataset has.")
            own = self._chain.after(connection, dataset_id, 0)
            agreed = sum(a == b for a, b in zip(own, mirror.entries, strict=False))
            theirs, ours = mirror.entries[agreed:], own[agreed:]
            # An earlier recovery may have moved an event, which must not be charged twice.
            if missing := {entry.event for entry in theirs} - {entry.event for entry in ours}:
                self._splice(connection, dataset_id, own[:agreed], theirs)
                self._recount(connection, row)
            self._heads.keep(connection, dataset_id, (entry.head for entry in (*theirs, *ours)))
            doubted = update(self._datasets).filter_by(id=dataset_id).values(agreement="unknown")
            connection.execute(doubted)  # so that the AS brings its mirror up to date
        source = "export" if isinstance(mirror, Ledger) else "mirror"
        return f"{row.name or dataset_id}: {len(missing):,} entries taken from the {source}."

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
        stored = self._accounts.load(connection, dataset)
        entries = self._chain.after(connection, dataset.id, 0)
        epsilon, delta = (
            Budget.of(each.total, Decimal()) for each in (stored.epsilon, stored.delta)
        )
        accounts = Accounts(epsilon, delta)
        for entry in entries:
            if entry.kind == "allowance":
                accounts = accounts.allowing(entry.analyst, entry.allowance)
            else:
                opens: Literal["opens"] | None = "opens" if entry.kind == "gaussian" else None
                charge = Charge(entry.analyst, entry.epsilon, entry.delta, opens, is_past=True)
                accounts = accounts.after(charge)
        self._accounts.save(connection, dataset, accounts, {entry.analyst for entry in entries})
