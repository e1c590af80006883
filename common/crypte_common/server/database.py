"""A server's store: private, durable, migrated when it opens, and safe to share among processes."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, MetaData, exc

from crypte_common.errors import InvalidInput, Unavailable
from crypte_common.server.engines import connect, file_of, title_of

_SHARED_MIGRATIONS = Path(__file__).with_name("migrations")
_log = logging.getLogger("crypte.store")


class Database:
    def __init__(self, url: URL, migrations: Path) -> None:
        self._url, self._backend = url, connect(url)
        self._engine = self._backend.engine
        self._writer = threading.Lock()  # queues writers fairly; SQLite would make them poll
        # The migrations are the one definition of the tables.
        metadata = MetaData()
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(self._backend.begin_writing)
                _migrate(connection, title_of(url), migrations)
                metadata.reflect(connection)
        except exc.DatabaseError as error:
            raise InvalidInput(f"Cannot open the store {title_of(url)}: {error.orig}.") from None
        self.tables = metadata.tables

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction that sees one consistent state."""
        with self._transaction(self._backend.begin_reading) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """The only write transaction of any process, from its first read on.

        So whatever it has checked stays true until it ends. It is then on disk.
        """
        with self._writer, self._transaction(self._backend.begin_writing) as connection:
            yield connection

    def erase_deleted(self) -> None:
        """Empty SQLite's write-ahead log, which still holds copies of deleted rows."""
        if file_of(self._url):
            with self._engine.connect() as connection:
                busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            if busy:
                _log.warning(
                    "A long reader keeps deleted rows in the write-ahead log, until the next "
                    "erasure or a clean stop."
                )

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            is_passing = isinstance(error, exc.OperationalError | exc.TimeoutError)
            if not (is_passing or getattr(error, "connection_invalidated", False)):
                raise
            _log.error("The store failed: %s", getattr(error, "orig", error))
            raise Unavailable("The server cannot use its store; its log has the cause.") from None


def _migrate(connection: Connection, title: str, migrations: Path) -> None:
    def escaped(folder: Path) -> str:
        return str(folder).replace("%", "%%")

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", escaped(_SHARED_MIGRATIONS))
    config.set_main_option("path_separator", "newline")
    folders = (_SHARED_MIGRATIONS / "versions", migrations)
    config.set_main_option("version_locations", "\n".join(map(escaped, folders)))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise InvalidInput(
            f"{title} was written by a newer release or by the other server: {error}"
        ) from None
