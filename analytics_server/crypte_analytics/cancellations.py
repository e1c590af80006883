"""Cancelling a job in the store, which bars the copies that other processes of the AS run."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, bindparam, delete, exists, insert, select

from crypte_common.errors import Cancelled
from crypte_common.server.database import Database

_LONGEST_JOB = timedelta(days=7)


def cancelled() -> Cancelled:
    return Cancelled("The query was cancelled. Nothing was charged.")


class Cancellations:
    def __init__(self, database: Database) -> None:
        self._database, self._table = database, database.tables["cancellations"]
        columns, queries = self._table.c, database.tables["queries"].c
        own = exists().where(columns.query_id == bindparam("id"))
        self._granted = select(own.where(columns.granted, columns.time >= bindparam("since")))
        # A query has come to its release once its share is stored.
        self._too_late = select(
            own.where(~columns.granted) | exists().where(queries.id == bindparam("id"))
        )

    def grant(self, job_id: str) -> bool:
        """False if some copy has come to its release."""
        with self._database.writing() as connection:
            if granted := not connection.scalar(self._too_late, {"id": job_id}):
                self._record(connection, job_id, granted=True)
        return granted

    def forbid(self, job_id: str, started: datetime) -> None:
        """For an index that has come to its release."""
        with self._database.writing() as connection:
            self.require_none(connection, job_id, started)
            self._record(connection, job_id, granted=False)

    def require_none(self, writing: Connection, job_id: str, started: datetime) -> None:
        """A job that started after the cancellation was asked for anew."""
        if writing.scalar(self._granted, {"id": job_id, "since": _text(started)}):
            raise cancelled()

    def _record(self, connection: Connection, job_id: str, granted: bool) -> None:
        table, now = self._table, datetime.now(UTC)
        connection.execute(delete(table).where(table.c.time < _text(now - _LONGEST_JOB)))
        connection.execute(insert(table).values(query_id=job_id, time=_text(now), granted=granted))


def _text(time: datetime) -> str:
    return time.isoformat(timespec="microseconds")
