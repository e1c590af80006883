"""Whether a ledger still has all that someone saw in it, even if a recovery has reordered it."""

from collections.abc import Iterable

from sqlalchemy import Connection, insert, select

from crypte_common.accounting.chain import Head
from crypte_common.server.chain_table import ChainTable
from crypte_common.server.database import Database


class Heads:
    def __init__(self, database: Database) -> None:
        self._chain, self._former = ChainTable(database), database.tables["former_heads"]

    def has_had(self, connection: Connection, dataset_id: str, head: Head) -> bool:
        former = select(self._former).filter_by(dataset_id=dataset_id, hash=head.hash)
        return self._chain.holds(connection, dataset_id, head) or bool(
            connection.execute(former).first()
        )

    def keep(self, writing: Connection, dataset_id: str, heads: Iterable[Head]) -> None:
        """Of chains whose events are all in the ledger."""
        for head in heads:
            if not self.has_had(writing, dataset_id, head):
                writing.execute(insert(self._former).values(dataset_id=dataset_id, hash=head.hash))
