"""The AS's copy of each ledger. No answer leaves the AS before its entry is stored here.

It has no gaps, since a release brings every entry after the head that its order named. It outlives
a dataset's uploads, as the budget does.
"""

from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, delete, select

from crypte_common.accounting.chain import Chain, Entry, Head, follow, rolled_back
from crypte_common.errors import Conflict
from crypte_common.server.chain_table import ChainTable
from crypte_common.server.database import Database


class Mirror:
    def __init__(self, database: Database) -> None:
        self._database, self._chain = database, ChainTable(database)

    def head(self, dataset_id: str) -> Head:
        with self._database.reading() as connection:
            return self._chain.head(connection, dataset_id)

    def holds(self, dataset_id: str, head: Head) -> bool:
        with self._database.reading() as connection:
            return self._chain.holds(connection, dataset_id, head)

    def extend(self, writing: Connection, dataset_id: str, entries: Sequence[Entry]) -> None:
        """Concurrent releases overlap, and must agree where they do."""
        head = self._chain.head(writing, dataset_id)
        known = [entry for entry in entries if entry.number <= head.number]
        if known and not self._chain.holds(writing, dataset_id, known[-1].head):
            raise rolled_back(known[-1].head)
        try:
            follow(head, entries[len(known) :])
        except Conflict:
            raise rolled_back(head) from None
        for entry in entries[len(known) :]:
            self._chain.add(writing, dataset_id, entry)

    def keep(self, dataset_id: str, entries: Sequence[Entry]) -> None:
        with self._database.writing() as connection:
            self.extend(connection, dataset_id, entries)

    def replace(self, dataset_id: str, entries: Sequence[Entry]) -> None:
        """After a recovery has put the events in another order. None may be dropped."""
        with self._database.writing() as connection:
            own = self._chain.after(connection, dataset_id, 0)
            if {entry.event for entry in own} - {entry.event for entry in entries}:
                raise rolled_back(own[-1].head)
            connection.execute(delete(self._chain.table).filter_by(dataset_id=dataset_id))
            self.extend(connection, dataset_id, entries)

    def chains(self) -> Iterator[Chain]:
        with self._database.reading() as connection:
            ids = connection.scalars(select(self._chain.table.c.dataset_id).distinct()).all()
        for dataset_id in ids:
            with self._database.reading() as connection:
                entries = self._chain.after(connection, dataset_id, 0)
            yield Chain(dataset_id=dataset_id, entries=entries)
