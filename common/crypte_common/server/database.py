"""A server's store: private, durable, migrated when it opens, and safe to share among processes."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, MetaData, exc, func, insert, inspect, select

from crypte_common.errors import Conflict, InvalidInput, Unavailable
from crypte_common.server.backends import Backend, connect, file_of, store_url, title_of
from crypte_common.server.settings import ServerSettings

_SHARED_MIGRATIONS = Path(__file__).with_name("migrations")
_ROWS_AT_ONCE = 16  # each may hold a block of megabytes
_log = logging.getLogger("crypte.store")


class Database:
    def __init__(self, settings: ServerSettings, migrations: Path) -> None:
        self._url = url = store_url(settings)
        self._backend, self._migrations = connect(url), migrations
        self._engine = self._backend.engine
        self._writer = threading.Lock()  # queues writers fairly; SQLite would make them poll
        with _opening(url, self._backend) as connection:
            if not file_of(url) and settings.sqlite_file.exists() and _is_empty(connection):
                raise InvalidInput(
                    f"The store {title_of(url)} is empty, and would hide {settings.sqlite_file}. "
                    "Run `backup` without DATABASE_URL, move that file away, and run `restore`."
                )
            self.tables = _migrate(connection, title_of(url), migrations).tables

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

    def copy_to(self, url: URL) -> None:
        """Into an empty PostgreSQL database, in one transaction."""
        with self.reading() as source, _opening(url, connect(url)) as target:
            for table in _migrate(target, title_of(url), self._migrations).sorted_tables:
                if table.name == "alembic_version":
                    continue
                rows = source.execute(select(self.tables[table.name])).mappings()
                for some in rows.partitions(_ROWS_AT_ONCE):
                    target.execute(insert(table), list(map(dict, some)))
                if (number := table.autoincrement_column) is not None:
                    sequence = func.pg_get_serial_sequence(table.name, number.name)
                    target.execute(select(func.setval(sequence, func.max(number))))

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


def require_empty(url: URL) -> None:
    with _opening(url, connect(url)) as connection:
        if not _is_empty(connection):
            raise Conflict(f"{title_of(url)} has tables already. Restore into an empty database.")


def _is_empty(connection: Connection) -> bool:
    return not inspect(connection).get_table_names()


@contextmanager
def _opening(url: URL, backend: Backend) -> Iterator[Connection]:
    try:
        with backend.engine.begin() as connection:
            connection.exec_driver_sql(backend.begin_writing)
            yield connection
    except exc.DatabaseError as error:
        raise InvalidInput(f"Cannot open the store {title_of(url)}: {error.orig}.") from None


def _migrate(connection: Connection, title: str, migrations: Path) -> MetaData:
    """The migrations are the one definition of the tables."""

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
    (metadata := MetaData()).reflect(connection)
    return metadata
