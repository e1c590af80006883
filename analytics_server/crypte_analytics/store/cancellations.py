"""Cancelling a job in the store, which bars the copies that other processes of the AS run."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, insert, select

from crypte_common.errors import Cancelled
from crypte_common.server.database import Database

_LONGEST_JOB = timedelta(days=7)


class QueryKey(NamedTuple):
    """Each analyst has ids of their own."""

    analyst: str
    id: str


def cancelled() -> Cancelled:
    return Cancelled("The query was cancelled. Nothing was charged.")


class Cancellations:
    def __init__(self, database: Database) -> None:
        self._database, self._table = database, database.tables["cancellations"]
        columns, queries = self._table.c, database.tables["queries"].c
        own = exists().where(
            columns.query_id == bindparam("id"), columns.analyst == bindparam("analyst")
        )
        self._granted = select(own.where(columns.granted, columns.time >= bindparam("since")))
        # A query has come to its release once its share is stored.
        self._too_late = select(
            own.where(~columns.granted)
            | exists().where(queries.id == bindparam("id"), queries.analyst == bindparam("analyst"))
        )

    def grant(self, key: QueryKey) -> bool:
        """False if some copy has come to its release."""
        with self._database.writing() as connection:
            if granted := not connection.scalar(self._too_late, key._asdict()):
                self._record(connection, key, granted=True)
        return granted

    def forbid(self, key: QueryKey, started: datetime) -> None:
        """For an index that has come to its release."""
        with self._database.writing() as connection:
            self.require_none(connection, key, started)
            self._record(connection, key, granted=False)

    def require_none(self, writing: Connection, key: QueryKey, started: datetime) -> None:
        """A job that started after the cancellation was asked for anew."""
        if writing.scalar(self._granted, {**key._asdict(), "since": _text(started)}):
            raise cancelled()

    def _record(self, connection: Connection, key: QueryKey, granted: bool) -> None:
        table, now = self._table, datetime.now(UTC)
        connection.execute(delete(table).where(table.c.time < _text(now - _LONGEST_JOB)))
        connection.execute(
            insert(table).values(
                analyst=key.analyst, query_id=key.id, time=_text(now), granted=granted
            )
        )


def _text(time: datetime) -> str:
    return time.isoformat(timespec="microseconds")
