"""Taking back, from the AS's mirror, the ledger entries that a restored CSP has lost."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, delete, insert, select, update

from crypte_common.budget import plain
from crypte_common.ledger import Chain, Entry, Head, follow, spent_by
from crypte_common.server.chain_table import ChainTable
from crypte_common.server.database import Database


class Recovery:
    """It drops no entry of the CSP's own, so no mirror can lower what is spent."""

    def __init__(self, database: Database) -> None:
        self._database, self._chain = database, ChainTable(database)
        self._datasets, self._accounts = database.tables["datasets"], database.tables["accounts"]

    def take(self, mirror: Chain) -> str:
        """Returns a line for the operator."""
        dataset_id = mirror.dataset_id
        follow(Head.start(dataset_id), mirror.entries)
        with self._database.writing() as connection:
            row = connection.execute(select(self._datasets).filter_by(id=dataset_id)).first()
            if row is None:
                epsilon, delta = map(plain, spent_by(mirror.entries))
                return (
                    f"{dataset_id}: not in this store. Its keys are newer than the backup. It has "
                    f"spent epsilon {epsilon} and delta {delta}: take that off a new one's budget."
                )
            own = self._chain.after(connection, dataset_id, 0)
            agreed = sum(a == b for a, b in zip(own, mirror.entries, strict=False))
            if missing := mirror.entries[agreed:]:
                self._splice(connection, dataset_id, own[:agreed], missing)
                self._recount(connection, dataset_id)
        return f"{row.name or dataset_id}: {len(missing):,} entries taken from the mirror."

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
        used = {entry.query_id for entry in agreed}

        def add(entry: Entry, **private: object) -> None:
            # An id stays with its first charge, so that it never gets a second share.
            answerable = {} if entry.query_id in used else {"query_id": entry.query_id, **private}
            self._chain.add(connection, dataset_id, entry, **answerable)
            used.add(entry.query_id)

        for entry in missing:
            add(entry)
        for row in moved:
            head = self._chain.head(connection, dataset_id)
            entry = Entry.model_validate_json(row.entry).chained_to(head)
            add(entry, order=row.order, share=row.share)

    def _recount(self, connection: Connection, dataset_id: str) -> None:
        entries = self._chain.after(connection, dataset_id, 0)
        epsilon, delta = map(plain, spent_by(entries))
        dataset = update(self._datasets).filter_by(id=dataset_id)
        connection.execute(dataset.values(spent=epsilon, delta_spent=delta))
        by_analyst = defaultdict[str, list[Entry]](list)
        for entry in entries:
            by_analyst[entry.analyst].append(entry)
        connection.execute(delete(self._accounts).filter_by(dataset_id=dataset_id))
        for analyst, own in by_analyst.items():
            cap = next((e.allowance for e in reversed(own) if e.kind == "allowance"), None)
            account = insert(self._accounts).values(
                dataset_id=dataset_id,
                analyst=analyst,
                spent=plain(spent_by(own)[0]),
                allowance=None if cap is None else plain(cap),
            )
            connection.execute(account)
