"""A server's SQLite store: private, durable, and migrated when it opens."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, MetaData, create_engine, event
from sqlalchemy.exc import DatabaseError

from crypte_common.errors import InvalidInput

_SHARED_MIGRATIONS = Path(__file__).with_name("migrations")


class Database:
    def __init__(self, path: Path, migrations: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)  # SQLite gives its journal files the same mode
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": 60, "isolation_level": None},
            hide_parameters=True,
            max_overflow=-1,
        )
        event.listen(self._engine, "connect", _configure)
        self._writer = threading.Lock()  # queues writers fairly; SQLite would make them poll
        # The migrations are the one definition of the tables.
        metadata = MetaData()
        try:
            with self.writing() as connection:
                _migrate(connection, path, migrations)
                metadata.reflect(connection)
        except DatabaseError as error:
            raise InvalidInput(f"Cannot open the store {path}: {error.orig}.") from None
        self.tables = metadata.tables

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction that sees one consistent state."""
        with self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """The only write transaction, from its first read on. It is on disk once it ends."""
        with self._writer, self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def erase_deleted(self) -> None:
        """Empty the write-ahead log, which still holds copies of deleted rows."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._engine.dispose()


def _migrate(connection: Connection, path: Path, migrations: Path) -> None:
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
            f"{path} was written by a newer release or by the other server: {error}"
        ) from None


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
