"""The CSP's memory of each dataset's uploads, against which a restored AS is repaired."""

import asyncio
import logging

from sqlalchemy import delete, insert, select, update

from crypte_common.accounting.chain import Head
from crypte_common.errors import NotFound, Unavailable
from crypte_common.server.database import Database
from crypte_common.wire.journal import (
    AWAITS_RECOVERY,
    PAGE_RECORDS,
    Comparison,
    Record,
    Records,
    Standing,
)
from crypte_csp.heads import Heads

_log = logging.getLogger("crypte.restores")


class Journal:
    def __init__(self, database: Database) -> None:
        self._database, self._heads = database, Heads(database)
        self._datasets, self._journal = database.tables["datasets"], database.tables["journal"]
        self._periods = database.tables["periods"]
        self._live = select(
            *self._datasets.c["name", "id", "edition", "agreement", "awaited"]
        ).where(self._datasets.c.name.is_not(None))

    def page(self, dataset_id: str, after: str) -> Records:
        journal = self._journal.c
        found = select(*journal[tuple(Record.model_fields)]).where(
            journal.dataset_id == dataset_id, journal.id > after
        )
        with self._database.reading() as connection:
            rows = connection.execute(found.order_by(journal.id).limit(PAGE_RECORDS)).mappings()
            return Records(records=tuple(Record(**row) for row in rows))

    def note(self, dataset_id: str, report: Records) -> None:
        """A report may come twice or late: no upload's fate moves back."""
        journal, news = self._journal, {record.id: record for record in report.records}
        own = journal.c.dataset_id == dataset_id
        with self._database.writing() as connection:
            if not connection.execute(self._live.filter_by(id=dataset_id)).first():
                raise NotFound("The dataset has been deleted.")
            late = self._periods.c.name.in_({record.period for record in news.values()})
            dropped = select(self._periods.c.name).filter_by(dataset_id=dataset_id, state="dropped")
            gone = set(connection.scalars(dropped.where(late)))
            for record in report.records:
                if record.period in gone:
                    news[record.id] = record.model_copy(update={"fate": "withdrawn"})
            for row in connection.execute(select(journal).where(own, journal.c.id.in_(news))).all():
                if not news[row.id].is_past(row.fate):
                    del news[row.id]
            if news:
                connection.execute(delete(journal).where(own, journal.c.id.in_(news)))
                rows = [dict(record, dataset_id=dataset_id) for record in news.values()]
                connection.execute(insert(journal), rows)

    def withdraw_all(self, dataset_id: str) -> None:
        with self._database.writing() as connection:
            own = update(self._journal).filter_by(dataset_id=dataset_id)
            connection.execute(own.values(fate="withdrawn"))

    def conclude(self, dataset_id: str, comparison: Comparison) -> None:
        with self._database.writing() as connection:
            is_held = self._heads.has_had(connection, dataset_id, comparison.head)
            connection.execute(
                update(self._datasets)
                .filter_by(id=dataset_id)
                .values(
                    agreement="incomplete" if comparison.lacks_uploads else "agreed",
                    awaited=None if is_held else comparison.head.model_dump_json(),
                )
            )
        if not is_held:
            _log.error("The dataset with the id %s is stopped. %s", dataset_id, AWAITS_RECOVERY)

    def doubt_all(self) -> None:
        """At a start: the store may be another than the one that the AS last compared."""
        with self._database.writing() as connection:
            connection.execute(update(self._datasets).values(agreement="unknown"))

    def standings(self) -> list[Standing]:
        with self._database.reading() as connection:
            return [
                Standing(
                    name=name,
                    id=dataset_id,
                    edition=edition,
                    agreement=agreement,
                    awaits_recovery=bool(awaited)
                    and not self._heads.has_had(
                        connection, dataset_id, Head.model_validate_json(awaited)
                    ),
                )
                for name, dataset_id, edition, agreement, awaited in connection.execute(
                    self._live
                ).all()
            ]

    async def require_none_stopped(self) -> None:
        if any(each.awaits_recovery for each in await asyncio.to_thread(self.standings)):
            raise Unavailable(AWAITS_RECOVERY)
