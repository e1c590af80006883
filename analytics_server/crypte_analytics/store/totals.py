"""Each segment's running homomorphic totals, of the uploads that have passed their check."""

import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from gmpy2 import mpz
from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Update,
    delete,
    exists,
    func,
    insert,
    literal,
    select,
    update,
)

from crypte_analytics.restarts import Reason, Restart
from crypte_analytics.store.dataset_rows import DatasetRows
from crypte_analytics.store.links import LinkStore
from crypte_common.crypto.proofs import ProvenTotals
from crypte_common.crypto.provenance import Provenance
from crypte_common.model import digest
from crypte_common.server.database import Database
from crypte_common.wire.periods import Segment

# A withdrawal sends the rest of its batch back to be checked, so batches stay small.
_BATCH_UPLOADS, _BATCH_ROWS, _BATCH_BYTES = 256, 2**16, 2**26


def is_unchecked(database: Database) -> ColumnElement[bool]:
    """Of a segment: whether some acknowledged upload awaits its check."""
    segments, uploads = database.tables["segments"].c, database.tables["uploads"].c
    pending = exists().where(uploads.segment_id == segments.id, uploads.state == "pending")
    return pending | (segments.doubted > 0)


class TotalsStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._segments, self._uploads = database.tables["segments"], database.tables["uploads"]
        self._indexes, self._datasets = database.tables["indexes"], DatasetRows(database)
        self._links = LinkStore(database)

    def enter(self, writing: Connection, segment: Segment) -> None:
        """Give a segment its row, unless it has one."""
        if not writing.scalar(select(self._segments.c.id).filter_by(id=segment.id)):
            place = {"dataset_id": segment.dataset_id, **dict(segment.name)}
            nothing = {"rows": 0, "snapshot": digest(segment.id), "batches": 0, "doubted": 0}
            writing.execute(insert(self._segments).values(id=segment.id, **place, **nothing))

    def awaiting_checks(self, dataset_id: str) -> list[tuple[str, int, str]]:
        """The period, revision and id of each such segment."""
        segments = self._segments.c
        found = select(*segments["period", "revision", "id"]).filter_by(dataset_id=dataset_id)
        with self._database.reading() as connection:
            rows = connection.execute(found.where(is_unchecked(self._database)))
            return [(row.period, row.revision, row.id) for row in rows]

    def pending_batches(self, segment: Segment) -> list[list[str]]:
        uploads = self._uploads.c
        pending = select(uploads.id, uploads.rows, literal(1)).filter_by(
            segment_id=segment.id, state="pending"
        )
        return self._grouped(segment, pending.order_by(uploads.received))

    def claims(self, segment: Segment, ids: Sequence[str]) -> list[ProvenTotals]:
        """Of those that are still pending."""
        uploads = self._uploads.c
        return self._claims(segment, uploads.id.in_(ids), uploads.state == "pending")

    def has_doubts(self, segment: Segment) -> bool:
        with self._database.reading() as connection:
            return bool(
                connection.scalar(select(self._segments.c.doubted).filter_by(id=segment.id))
            )

    def doubted_batches(self, segment: Segment) -> list[list[int]]:
        """Those that passed only an earlier release's check, newest first, a few at a time."""
        uploads = self._uploads.c
        doubted = select(self._segments.c.doubted).filter_by(id=segment.id).scalar_subquery()
        sizes = select(uploads.batch, func.sum(uploads.rows), func.count()).where(
            uploads.segment_id == segment.id, uploads.state == "counted", uploads.batch < doubted
        )
        return self._grouped(segment, sizes.group_by(uploads.batch).order_by(uploads.batch.desc()))

    def claims_of_batches(self, segment: Segment, batches: Sequence[int]) -> list[ProvenTotals]:
        return self._claims(segment, self._uploads.c.batch.in_(batches))

    def trust_from(self, segment: Segment, batch: int) -> None:
        lowered = update(self._segments).where(self._segments.c.doubted > batch)
        with self._database.writing() as connection:
            connection.execute(lowered.filter_by(id=segment.id).values(doubted=batch))

    def send_back(self, segment: Segment, batch: int) -> None:
        with self._database.writing() as connection:
            self.take_out(connection, segment, batch)

    def admit(self, segment: Segment, claims: Sequence[ProvenTotals]) -> None:
        """All of a batch or none: its check says nothing about a part of it."""
        added = segment.paillier_key.add_each(claim.totals for claim in claims)
        with self._database.writing() as connection:
            counts = select(*self._segments.c["rows", "batches"]).filter_by(id=segment.id)
            if (own := connection.execute(counts).first()) is None:  # its period was dropped
                raise Restart(Reason.WITHDRAWAL)
            change = self._pending(segment, [claim.provenance.upload_id for claim in claims])
            change = change.values(state="counted", batch=own.batches)
            if len(rows := connection.scalars(change.returning(self._uploads.c.rows)).all()) < len(
                claims
            ):
                raise Restart(Reason.WITHDRAWAL)
            self._multiply(
                connection, segment, added, rows=own.rows + sum(rows), batches=own.batches + 1
            )

    def set_aside(self, segment: Segment, upload_id: str, fault: str) -> None:
        with self._database.writing() as connection:
            failed = {"state": "failed", "fault": fault, "reported": False}
            connection.execute(self._pending(segment, [upload_id]).values(failed))

    def take_out(self, connection: Connection, segment: Segment, batch: int) -> None:
        """Divide a whole batch out of the totals, and send it back to be checked.

        Two forgeries in one batch can cancel, and withdrawing one would let the other loose.
        """
        key, uploads = segment.paillier_key, self._uploads
        members = update(uploads).filter_by(segment_id=segment.id, state="counted", batch=batch)
        taken = connection.execute(
            members.values(state="pending", batch=None).returning(uploads.c.rows, uploads.c.totals)
        ).all()
        if not taken:  # another process came first
            return
        inverses = map(key.negate, key.add_each(upload.totals for upload in taken))
        rows = self._segments.c.rows - sum(upload.rows for upload in taken)
        self._multiply(connection, segment, inverses, rows=rows)
        self._datasets.start_generation(connection, segment.dataset_id)
        self._links.forget(connection, segment.dataset_id, [segment.period])
        # An index holds the first so many rows. It stays if those all come before the batch.
        earlier = select(func.coalesce(func.sum(uploads.c.rows), 0)).where(
            uploads.c.segment_id == segment.id,
            uploads.c.state == "counted",
            uploads.c.batch < batch,
        )
        holding = delete(self._indexes).where(self._indexes.c.rows > earlier.scalar_subquery())
        connection.execute(holding.filter_by(segment_id=segment.id))

    def take_all_out(self, writing: Connection, dataset_id: str, segment_id: str) -> None:
        """Send every batch back to be checked. Unlike `take_out`, that needs no key."""
        counted = update(self._uploads).filter_by(segment_id=segment_id, state="counted")
        writing.execute(counted.values(state="pending", batch=None))
        nothing = {"totals": None, "rows": 0, "doubted": 0, "snapshot": secrets.token_hex(32)}
        writing.execute(update(self._segments).filter_by(id=segment_id).values(nothing))
        writing.execute(delete(self._indexes).filter_by(segment_id=segment_id))
        self._datasets.start_generation(writing, dataset_id)
        period = select(self._segments.c.period).filter_by(id=segment_id)
        self._links.forget(writing, dataset_id, period)

    def _grouped[T](self, segment: Segment, found: Select[T, Any, Any]) -> list[list[T]]:
        """`found` gives keys, each with its rows and uploads. A group is checked at once."""
        upload_bytes = max(1, segment.layout.ciphertexts * segment.paillier_key.width)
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

    def _claims(self, segment: Segment, *which: ColumnElement[bool]) -> list[ProvenTotals]:
        uploads = self._uploads.c
        found = select(*uploads["id", "sender", "totals", "proof"]).where(*which)
        with self._database.reading() as connection:
            rows = connection.execute(found.filter_by(segment_id=segment.id)).all()
        return [
            ProvenTotals(Provenance(segment.id, r.id, r.sender), r.totals, r.proof) for r in rows
        ]

    def _pending(self, segment: Segment, ids: Sequence[str]) -> Update:
        own = update(self._uploads).filter_by(segment_id=segment.id, state="pending")
        return own.where(self._uploads.c.id.in_(ids))

    def _multiply(
        self, connection: Connection, segment: Segment, factors: Iterable[mpz], **changes: object
    ) -> None:
        key = segment.paillier_key
        totals = connection.execute(
            select(self._segments.c.totals).filter_by(id=segment.id)
        ).scalar_one()
        added = key.dump(list(factors))
        product = added if totals is None else key.dump(key.add_each([totals, added]))
        # The id is random: with its pads, the CSP could test guesses at rows against a digest.
        change = update(self._segments).values(
            totals=product, snapshot=secrets.token_hex(32), **changes
        )
        connection.execute(change.filter_by(id=segment.id))
