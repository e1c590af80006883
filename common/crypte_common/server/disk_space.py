"""Keeping room on a disk, and giving back to it what a SQLite store has freed."""

import shutil
import sqlite3
import tempfile
from contextlib import suppress
from pathlib import Path

from crypte_common.errors import Unavailable

FLOOR = 2**18
"""The bytes that must be free for a query to be charged."""

RESERVE = 2**21
"""The bytes that uploads and indexes leave free, for queries and withdrawals."""

TIGHT = 2**26
"""With fewer bytes free than this, nothing that can go is kept around."""

_INCREMENTAL = 2  # a value of auto_vacuum
_PAGE_BYTES = 4096
_READER_MILLISECONDS = 2000


def disk_full(server: str) -> Unavailable:
    title = "CSP" if server == "csp" else "Analytics Server"
    return Unavailable(
        f"The {title}'s disk is full, or takes no more writes. Try again once it has room."
    )


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def has_room(folder: Path, size: int) -> bool:
    with suppress(OSError), tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
        trial.write(b"0")  # a quota or a read-only mount does not show in the free bytes
        return free_bytes(folder) >= size
    return False


def stored_bytes(file: Path) -> int:
    """At most what the file holds once it has taken in its write-ahead log."""
    return file.stat().st_size + log_bytes(file)


def log_bytes(file: Path) -> int:
    with suppress(FileNotFoundError):
        return Path(f"{file}-wal").stat().st_size
    return 0


def make_shrinkable(connection: sqlite3.Connection) -> None:
    """Rewrites the file, once in its life."""
    if not _is_shrinkable(connection):
        connection.executescript("PRAGMA auto_vacuum=INCREMENTAL; VACUUM")


def fit_to_disk(connection: sqlite3.Connection, file: Path) -> None:
    """Before a write: on a tight disk, keep its write-ahead log small.

    Zeroing deleted rows takes as much log as they had room. Where that might not fit, `shrink`
    gets rid of them instead, by moving other pages over them and cutting off the file's end.
    """
    free = free_bytes(file.parent)
    zeroes = free > stored_bytes(file) + RESERVE or not _is_shrinkable(connection)
    log_pages, kept_log_bytes = (16, 0) if free < TIGHT else (1000, TIGHT // 2)
    connection.executescript(
        f"PRAGMA secure_delete={'ON' if zeroes else 'FAST'};"
        f"PRAGMA wal_autocheckpoint={log_pages}; PRAGMA journal_size_limit={kept_log_bytes}"
    )


def shrink(connection: sqlite3.Connection, file: Path) -> bool:
    """Empty the log and drop free pages, in steps that fit. False if a reader is in the way."""
    while _empty_log(connection):
        if not (_is_shrinkable(connection) and _pragma(connection, "freelist_count")):
            return True
        pages = 1 + min(free_bytes(file.parent), TIGHT) // 4 // _PAGE_BYTES
        # `execute` would stop after the first page.
        connection.executescript(f"PRAGMA incremental_vacuum({pages})")
    return False


def _empty_log(connection: sqlite3.Connection) -> bool:
    """Writers wait while this does, so it gives a reader such as a backup little time."""
    patience = _pragma(connection, "busy_timeout")
    _pragma(connection, f"busy_timeout={min(patience, _READER_MILLISECONDS)}")
    try:
        return not _pragma(connection, "wal_checkpoint(TRUNCATE)")
    finally:
        _pragma(connection, f"busy_timeout={patience}")


def _is_shrinkable(connection: sqlite3.Connection) -> bool:
    return _pragma(connection, "auto_vacuum") == _INCREMENTAL


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchall()[0][0])
