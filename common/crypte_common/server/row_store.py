"""Where a server keeps its blocks of shared rows: in its database, or as objects at `ROWS_URL`.

The table `objects` lists each object before it is written, so that a crash strands none, and so
that nothing is ever removed which this database did not put there.
"""

import asyncio
import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, delete, exists, insert, select, update

from crypte_common.errors import CrypteError, InvalidInput, Unavailable
from crypte_common.server.database import Database
from crypte_common.server.objects import MARKER, BlockRef, LostObject, objects_at
from crypte_common.server.settings import ServerSettings

_SWEEP_SECONDS = 3600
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
        self._claim(settings.server)

    @contextmanager
    def putting(self, block: bytes, holder: str) -> Iterator[BlockRef]:
        """It stays only if it is attached. `holder` tells the operator what it is a part of."""
        if self._objects is None:
            yield BlockRef(block)
            return
        name, table = secrets.token_hex(16), self._table
        with self._database.writing() as connection:
            connection.execute(insert(table).values(name=name, holder=holder, until=_in(days=2)))
        try:
            yield self._objects.encrypt(name, block)
        finally:
            with self._database.reading() as connection:
                is_attached = connection.scalar(select(table.c.until).filter_by(name=name)) == ""
            if not is_attached:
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
        self._database.erase_deleted()
        self._sweep()

    async def keep_sweeping(self) -> None:
        while self._objects:
            with suppress(Unavailable):
                await asyncio.to_thread(self._sweep)
            await asyncio.sleep(_SWEEP_SECONDS)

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
