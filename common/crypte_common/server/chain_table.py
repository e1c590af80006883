"""The table of ledger entries, which is the CSP's ledger and the AS's mirror of it."""

from sqlalchemy import Connection, bindparam, insert, select

from crypte_common.accounting.chain import Entry, Head
from crypte_common.server.database import Database


class ChainTable:
    def __init__(self, database: Database) -> None:
        self.table = table = database.tables["ledger"]
        # Every query runs these, so they are built once.
        own, number = table.c.dataset_id == bindparam("dataset_id"), table.c.number
        self._last = select(number, table.c.hash).where(own).order_by(number.desc()).limit(1)
        self._hash = select(table.c.hash).where(own, number == bindparam("number"))
        self._after = (
            select(table.c.entry).where(own, number > bindparam("number")).order_by(number)
        )
        self._insert = insert(table)

    def head(self, connection: Connection, dataset_id: str) -> Head:
        row = connection.execute(self._last, {"dataset_id": dataset_id}).first()
        return Head(number=row.number, hash=row.hash) if row else Head.start(dataset_id)

    def holds(self, connection: Connection, dataset_id: str, head: Head) -> bool:
        if head.number == 0:
            return True
        place = {"dataset_id": dataset_id, "number": head.number}
        return bool(connection.scalar(self._hash, place) == head.hash)

    def after(
        self, connection: Connection, dataset_id: str, number: int, limit: int | None = None
    ) -> tuple[Entry, ...]:
        place = {"dataset_id": dataset_id, "number": number}
        texts = connection.scalars(self._after.limit(limit), place)
        return tuple(map(Entry.model_validate_json, texts))

    def add(self, connection: Connection, dataset_id: str, entry: Entry, **more: object) -> None:
        fields = {"number": entry.number, "hash": entry.hash, "entry": entry.model_dump_json()}
        connection.execute(self._insert, {"dataset_id": dataset_id, **fields, **more})
