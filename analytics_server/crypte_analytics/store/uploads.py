"""Durable uploads. One goes from staging to pending, then to counted or failed, or withdrawn.

Its parts may be staged ahead of it. It is acknowledged in one transaction, and counts once it has
passed its check. One that a restore has taken away is lost, until it comes again or is withdrawn.
"""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, Select, delete, func, insert, select, true, update

from crypte_analytics.store.dataset_rows import DatasetRows
from crypte_analytics.store.intake import check_part, check_upload
from crypte_analytics.store.links import LinkStore
from crypte_analytics.store.owner_tags import UNKNOWN_OWNER, stand_in
from crypte_analytics.store.totals import TotalsStore
from crypte_common import limits
from crypte_common.crypto.provenance import sender_tag
from crypte_common.encoding.masked_rows import ID_BYTES, RowLayout, plane_bytes
from crypte_common.errors import Conflict, InvalidInput, LimitExceeded, NotFound
from crypte_common.model import digest
from crypte_common.server.access import Principal
from crypte_common.server.database import Database
from crypte_common.server.objects import BlockRef
from crypte_common.server.row_store import RowStore
from crypte_common.wire.datasets import (
    Contributor,
    Contributors,
    DatasetInfo,
    Part,
    StoredUpload,
    Upload,
)
from crypte_common.wire.periods import Segment, without_keys

_LISTED_OWNERS = 1000
_COUNTING = "pending", "counted"
_CHECKS = {"pending": "pending", "counted": "passed", "failed": "failed", "lost": "lost"}
_AWAITED = "staging", "lost"
_ERASED = {"totals": None, "proof": None, "size": 0, "reported": False}


