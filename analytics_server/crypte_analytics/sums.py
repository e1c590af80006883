"""A dataset's running homomorphic sums, which hold the uploads that have passed their check."""

import secrets
import time
from collections.abc import Iterable, Sequence
from typing import Any

from gmpy2 import mpz
from sqlalchemy import Connection, Row, Update, delete, insert, select, update

from crypte_analytics.stored_blocks import SnapshotGone
from crypte_common.messages import DatasetInfo
from crypte_common.model import digest
from crypte_common.proofs import Claimed
from crypte_common.server.database import Database

# A withdrawal sends the rest of its batch back to be checked, so batches stay small.
_BATCH_UPLOADS, _BATCH_ROWS, _BATCH_BYTES = 256, 2**16, 2**26


class Sums:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._datasets, self._uploads = database.tables["datasets"], database.tables["uploads"]

    def locked(self, connection: Connection, info: DatasetInfo) -> Row[Any]:
        """The dataset's row, made if need be. Every change to its uploads starts here."""
        light = (column for column in self._datasets.c if column.name != "totals")
        found = select(*light).filter_by(id=info.id).with_for_update()
        if (row := connection.execute(found).first()) is None:
            new = insert(self._datasets).values(
                id=info.id,
                name=info.name,
                open=True,
                rows=0,
                snapshot=digest(info.id),
                # From the clock, so that a dataset that is erased and filled again gets a new one.
                generation=time.time_ns() // 1000,
                batches=0,
                secret=secrets.token_bytes(32),
                totals=info.paillier_key.dump([mpz(1)] * info.layout.ciphertexts),
            )
            connection.execute(new)
        return row or connection.execute(found).one()

    def pending_batches(self, info: DatasetInfo) -> list[list[str]]:
        uploads = self._uploads.c
        pending = select(uploads.id, uploads.rows).filter_by(dataset_id=info.id, state="pending")
        most = min(
            _BATCH_UPLOADS,
            _BATCH_BYTES // max(1, info.layout.ciphertexts * info.paillier_key.width),
        )
        batches: list[list[str]] = []
        room = 0
        with self._database.reading() as connection:
            for upload_id, rows in connection.execute(pending.order_by(uploads.received)):
                if rows > room or len(batches[-1]) >= most:
                    batches.append([])
                    room = _BATCH_ROWS
                batches[-1].append(upload_id)
                room -= rows
        return batches

    def claims(self, info: DatasetInfo, ids: Sequence[str]) -> list[Claimed]:
        """Of those that are still pending."""
        uploads = self._uploads.c
        found = select(uploads.id, uploads.totals, uploads.proof).where(uploads.id.in_(ids))
        with self._database.reading() as connection:
            rows = connection.execute(found.filter_by(dataset_id=info.id, state="pending")).all()
        return [Claimed(*row) for row in rows]

    def admit(self, info: DatasetInfo, claims: Sequence[Claimed]) -> None:
        """All of a batch or none: its check says nothing about a part of it."""
        added = info.paillier_key.add_each(claim.totals for claim in claims)
        with self._database.writing() as connection:
            dataset = self.locked(connection, info)
            change = self._pending(info, [claim.upload_id for claim in claims])
            change = change.values(state="counted", batch=dataset.batches)
            if len(rows := connection.scalars(change.returning(self._uploads.c.rows)).all()) < len(
                claims
            ):
                raise SnapshotGone
            self._multiply(
                connection, info, added, rows=dataset.rows + sum(rows), batches=dataset.batches + 1
            )

    def set_aside(self, info: DatasetInfo, upload_id: str, fault: str) -> None:
        with self._database.writing() as connection:
            self.locked(connection, info)
            connection.execute(self._pending(info, [upload_id]).values(state="failed", fault=fault))

    def take_out(self, connection: Connection, info: DatasetInfo, batch: int) -> None:
        """Divide a whole batch out of the sums, and send it back to be checked.

        Two forgeries in one batch can cancel, and withdrawing one would let the other loose.
        """
        key, dataset, uploads = info.paillier_key, self.locked(connection, info), self._uploads
        members = update(uploads).filter_by(dataset_id=info.id, state="counted", batch=batch)
        taken = connection.execute(
            members.values(state="pending", batch=None).returning(uploads.c.rows, uploads.c.totals)
        ).all()
        inverses = map(key.negate, key.add_each(upload.totals for upload in taken))
        rows = dataset.rows - sum(upload.rows for upload in taken)
        self._multiply(connection, info, inverses, rows=rows, generation=dataset.generation + 1)
        connection.execute(delete(self._database.tables["indexes"]).filter_by(dataset_id=info.id))

    def _pending(self, info: DatasetInfo, ids: Sequence[str]) -> Update:
        own = update(self._uploads).filter_by(dataset_id=info.id, state="pending")
        return own.where(self._uploads.c.id.in_(ids))

    def _multiply(
        self, connection: Connection, info: DatasetInfo, factors: Iterable[mpz], **changes: int
    ) -> None:
        key = info.paillier_key
        totals = connection.execute(
            select(self._datasets.c.totals).filter_by(id=info.id)
        ).scalar_one()
        product = key.dump(key.add_each([totals, key.dump(list(factors))]))
        # The id is random: with its pads, the CSP could test guesses at rows against a digest.
        change = update(self._datasets).values(
            totals=product, snapshot=secrets.token_hex(32), **changes
        )
        connection.execute(change.filter_by(id=info.id))
