"""A server's store: private, durable, migrated when it opens, and safe to share among processes."""

import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, MetaData, exc, func, insert, inspect, select

from crypte_common.errors import Conflict, InvalidInput, Unavailable
from crypte_common.server import disk_space
from crypte_common.server.backends import (
    Backend,
    connect,
    file_of,
    is_out_of_space,
    store_url,
    title_of,
)
from crypte_common.server.settings import ServerSettings

_SHARED_MIGRATIONS = Path(__file__).with_name("migrations")
_ROWS_AT_ONCE = 16  # each may hold a block of megabytes
_PASSING = exc.OperationalError, exc.TimeoutError, sqlite3.OperationalError
_MAY_CREATE = select(func.has_schema_privilege(func.current_schema(), "CREATE"))
_log = logging.getLogger("crypte.store")


class Database:
    def __init__(self, settings: ServerSettings, migrations: Path) -> None:
        self._url = url = store_url(settings)
        self._backend, self._migrations = connect(url), migrations
        self._engine, self._file, self._server = self._backend.engine, file_of(url), settings.server
        self._write_failed = False
        self.owes_erasure = True  # the last process may have died before its own
        self._writer = threading.Lock()  # queues writers fairly; SQLite would make them poll
        with _opening(url, self._backend) as connection:
            if not file_of(url) and settings.sqlite_file.exists() and _is_empty(connection):
                raise InvalidInput(
                    f"The store {title_of(url)} is empty, and would hide {settings.sqlite_file}. "
                    "Run `backup` without DATABASE_URL, move that file away, and run `restore`."
                )
            self.tables = _migrate(connection, title_of(url), migrations).tables
        if self._file:
            try:
                with self._engine.connect() as connection:
                    disk_space.make_shrinkable(_driver_of(connection))
            except sqlite3.OperationalError as error:
                _log.warning("The store cannot shrink until a start with more room: %s", error)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction that sees one consistent state."""
        with self._transaction(writes=False) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """The only write transaction of any process, from its first read on.

        So whatever it has checked stays true until it ends. It is then on disk.
        """
        with self._writer, self._transaction(writes=True) as connection:
            yield connection

    def require_room(self, incoming: int = 0) -> None:
        """Refuse a query on a full disk, and `incoming` bytes that would eat into the reserve."""
        if not (file := self._file):
            return

        def fits() -> bool:
            # They pass through the log, and deleting takes a little log for every page.
            needed = 2 * incoming + disk_space.log_bytes(file) + file.stat().st_size // 256
            size = needed + disk_space.RESERVE if incoming else disk_space.FLOOR
            return disk_space.has_room(file.parent, size)

        if fits():
            return
        if incoming:
            self.erase_deleted()
        if not fits():
            raise disk_space.disk_full(self._server)

    def is_tight(self) -> bool:
        return bool(self._file and disk_space.free_bytes(self._file.parent) < disk_space.TIGHT)

    def probe(self) -> None:
        """PostgreSQL shows a full disk only to a writer, so after a failed write it tries one."""
        self.require_room()
        with self.reading() as connection:
            connection.execute(self.tables["tokens"].select().limit(1)).all()
        if self._write_failed:
            with self.writing() as connection:
                connection.exec_driver_sql("CREATE TABLE trial AS SELECT 1 AS one")
                connection.exec_driver_sql("DROP TABLE trial")
            self._write_failed = False

    def erase_deleted(self) -> None:
        """Rid SQLite's files of deleted rows, and give their room back to the disk.

        It never fails, since the deletion has taken effect. What it cannot do, it owes.
        """
        self.owes_erasure = False
        if not self._file:
            return
        try:
            with self._engine.connect() as connection:
                if disk_space.shrink(_driver_of(connection), self._file):
                    return
            _log.warning("A long reader keeps deleted rows in the write-ahead log for now.")
        except (sqlite3.Error, exc.DBAPIError) as error:
            _log.warning("Deleted rows stay in the store's files for now: %s", error)
        self.owes_erasure = True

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
    def _transaction(self, writes: bool) -> Iterator[Connection]:
        backend = self._backend
        try:
            with self._engine.begin() as connection:
                if writes and self._file:
                    disk_space.fit_to_disk(_driver_of(connection), self._file)
                connection.exec_driver_sql(
                    backend.begin_writing if writes else backend.begin_reading
                )
                yield connection
        except (exc.DBAPIError, exc.TimeoutError, sqlite3.OperationalError) as error:
            is_passing = isinstance(error, _PASSING)
            if not (is_passing or getattr(error, "connection_invalidated", False)):
                raise
            _log.error("The store failed: %s", cause := getattr(error, "orig", error))
            if is_out_of_space(cause):
                self._write_failed = self.owes_erasure = True  # its pages are still in the log
                raise disk_space.disk_full(self._server) from None
            raise Unavailable("The server cannot use its store; its log has the cause.") from None


def require_empty(url: URL) -> None:
    with _opening(url, connect(url)) as connection:
        if not _is_empty(connection):
            raise Conflict(f"{title_of(url)} has tables already. Restore into an empty database.")


def _driver_of(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def _is_empty(connection: Connection) -> bool:
    return not inspect(connection).get_table_names()


@contextmanager
def _opening(url: URL, backend: Backend) -> Iterator[Connection]:
    try:
        with backend.engine.begin() as connection:
            connection.exec_driver_sql(backend.begin_writing)
            if not file_of(url) and _is_empty(connection) and not connection.scalar(_MAY_CREATE):
                raise InvalidInput(
                    f"The role may not create tables in {title_of(url)}. It must own the database, "
                    "since GRANT ALL on it is not enough from PostgreSQL 15 on. Run: "
                    f'ALTER DATABASE "{url.database}" OWNER TO '
                    f'"{connection.scalar(select(func.current_user()))}"'
                )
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