class UploadStore:
    def __init__(self, database: Database, rows: RowStore, totals: TotalsStore) -> None:
        self._database, self._rows, self._totals = database, rows, totals
        tables = database.tables
        self._datasets, self._uploads = tables["datasets"], tables["uploads"]
        self._parts, self._queries = tables["parts"], tables["queries"]
        self._segments, self._dropped = tables["segments"], tables["dropped_periods"]
        self._dataset_rows, self._links = DatasetRows(database), LinkStore(database)

    def stage(
        self,
        info: DatasetInfo,
        segment: Segment,
        owner: Principal,
        upload_id: str,
        position: int,
        part: Part,
    ) -> None:
        check_part(segment, part)
        with self._putting(info, upload_id, part) as planes, self._database.writing() as connection:
            dataset = self._dataset_rows.locked(connection, info.id, info.name)
            if (row := self._claim(connection, info, owner, upload_id)).state not in _AWAITED:
                raise Conflict(f"The upload {upload_id!r} is complete, and takes no more parts.")
            _require_open(dataset, row)
            self._place(connection, info, segment, row)
            self._add_part(connection, info, upload_id, position, part, planes)
            self._change(connection, info, upload_id, received=datetime.now(UTC).isoformat())

    def commit(
        self, info: DatasetInfo, segment: Segment, owner: Principal, upload_id: str, upload: Upload
    ) -> StoredUpload:
        check_upload(segment, upload)
        self._database.require_room(len(upload.totals))
        content = digest(upload.canonical())
        with (
            self._putting(info, upload_id, upload.last_part) as planes,
            self._database.writing() as connection,
        ):
            dataset = self._dataset_rows.locked(connection, info.id, info.name)
            row = self._claim(connection, info, owner, upload_id)
            if row.state not in (*_AWAITED, "withdrawn") and row.digest == content:
                return _described(info, row)
            if row.state not in _AWAITED:
                cause = "since been withdrawn" if row.state == "withdrawn" else "other content"
                raise Conflict(f"The upload {upload_id!r} was stored before, and has {cause}.")
            _require_open(dataset, row)
            self._place(connection, info, segment, row)
            if row.state == "lost":
                if upload.rows != row.rows:
                    raise Conflict(
                        f"The lost upload {upload_id!r} had {row.rows:,} rows. To send others in "
                        "its place, replace it under a new id."
                    )
                self._dataset_rows.start_generation(connection, info.id)
            rows = select(func.sum(self._uploads.c.rows)).filter_by(
                dataset_id=info.id, state="pending"
            )
            counted = select(func.sum(self._segments.c.rows)).filter_by(dataset_id=info.id)
            if upload.rows + sum(connection.scalar(x) or 0 for x in (rows, counted)) > limits.ROWS:
                raise LimitExceeded(f"A dataset may hold at most {limits.ROWS:,} rows.")
            size = len(upload.totals) + len(upload.proof)
            size += self._settle_parts(connection, info, segment, upload_id, upload, planes)
            if upload.replaces is not None and (row.state, row.id) != ("lost", upload.replaces):
                replaced = self._own(connection, info, owner, upload.replaces)
                if replaced.state in ("staging", "withdrawn") and replaced.replaced_by != row.id:
                    raise Conflict(
                        f"The upload {replaced.id!r} no longer counts, so it cannot be replaced."
                    )
                _require_same_period(replaced, segment.period)
                self._erase(connection, info, replaced, replaced_by=upload_id)
            stored = self._change(
                connection,
                info,
                upload_id,
                state="pending",
                owner=owner.name,
                reported=False,
                received=datetime.now(UTC).isoformat(),
                rows=upload.rows,
                size=size,
                digest=content,
                totals=upload.totals,
                proof=upload.proof,
                sender=sender_tag(owner.name, upload.salt),
            )
        if upload.replaces is not None:
            self._rows.erase_deleted()
        return stored

    def abandon(self, info: DatasetInfo, owner: Principal, upload_id: str) -> None:
        """Drop the staged parts of an upload that will not be completed."""
        own = {"dataset_id": info.id, "id": upload_id, "owner": owner.name, "state": "staging"}
        with self._database.writing() as connection:
            dropped = connection.execute(delete(self._uploads).filter_by(**own)).rowcount
        if dropped:
            self._rows.erase_deleted()

    def withdraw(
        self, info: DatasetInfo, principal: Principal, upload_id: str, replaced_by: str | None
    ) -> StoredUpload:
        """`replaced_by` is a stored upload that takes its place. A repeat does no harm."""
        with self._database.writing() as connection:
            self._dataset_rows.locked(connection, info.id, info.name)
            row = self._own(connection, info, principal, upload_id)
            if replaced_by:
                successor = self._own(connection, info, principal, replaced_by)
                if successor.id == row.id or successor.state not in _COUNTING:
                    raise Conflict(f"The upload {replaced_by!r} cannot replace {upload_id!r}.")
                _require_same_period(row, successor.period)
            if row.state == "withdrawn":
                latest = self._counting_for(connection, info, row)
                if latest and latest.id != replaced_by:
                    raise _still_counts(row, latest, principal)
                withdrawn = _described(info, row)
            else:
                withdrawn = self._erase(connection, info, row, replaced_by)
        self._rows.erase_deleted()
        return withdrawn

    def erase(
        self, writing: Connection, info: DatasetInfo, upload_id: str, replaced_by: str | None
    ) -> None:
        """Repeat a withdrawal that a restore has undone."""
        self._erase(writing, info, self._own(writing, info, None, upload_id), replaced_by)

    def give_up_lost(self, info: DatasetInfo) -> list[StoredUpload]:
        """Those that a restore of either server has lost."""
        with self._database.writing() as connection:
            lost = connection.scalars(
                select(self._uploads.c.id).filter_by(dataset_id=info.id, state="lost")
            )
            return [
                self._erase(connection, info, self._own(connection, info, None, each), None)
                for each in lost.all()
            ]

    def drop_periods(self, info: DatasetInfo) -> bool:
        """Erase the rows of each period that the CSP has dropped. Returns whether any was new."""
        own, uploads = {"dataset_id": info.id}, self._uploads.c
        with self._database.writing() as connection:
            done = connection.scalars(select(self._dropped.c.period).filter_by(**own))
            if not (due := set(info.dropped_periods).difference(done)):
                return False
            self._dataset_rows.locked(connection, info.id, info.name)
            connection.execute(insert(self._dropped).values(own), [{"period": x} for x in due])
            segments = (
                delete(self._segments).filter_by(**own).where(self._segments.c.period.in_(due))
            )
            for segment_id in connection.scalars(segments.returning(self._segments.c.id)).all():
                self._totals.take_all_out(connection, info.id, segment_id)
            self._links.forget(connection, info.id, due)
            theirs = (uploads.dataset_id == info.id) & uploads.period.in_(due)
            parts = delete(self._parts).filter_by(**own)
            connection.execute(
                parts.where(self._parts.c.upload_id.in_(select(uploads.id).where(theirs)))
            )
            connection.execute(delete(self._uploads).where(theirs, uploads.state == "staging"))
            live = update(self._uploads).where(theirs, uploads.state != "withdrawn")
            connection.execute(live.values(state="withdrawn", **_ERASED))
        self._rows.erase_deleted()
        return True

    def find(self, info: DatasetInfo, principal: Principal, upload_id: str) -> StoredUpload:
        with self._database.reading() as connection:
            row = self._own(connection, info, principal, upload_id)
        if row.state == "staging":
            raise _unknown(upload_id)
        return _described(info, row)

    def all(self, info: DatasetInfo, principal: Principal) -> list[StoredUpload]:
        complete = self._visible(info, principal).where(self._uploads.c.digest.is_not(None))
        with self._database.reading() as connection:
            return [_described(info, r) for r in connection.execute(complete.order_by("received"))]

    def contributors(self, info: DatasetInfo, principal: Principal) -> Contributors:
        uploads = self._uploads.c
        counted = (
            select(func.sum(uploads.rows).label("rows"))
            .where(uploads.dataset_id == info.id, uploads.state.in_(_COUNTING))
            .where(uploads.owner == principal.name if principal.role == "owner" else true())
        )
        each = counted.add_columns(uploads.owner).group_by(uploads.owner).subquery()
        by_period = counted.add_columns(uploads.period).group_by(uploads.period)
        in_all = func.count().over(), func.sum(each.c.rows).over()
        ranked = select(each, *in_all).order_by(each.c.rows.desc(), each.c.owner)
        with self._database.reading() as connection:
            found = connection.execute(ranked.limit(_LISTED_OWNERS)).all()
            periods = {x.period: int(x.rows) for x in connection.execute(by_period) if x.period}
        owners, rows = found[0][2:] if found else (0, 0)
        named = () if principal.role == "analyst" else found  # an owner may be one person
        largest = tuple(Contributor(owner=row.owner, rows=int(row.rows)) for row in named)
        return Contributors(owners=owners, rows=int(rows), largest=largest, period_rows=periods)

    def set_open(self, info: DatasetInfo, is_open: bool) -> None:
        with self._database.writing() as connection:
            self._dataset_rows.locked(connection, info.id, info.name)
            connection.execute(update(self._datasets).filter_by(id=info.id).values(open=is_open))

    def ids_under(self, name: str) -> set[str]:
        """Of the datasets that have had the name, and left uploads or answers here."""
        filled = select(self._datasets.c.id).filter_by(name=name)
        asked = select(self._queries.c.dataset_id).filter_by(dataset=name)
        with self._database.reading() as connection:
            return set(connection.scalars(filled.union(asked)))

    def delete_datasets(self, ids: Collection[str]) -> None:
        with self._database.writing() as connection:
            for dataset_id in ids:
                self._links.forget(connection, dataset_id)
            connection.execute(delete(self._datasets).where(self._datasets.c.id.in_(ids)))
            connection.execute(delete(self._queries).where(self._queries.c.dataset_id.in_(ids)))
        self._rows.erase_deleted()

    def _visible(self, info: DatasetInfo, principal: Principal | None) -> Select[Any]:
        """An owner sees its own uploads, and an operator everyone's."""
        light = (column for column in self._uploads.c if column.name not in ("totals", "proof"))
        rows = select(*light).filter_by(dataset_id=info.id)
        if principal is None or principal.role == "operator":
            return rows
        return rows.where(self._uploads.c.owner.in_((principal.name, stand_in(principal.name))))

    def _own(
        self, connection: Connection, info: DatasetInfo, principal: Principal | None, upload_id: str
    ) -> Row[Any]:
        row = connection.execute(self._visible(info, None).filter_by(id=upload_id)).first()
        if row is None or (
            principal and principal.role != "operator" and not _is_of(row, principal)
        ):
            raise _unknown(upload_id)
        return row

    def _claim(
        self, connection: Connection, info: DatasetInfo, owner: Principal, upload_id: str
    ) -> Row[Any]:
        """The upload's row, which starts out as staging and belongs to its first sender."""
        found = self._visible(info, None).filter_by(id=upload_id)
        if (row := connection.execute(found).first()) is None:
            now = datetime.now(UTC).isoformat()
            values = {
                "owner": owner.name,
                "state": "staging",
                "received": now,
                "rows": 0,
                "size": 0,
            }
            connection.execute(
                insert(self._uploads).values(dataset_id=info.id, id=upload_id, **values)
            )
            row = connection.execute(found).one()
        if not _is_of(row, owner):
            raise Conflict(f"The upload id {upload_id!r} belongs to another owner.")
        return row

    def _place(
        self, writing: Connection, info: DatasetInfo, segment: Segment, row: Row[Any]
    ) -> None:
        """Tie an upload that is still awaited to its segment."""
        own = {"dataset_id": info.id, "period": segment.period}
        if writing.execute(select(self._dropped).filter_by(**own)).first():
            raise without_keys(info.name, segment.period, "dropped")
        if row.state == "lost":
            _require_same_period(row, segment.period)
            self._change(writing, info, row.id, totals=None, proof=None)  # new parts follow
        if row.segment_id != segment.id:
            # Parts that were staged for another segment have its keys and its planes.
            writing.execute(delete(self._parts).filter_by(dataset_id=info.id, upload_id=row.id))
            self._totals.enter(writing, segment)
            self._change(writing, info, row.id, segment_id=segment.id, period=segment.period)

    def _putting(
        self, info: DatasetInfo, upload_id: str, part: Part | None
    ) -> AbstractContextManager[BlockRef]:
        if part is None:
            return nullcontext(BlockRef(b""))
        return self._rows.putting(part.planes, f"the upload {upload_id!r} to {info.name!r}")

    def _add_part(
        self,
        connection: Connection,
        info: DatasetInfo,
        upload_id: str,
        position: int,
        part: Part,
        planes: BlockRef,
    ) -> None:
        place = {"dataset_id": info.id, "upload_id": upload_id, "position": position}
        fields = dict(part) | {"planes": planes.value, "object": planes.name}
        self._rows.attach(connection, planes)
        connection.execute(delete(self._parts).filter_by(**place))
        connection.execute(insert(self._parts).values(**place, **fields))

    def _settle_parts(
        self,
        connection: Connection,
        info: DatasetInfo,
        segment: Segment,
        upload_id: str,
        upload: Upload,
        last: BlockRef,
    ) -> int:
        """Keep exactly the parts that the upload names, and return their size."""
        parts, seeds = self._parts, list(upload.staged_seeds)
        own = (parts.c.dataset_id == info.id) & (parts.c.upload_id == upload_id)
        connection.execute(delete(parts).where(own, parts.c.position >= len(seeds)))
        if upload.last_part:
            self._add_part(connection, info, upload_id, len(seeds), upload.last_part, last)
            seeds.append(upload.last_part.sealed_seed)
        sizes = select(parts.c.sealed_seed, parts.c.rows, func.length(parts.c.ids).label("ids"))
        stored = connection.execute(sizes.where(own).order_by(parts.c.position)).all()
        if [part.sealed_seed for part in stored] != seeds:
            raise Conflict("The parts that were staged are not the ones that the upload names.")
        if segment.definition.rows and (rows := sum(part.rows for part in stored)) != upload.rows:
            raise InvalidInput(f"The upload claims {upload.rows:,} rows; its parts hold {rows:,}.")
        ids, schema = sum(part.ids or 0 for part in stored), segment.definition
        if schema.has_ids and ids != ID_BYTES * upload.rows // schema.rows_per_person:
            raise InvalidInput(
                "The upload must bring one masked id for each person. A client before release "
                "0.5.0 sends none, so upgrade it."
            )
        planes = RowLayout(schema).planes
        return ids + sum(len(part.sealed_seed) + planes * plane_bytes(part.rows) for part in stored)

    def _counting_for(
        self, connection: Connection, info: DatasetInfo, row: Row[Any]
    ) -> Row[Any] | None:
        """The last of its replacements, unless that is withdrawn or set aside too."""
        passed = set()  # restores can join two histories into a circle, or cut one short
        while row.replaced_by and row.id not in passed:
            passed.add(row.id)
            found = self._visible(info, None).filter_by(id=row.replaced_by)
            row = connection.execute(found).first() or row
        return row if row.state in (*_COUNTING, "lost") else None

    def _erase(
        self, connection: Connection, info: DatasetInfo, row: Row[Any], replaced_by: str | None
    ) -> StoredUpload:
        """Its id stays, so that a late retry cannot bring it back."""
        if row.state == "counted":
            names = select(*self._segments.c["period", "revision", "id"]).filter_by(
                id=row.segment_id
            )
            if segment := info.find_segment(*connection.execute(names).one()):
                self._totals.take_out(connection, segment, row.batch)
            else:
                self._totals.take_all_out(connection, info.id, row.segment_id)
        elif row.state in ("pending", "lost"):  # a query that awaited it must await its successor
            self._dataset_rows.start_generation(connection, info.id)
        connection.execute(delete(self._parts).filter_by(dataset_id=info.id, upload_id=row.id))
        return self._change(
            connection, info, row.id, state="withdrawn", replaced_by=replaced_by, **_ERASED
        )

    def _change(
        self, connection: Connection, info: DatasetInfo, upload_id: str, **values: object
    ) -> StoredUpload:
        change = update(self._uploads).filter_by(dataset_id=info.id, id=upload_id).values(values)
        return _described(info, connection.execute(change.returning(self._uploads)).one())


