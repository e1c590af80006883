"""Where a server keeps its blocks of shared rows: in its database, or as objects at `ROWS_URL`.

The table `objects` lists each object before it is written, so that a crash strands none, and so
that nothing is ever removed which this database did not put there.
"""

import asyncio
import itertools
import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, delete, exists, insert, select, update

from crypte_common.errors import CrypteError, InvalidInput, Unavailable
from crypte_common.server.database import Database
from crypte_common.server.disk_space import RESERVE, TIGHT, disk_full, has_room
from crypte_common.server.objects import MARKER, BlockRef, LostObject, objects_at
from crypte_common.server.settings import ServerSettings

_TURN_SECONDS = 10
_TURNS_PER_SWEEP = 360
_SWEEP_BATCH = 10_000
_log = logging.getLogger("crypte.store")


class RowStore:
    def __init__(self, database: Database, settings: ServerSettings) -> None:
        self._database, self._table = database, database.tables["objects"]
        self._objects = objects_at(url.get_secret_value()) if (url := settings.rows_url) else None
        self.url = self._objects.url if self._objects else None
        self._is_unused = [
            ~exists().where(table.c.object == self._table.c.name)
            for table in database.tables.values()
            if "object" in table.c
        ]
        self._server = settings.server
        self._claim(settings.server)

    @contextmanager
    def putting(self, block: bytes, holder: str) -> Iterator[BlockRef]:
        """It stays only if it is attached. `holder` tells the operator what it is a part of."""
        if self._objects is None:
            self._database.require_room(len(block))
            yield BlockRef(block)
            return
        folder = self._objects.folder  # it may be on the database's disk
        if folder and folder.is_dir() and not has_room(folder, len(block) + RESERVE):
            raise disk_full(self._server)
        name, table = secrets.token_hex(16), self._table
        with self._database.writing() as connection:
            connection.execute(insert(table).values(name=name, holder=holder, until=_in(days=2)))
        try:
            yield self._objects.encrypt(name, block)
        finally:
            with suppress(Unavailable):  # the caller's outcome stands, and a sweep will follow
                with self._database.reading() as connection:
                    until = connection.scalar(select(table.c.until).filter_by(name=name))
                if until != "":
                    self._remove([name])

    def attach(self, writing: Connection, stored: BlockRef) -> None:
        """Call it in the transaction that writes the name into a table's column `object`."""
        safe_from_sweeps = update(self._table).where(self._table.c.until > _in(days=1))
        attached = safe_from_sweeps.filter_by(name=stored.name).values(until="")
        if stored.name and not writing.execute(attached).rowcount:
            raise Unavailable("Writing a block to the row store took too long.")

    def require_unused(self, lost: LostObject) -> None:
        """An object may vanish under a scan only because its rows were withdrawn."""
        table = self._table
        with self._database.reading() as connection:
            own = select(table.c.holder).filter_by(name=lost.args[0])
            holder = connection.scalar(own.except_(own.where(*self._is_unused)))
        if holder:
            raise CrypteError(
                f"The object {lost.args[0]} is missing from the row store, or altered. The "
                f"operator must restore it, or remove {holder}. This attempt was not charged."
            )

    def erase_deleted(self) -> None:
        """It never fails, since the deletion has taken effect."""
        with suppress(Unavailable):
            self._sweep()  # first, since the database may need the room
        self._database.erase_deleted()

    def is_tight(self) -> bool:
        folder = self._objects and self._objects.folder
        return self._database.is_tight() or bool(folder and not has_room(folder, TIGHT))

    async def keep_sweeping(self) -> None:
        for turn in itertools.count():
            if self._database.owes_erasure or (self._objects and turn % _TURNS_PER_SWEEP == 0):
                await asyncio.to_thread(self.erase_deleted)
            await asyncio.sleep(_TURN_SECONDS)

    def _sweep(self) -> None:
        unused = select(self._table.c.name).where(self._table.c.until < _in(), *self._is_unused)
        while self._objects:
            with self._database.reading() as connection:
                names = connection.scalars(unused.limit(_SWEEP_BATCH)).all()
            if not (names and self._remove(names)):
                return

    def _remove(self, names: Sequence[str]) -> bool:
        assert self._objects
        try:
            self._objects.remove(names)
        except Exception as error:
            _log.warning("Unused objects stay in the row store until a later sweep: %r", error)
            return False
        with self._database.writing() as connection:
            connection.execute(delete(self._table).where(self._table.c.name.in_(names)))
        return True

    def _claim(self, server: str) -> None:
        """The marker ties one store to one database, from the first start with `ROWS_URL` on."""
        table, kind = self._table, f"crypte rows 1 {server} "
        with self._database.writing() as connection:  # processes that start together take turns
            own = connection.scalar(select(table.c.holder).filter_by(name=MARKER))
            try:
                found = self._objects and self._objects.find(MARKER)
                if self._objects and not (own or found):
                    self._objects.write(MARKER, found := (kind + secrets.token_hex(16)).encode())
            except PermissionError as error:
                raise InvalidInput(
                    f"Cannot use ROWS_URL: {error}. The server must list, read, write and delete "
                    "there. On S3, that is s3:ListBucket, GetObject, PutObject and DeleteObject."
                ) from None
            except Exception as error:
                raise InvalidInput(f"Cannot use ROWS_URL: {error}") from None
            marker = found.decode(errors="replace") if found else None
            if marker and not marker.startswith(kind):
                raise InvalidInput("ROWS_URL is the other server's store, or a newer release's.")
            if own and own != marker:
                raise InvalidInput(
                    f"This server has a row store. Set ROWS_URL to the place whose file {MARKER} "
                    f"reads {own!r}."
                )
            if marker and not own:
                connection.execute(insert(table).values(name=MARKER, holder=marker, until="never"))


def _in(days: int = 0) -> str:
    return (datetime.now(UTC) + timedelta(days)).isoformat()
