"""The AS's side of the CSP's journal: what it has yet to report, and what it must take in.

Every change is stored here first and reported afterwards. So whatever the journal knows and this
store does not, a restore has taken away.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, false, func, insert, select, update

from crypte_analytics.store.dataset_rows import DatasetRows
from crypte_analytics.store.owner_tags import OwnerTags
from crypte_analytics.store.uploads import UploadStore
from crypte_common.server.database import Database
from crypte_common.server.row_store import RowStore
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.journal import FATES, PAGE_RECORDS, Fate, Record, Records

_FATE_OF: dict[str, Fate] = {
    "pending": "stored",
    "counted": "stored",
    "lost": "stored",
    "failed": "failed",
    "withdrawn": "withdrawn",
}


class JournalStore:
    def __init__(self, database: Database, rows: RowStore, uploads: UploadStore) -> None:
        self._rows = rows
        self._database, self._store, self._datasets = database, uploads, DatasetRows(database)
        self._uploads = database.tables["uploads"]
        self._tags, columns = OwnerTags(database), self._uploads.c
        self._facts = select(*columns["id", "state", "rows", "owner", "replaced_by", "period"])
        self._is_unreported = (columns.reported == false()) & (columns.state != "staging")

    def unreported(self, dataset_id: str) -> Records:
        found = self._facts.filter_by(dataset_id=dataset_id).where(self._is_unreported)
        with self._database.reading() as connection:
            rows = connection.execute(found.limit(PAGE_RECORDS)).all()
        return Records(records=tuple(self._record(dataset_id, row) for row in rows))

    def with_unreported(self) -> set[str]:
        found = select(self._uploads.c.dataset_id).where(self._is_unreported).distinct()
        with self._database.reading() as connection:
            return set(connection.scalars(found))

    def mark_reported(self, dataset_id: str, report: Records) -> None:
        """Except for those whose fate has moved on meanwhile."""
        uploads = self._uploads.c
        own = update(self._uploads).filter_by(dataset_id=dataset_id).values(reported=True)
        with self._database.writing() as connection:
            for fate in FATES:
                if ids := [record.id for record in report.records if record.fate == fate]:
                    states = [state for state, its in _FATE_OF.items() if its == fate]
                    connection.execute(own.where(uploads.id.in_(ids), uploads.state.in_(states)))

    def take_in(self, info: DatasetInfo, journal: Mapping[str, Record]) -> int:
        """Returns how many uploads it has withdrawn again."""
        own, erased = update(self._uploads).filter_by(dataset_id=info.id), 0
        with self._database.writing() as connection:
            found = connection.execute(self._facts.filter_by(dataset_id=info.id)).all()
            held = {row.id: row for row in found if row.state != "staging"}
            news = []
            for row in held.values():
                record = journal.get(row.id)
                if record is None or FATES.index(record.fate) < FATES.index(_FATE_OF[row.state]):
                    news.append(row.id)
                elif record.fate == "withdrawn" and row.state != "withdrawn":
                    self._store.erase(connection, info, row.id, record.replaced_by)
                    erased += 1
            for start in range(0, len(news), PAGE_RECORDS):
                some = self._uploads.c.id.in_(news[start : start + PAGE_RECORDS])
                connection.execute(own.where(some).values(reported=False))
            if missing := [r for r in journal.values() if r.id not in held and r.fate != "failed"]:
                self._datasets.locked(connection, info.id, info.name)
                self._datasets.start_generation(connection, info.id)
                for upload_id in {row.id for row in found} & {record.id for record in missing}:
                    staged = self._uploads.delete().filter_by(dataset_id=info.id, id=upload_id)
                    connection.execute(staged)
                self._add_missing(connection, info, missing)
        if erased:
            self._rows.erase_deleted()
        return erased

    def lost(self) -> dict[str, int]:
        """How many uploads, for each dataset's id."""
        dataset_id = self._uploads.c.dataset_id
        found = select(dataset_id, func.count()).filter_by(state="lost").group_by(dataset_id)
        with self._database.reading() as connection:
            return {row[0]: row[1] for row in connection.execute(found)}

    def _record(self, dataset_id: str, row: Row[Any]) -> Record:
        return Record(
            id=row.id,
            fate=_FATE_OF[row.state],
            rows=row.rows,
            owner_tag=self._tags.tag(dataset_id, row.id, row.owner),
            replaced_by=row.replaced_by,
            period=row.period,
        )

    def _add_missing(self, writing: Connection, info: DatasetInfo, missing: list[Record]) -> None:
        """A withdrawn one keeps its id from a late retry. Without a digest, it is not listed."""
        names, now, rows = self._tags.names(writing), datetime.now(UTC).isoformat(), []
        for record in missing:
            owner = self._tags.stand_in_of(info.id, record.id, record.owner_tag)
            is_lost = record.fate == "stored"
            rows.append(
                record.model_dump(include={"id", "rows", "replaced_by", "period"})
                | {
                    "owner": names.get(owner, owner),
                    "state": "lost" if is_lost else "withdrawn",
                    "digest": "" if is_lost else None,
                }
            )
        alike = {"dataset_id": info.id, "received": now, "size": 0, "reported": True}
        writing.execute(insert(self._uploads).values(alike), rows)
