"""A dataset's running homomorphic totals, which hold the uploads that have passed their check."""

import secrets
import time
from collections.abc import Iterable, Sequence
from typing import Any

from gmpy2 import mpz
from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    Update,
    delete,
    func,
    insert,
    literal,
    select,
    update,
)

from crypte_analytics.restarts import Reason, Restart
from crypte_common.crypto.proofs import ProvenTotals
from crypte_common.crypto.provenance import Provenance
from crypte_common.model import digest
from crypte_common.server.database import Database
from crypte_common.wire.datasets import DatasetInfo

# A withdrawal sends the rest of its batch back to be checked, so batches stay small.
_BATCH_UPLOADS, _BATCH_ROWS, _BATCH_BYTES = 256, 2**16, 2**26


class TotalsStore:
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
        pending = select(uploads.id, uploads.rows, literal(1)).filter_by(
            dataset_id=info.id, state="pending"
        )
        return self._grouped(info, pending.order_by(uploads.received))

    def claims(self, info: DatasetInfo, ids: Sequence[str]) -> list[ProvenTotals]:
        """Of those that are still pending."""
        uploads = self._uploads.c
        return self._claims(info, uploads.id.in_(ids), uploads.state == "pending")

    def has_doubts(self, info: DatasetInfo) -> bool:
        with self._database.reading() as connection:
            return bool(connection.scalar(select(self._datasets.c.doubted).filter_by(id=info.id)))

    def doubted_batches(self, info: DatasetInfo) -> list[list[int]]:
        """Those that passed only an earlier release's check, newest first, a few at a time."""
        uploads = self._uploads.c
        doubted = select(self._datasets.c.doubted).filter_by(id=info.id).scalar_subquery()
        sizes = select(uploads.batch, func.sum(uploads.rows), func.count()).where(
            uploads.dataset_id == info.id, uploads.state == "counted", uploads.batch < doubted
        )
        return self._grouped(info, sizes.group_by(uploads.batch).order_by(uploads.batch.desc()))

    def claims_of_batches(self, info: DatasetInfo, batches: Sequence[int]) -> list[ProvenTotals]:
        return self._claims(info, self._uploads.c.batch.in_(batches))

    def trust_from(self, info: DatasetInfo, batch: int) -> None:
        lowered = update(self._datasets).where(self._datasets.c.doubted > batch)
        with self._database.writing() as connection:
            connection.execute(lowered.filter_by(id=info.id).values(doubted=batch))

    def send_back(self, info: DatasetInfo, batch: int) -> None:
        with self._database.writing() as connection:
            self.take_out(connection, info, batch)

    def admit(self, info: DatasetInfo, claims: Sequence[ProvenTotals]) -> None:
        """All of a batch or none: its check says nothing about a part of it."""
        added = info.paillier_key.add_each(claim.totals for claim in claims)
        with self._database.writing() as connection:
            dataset = self.locked(connection, info)
            change = self._pending(info, [claim.provenance.upload_id for claim in claims])
            change = change.values(state="counted", batch=dataset.batches)
            if len(rows := connection.scalars(change.returning(self._uploads.c.rows)).all()) < len(
                claims
            ):
                raise Restart(Reason.WITHDRAWAL)
            self._multiply(
                connection, info, added, rows=dataset.rows + sum(rows), batches=dataset.batches + 1
            )

    def set_aside(self, info: DatasetInfo, upload_id: str, fault: str) -> None:
        with self._database.writing() as connection:
            self.locked(connection, info)
            failed = {"state": "failed", "fault": fault, "reported": False}
            connection.execute(self._pending(info, [upload_id]).values(failed))

    def start_generation(self, writing: Connection, info: DatasetInfo) -> None:
        """Tells later snapshots from those that lack an upload which a restore has lost."""
        later = self.locked(writing, info).generation + 1
        writing.execute(update(self._datasets).filter_by(id=info.id).values(generation=later))

    def take_out(self, connection: Connection, info: DatasetInfo, batch: int) -> None:
        """Divide a whole batch out of the totals, and send it back to be checked.

        Two forgeries in one batch can cancel, and withdrawing one would let the other loose.
        """
        key, dataset, uploads = info.paillier_key, self.locked(connection, info), self._uploads
        members = update(uploads).filter_by(dataset_id=info.id, state="counted", batch=batch)
        taken = connection.execute(
            members.values(state="pending", batch=None).returning(uploads.c.rows, uploads.c.totals)
        ).all()
        if not taken:  # another process came first
            return
        inverses = map(key.negate, key.add_each(upload.totals for upload in taken))
        rows = dataset.rows - sum(upload.rows for upload in taken)
        self._multiply(connection, info, inverses, rows=rows, generation=dataset.generation + 1)
        # An index holds the first so many rows. It stays if those all come before the batch.
        earlier = select(func.coalesce(func.sum(uploads.c.rows), 0)).where(
            uploads.c.dataset_id == info.id, uploads.c.state == "counted", uploads.c.batch < batch
        )
        indexes = self._database.tables["indexes"]
        holding = delete(indexes).where(indexes.c.rows > earlier.scalar_subquery())
        connection.execute(holding.filter_by(dataset_id=info.id))

    def _grouped[T](self, info: DatasetInfo, found: Select[T, Any, Any]) -> list[list[T]]:
        """`found` gives keys, each with its rows and uploads. A group is checked at once."""
        upload_bytes = max(1, info.layout.ciphertexts * info.paillier_key.width)
        most = min(_BATCH_UPLOADS, _BATCH_BYTES // upload_bytes)
        groups: list[list[T]] = []
        free_rows = free_uploads = 0
        with self._database.reading() as connection:
            for key, rows, uploads in connection.execute(found):
                if rows > free_rows or uploads > free_uploads:
                    groups.append([])
                    free_rows, free_uploads = _BATCH_ROWS, most
                groups[-1].append(key)
                free_rows, free_uploads = free_rows - rows, free_uploads - uploads
        return groups

    def _claims(self, info: DatasetInfo, *which: ColumnElement[bool]) -> list[ProvenTotals]:
        uploads = self._uploads.c
        found = select(*uploads["id", "sender", "totals", "proof"]).where(*which)
        with self._database.reading() as connection:
            rows = connection.execute(found.filter_by(dataset_id=info.id)).all()
        return [ProvenTotals(Provenance(info.id, r.id, r.sender), r.totals, r.proof) for r in rows]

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
