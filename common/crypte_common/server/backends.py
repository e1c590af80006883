"""Where a store is, and all that differs between SQLite and PostgreSQL."""

import os
import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from crypte_common.errors import InvalidInput, missing_extra
from crypte_common.server.settings import ServerSettings
from crypte_common.wire.transport import is_loopback

_PATIENCE_SECONDS = 60  # for another process's write
_POSTGRES_CONNECTIONS = 10  # of one process; PostgreSQL allows 100 in all by default
_TLS_MODES = "require", "verify-ca", "verify-full"
_WRITER_LOCK = int.from_bytes(b"crypte")
_POSTGRES_DISK_FULL = "53100"
# Behind PgBouncer each transaction may get another session, so nothing is set for a session.
_POSTGRES_SETTINGS = (
    "SET LOCAL search_path TO DEFAULT; "  # pg_dump leaves it empty in a pooled session
    f"SET LOCAL lock_timeout = '{_PATIENCE_SECONDS}s'; "
    # A host that vanishes in mid-write must not keep the lock.
    f"SET LOCAL idle_in_transaction_session_timeout = '{_PATIENCE_SECONDS}s'"
)
_DURABLE = (
    "SELECT set_config('synchronous_commit', 'on', true) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)


@dataclass(frozen=True)
class Backend:
    engine: Engine
    begin_reading: str
    begin_writing: str


def store_url(settings: ServerSettings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.sqlite_file))
    with suppress(ArgumentError, ValueError):  # their messages may quote the password
        url = make_url(settings.database_url.get_secret_value())
        if url.get_backend_name() in ("postgres", "postgresql") and url.database:
            return _with_tls(url.set(drivername="postgresql+psycopg"))
    raise InvalidInput("DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/DATABASE.")


def _with_tls(url: URL) -> URL:
    """Left to itself, libpq checks no certificate, and goes on in plain text if TLS is refused."""

    def option(name: str, otherwise: str | None = None) -> str:
        given = ",".join(url.normalized_query.get(name, ()))
        return given or otherwise or os.environ.get(f"PG{name.upper()}", "")

    hosts = filter(None, f"{option('host', url.host)},{option('hostaddr')}".split(","))
    is_local = all(host.startswith("/") or is_loopback(host) for host in hosts)
    if is_local and not option("service"):  # a service's file can name any host
        return url
    if (mode := option("sslmode") or "verify-full") not in _TLS_MODES:
        raise InvalidInput(
            f"A database off loopback needs TLS, which sslmode={mode} does not ensure. "
            "Use sslmode=verify-full in DATABASE_URL."
        )
    return url.update_query_dict({"sslmode": mode})


def file_of(url: URL) -> Path | None:
    return Path(url.database or "") if url.drivername == "sqlite" else None


def title_of(url: URL) -> str:
    """Safe to print."""
    return str(file_of(url) or f"{url.database!r} on PostgreSQL")


def connect(url: URL) -> Backend:
    path = file_of(url)
    return _sqlite(url, path) if path else _postgres(url)


def _sqlite(url: URL, path: Path) -> Backend:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)  # SQLite gives its journal files the same mode
    engine = create_engine(
        url,
        connect_args={"timeout": _PATIENCE_SECONDS, "isolation_level": None},
        hide_parameters=True,
        max_overflow=-1,
    )
    event.listen(engine, "connect", _configure_sqlite)
    return Backend(engine, "BEGIN", "BEGIN IMMEDIATE")


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    for pause in (0.01, 0.1, 1):  # if two processes switch a new file at once, one fails at once
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode=WAL")
            break
        time.sleep(pause)
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _postgres(url: URL) -> Backend:
    try:
        engine = create_engine(
            url.set(query={"connect_timeout": "5", **url.query}),
            connect_args={"prepare_threshold": None},  # a prepared statement is a session's too
            hide_parameters=True,
            isolation_level="READ COMMITTED",  # a writer must see what preceded its lock
            pool_size=_POSTGRES_CONNECTIONS,
            max_overflow=0,
            pool_timeout=_PATIENCE_SECONDS,
        )
    except ImportError:
        raise missing_extra("PostgreSQL", "postgres") from None
    return Backend(
        engine,
        f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; {_POSTGRES_SETTINGS}",
        f"{_POSTGRES_SETTINGS}; {_DURABLE}; SELECT pg_advisory_xact_lock({_WRITER_LOCK})",
    )


def is_out_of_space(cause: object) -> bool:
    """SQLite reports a quota as a failed write."""
    codes = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE
    return (
        getattr(cause, "sqlite_errorcode", None) in codes
        or getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL
    )