def _is_of(row: Row[Any], caller: Principal) -> bool:
    """If a restore has lost the owner too, knowing the upload's id must do."""
    return row.owner in (caller.name, stand_in(caller.name), UNKNOWN_OWNER)


def _require_open(dataset: Row[Any], upload: Row[Any]) -> None:
    if not dataset.open and upload.state != "lost":
        raise Conflict(f"The operator has closed the collection of {dataset.name!r}.")


def _require_same_period(earlier: Row[Any], period: str) -> None:
    """In another period, the same rows would get a second budget."""
    if earlier.period != period:
        raise Conflict(
            f"The upload {earlier.id!r} is of the period {earlier.period!r}, so what takes its "
            f"place must be too, and not of {period!r}."
        )


def _unknown(upload_id: str) -> NotFound:
    return NotFound(f"You have no upload {upload_id!r} in this dataset.")


def _still_counts(row: Row[Any], latest: Row[Any], caller: Principal) -> Conflict:
    if caller.role != "operator" and not _is_of(latest, caller):
        return Conflict(
            f"The operator has replaced the upload {row.id!r}, and alone can withdraw what counts "
            "in its place."
        )
    return Conflict(
        f"The upload {row.id!r} was already replaced by {latest.id!r}, which counts in its place. "
        "Withdraw that one only if neither should count."
    )


def _described(info: DatasetInfo, row: Row[Any]) -> StoredUpload:
    return StoredUpload(
        id=row.id,
        dataset=info.name,
        owner=row.owner,
        rows=row.rows,
        size=row.size,
        received=row.received,
        withdrawn=row.state == "withdrawn",
        check=_CHECKS.get(row.state),
        fault=row.fault,
        period=row.period or None,
    )
