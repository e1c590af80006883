"""The commands `backup` and `restore`. Neither ever overwrites anything."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer
from sqlalchemy import URL

from crypte_common.errors import Conflict, InvalidInput
from crypte_common.server.backends import file_of, store_url
from crypte_common.server.database import Database, require_empty
from crypte_common.server.durable_files import move_durably
from crypte_common.server.settings import ServerSettings

File = Annotated[Path, typer.Argument(help="The backup, or - for a pipe.", show_default=False)]

_STREAM = Path("-")
_DRAFT_PREFIX = ".crypte-draft-"
_SQLITE_HEADER = b"SQLite format 3\0"


def add_backup_commands[Settings: ServerSettings](
    cli: typer.Typer, load: Callable[[], Settings], open_database: Callable[[Settings], Database]
) -> None:
    @cli.command()
    def backup(file: File) -> None:
        """Copy the store, as of one moment, to a new file. The server may be running."""
        url = store_url(settings := load())
        with _to_stdout(settings) if file == _STREAM else _new_file(file) as draft:
            if path := file_of(url):
                _copy_sqlite(path, draft)
            else:
                _run_postgres_tool("pg_dump", url, "--format=custom", f"--file={draft}")
        if settings.rows_url:
            notes = sys.stderr if file == _STREAM else sys.stdout
            print("The backup lacks the rows at ROWS_URL. Copy that store now, too.", file=notes)

    @cli.command()
    def restore(file: File) -> None:
        """Fill an empty store from a backup, even PostgreSQL from SQLite. Stop the server first."""
        settings = load()
        with _from_stdin(settings) if file == _STREAM else nullcontext(file) as whole:
            restore_from(whole, settings)

    def restore_from(file: Path, settings: Settings) -> None:
        url, path = store_url(settings), settings.sqlite_file

        def opened_copy(draft: Path) -> closing[Database]:
            _copy_sqlite(file, draft)
            apart = {"state_dir": draft.parent, "database_url": None}
            return closing(open_database(settings.model_copy(update=apart)))

        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if file_of(url):
            _require_absent(Path(f"{path}-wal"))  # SQLite would replay it into the restored file
            with _new_file(path) as draft, opened_copy(draft):
                return  # opening it has checked and migrated it
        require_empty(url)
        if _is_sqlite(file):
            with _draft_of(path) as draft, opened_copy(draft) as copy:
                copy.copy_to(url)
        else:
            options = "--single-transaction", "--no-owner", "--no-privileges"
            _run_postgres_tool("pg_restore", url, *options, str(file.absolute()))
            open_database(settings).close()


@contextmanager
def _new_file(path: Path) -> Iterator[Path]:
    """A draft of the same name, which becomes `path` only once it is whole."""
    with _draft_of(path) as draft:
        yield draft
        draft.chmod(0o600)
        move_durably(draft, path)


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    _require_absent(path)
    if not path.parent.is_dir():
        raise InvalidInput(f"The folder {path.parent} does not exist.")
    with _scratch_in(path.parent) as folder:
        yield folder / path.name


@contextmanager
def _to_stdout(settings: ServerSettings) -> Iterator[Path]:
    if sys.stdout.isatty():
        raise InvalidInput("A terminal would garble the backup. Redirect it, and give `exec` -T.")
    with _spool(settings) as draft:
        yield draft
        with draft.open("rb") as whole:
            shutil.copyfileobj(whole, sys.stdout.buffer)
        sys.stdout.buffer.flush()


@contextmanager
def _from_stdin(settings: ServerSettings) -> Iterator[Path]:
    with _spool(settings) as draft:
        with draft.open("wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        yield draft


@contextmanager
def _spool(settings: ServerSettings) -> Iterator[Path]:
    """In the one folder that a container can write to, and that is not its memory."""
    settings.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _scratch_in(settings.state_dir) as folder:
        yield folder / "piped-backup"


@contextmanager
def _scratch_in(parent: Path) -> Iterator[Path]:
    """First removes those that killed commands have left, which nobody holds any more."""
    for left in parent.glob(f"{_DRAFT_PREFIX}*"):
        with suppress(sqlite3.OperationalError, OSError):
            is_being_made = len([*left.iterdir()]) < 2 and time.time() - left.stat().st_mtime < 1
            if not is_being_made:
                with _holding(left):
                    pass
                shutil.rmtree(left)
    with (
        tempfile.TemporaryDirectory(dir=parent, prefix=_DRAFT_PREFIX) as folder,
        _holding(Path(folder)),
    ):
        yield Path(folder)


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    """SQLite's lock ends with its process, on every system."""
    with closing(sqlite3.connect(folder / folder.name, timeout=0, isolation_level=None)) as lock:
        lock.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
        yield


def _require_absent(path: Path) -> None:
    if path.exists():
        raise Conflict(f"{path} exists already. Move it away first.")


def _is_sqlite(backup: Path) -> bool:
    with backup.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _copy_sqlite(source: Path, target: Path) -> None:
    try:
        with (
            closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)) as original,
            closing(sqlite3.connect(target)) as copy,
        ):
            original.backup(copy)
            copy.execute("PRAGMA journal_mode=DELETE")  # one file, which a read-only disk can serve
            copy.execute("SELECT 1 FROM alembic_version").fetchall()
            if copy.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
                raise InvalidInput(f"{source} is damaged.")
    except sqlite3.Error as error:
        raise InvalidInput(f"Cannot copy {source} as a store: {error}.") from None


def _run_postgres_tool(tool: str, url: URL, *arguments: str) -> None:
    """The password goes by the environment, which keeps it out of `ps`."""
    password = url.password or url.query.get("password")
    public = URL.create(
        "postgresql", url.username, None, url.host, url.port, url.database, url.query
    )
    address = public.difference_update_query(["password"]).render_as_string()
    try:
        done = subprocess.run(
            [tool, "--no-password", f"--dbname={address}", *arguments],
            env=os.environ | ({"PGPASSWORD": str(password)} if password else {}),
            capture_output=True,
            text=True,
        )
    except FileNotFoundError:
        raise InvalidInput(f"This needs PostgreSQL's `{tool}` on the PATH.") from None
    if done.returncode:
        raise InvalidInput(done.stderr.strip())
