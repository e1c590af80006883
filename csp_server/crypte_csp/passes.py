"""Passes, with which holders of the AS's tokens read public facts here.

The CSP sees each dataset from its creation on, so it is the one to tie a token's names to ids.
"""

from sqlalchemy import Connection, insert, select, update

from crypte_common.server.access import new_row
from crypte_common.server.database import Database
from crypte_common.wire.orders import Reader, Scope


class Passes:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._tokens, self._datasets = database.tables["tokens"], database.tables["datasets"]

    def admit(self, reader: Reader) -> Scope:
        """A pass can do nothing but read, and revoking it is final.

        It keeps the live datasets that it has, so that a message which comes late undoes nothing.
        """
        tokens, datasets = self._tokens, self._datasets.c
        with self._database.writing() as connection:
            own = select(tokens).filter_by(hash=reader.pass_hash).with_for_update()
            row = connection.execute(own).first()
            known = (row and row.dataset_ids) or {}
            names = list(dict.fromkeys([*(reader.datasets or ()), *known]))
            named = select(datasets.name, datasets.id).where(datasets.name.in_(names))
            current = {each.name: each.id for each in connection.execute(named)}
            bound = current | known | reader.dataset_ids | dict(known.items() & current.items())
            revoked = reader.revoked or bool(row and row.revoked)
            fields = {
                "analyst": reader.analyst,
                "datasets": None if reader.datasets is None else names,
                "dataset_ids": bound,
                "revoked": revoked,
            }
            if row is None:
                kind = {"origin": "analytics", "name": "reader", "role": "reader"}
                connection.execute(
                    insert(tokens).values(new_row(reader.pass_hash, **kind, **fields))
                )
            else:
                connection.execute(
                    update(tokens).filter_by(hash=row.hash, role="reader").values(fields)
                )
        return Scope(dataset_ids=bound, revoked=revoked)

    def bind(self, writing: Connection, name: str, dataset_id: str) -> None:
        """Give a new dataset to the passes that were issued ahead of it."""
        for row in writing.execute(select(self._tokens).filter_by(role="reader")).all():
            if name in (row.datasets or ()) and name not in row.dataset_ids:
                bound = row.dataset_ids | {name: dataset_id}
                writing.execute(
                    update(self._tokens).filter_by(hash=row.hash).values(dataset_ids=bound)
                )

    def can_spend(self, connection: Connection, analyst: str, dataset_id: str) -> bool:
        live = select(self._tokens).filter_by(analyst=analyst, revoked=False)
        return any(
            row.datasets is None or dataset_id in row.dataset_ids.values()
            for row in connection.execute(live)
        )
