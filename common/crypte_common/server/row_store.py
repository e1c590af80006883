"""Where a server keeps its blocks of shared rows: in its database, or as objects at `ROWS_URL`.

The table `objects` lists each object before it is written, so that a crash strands none, and so
that nothing is ever removed which this database did not put there.
"""

import asyncio
import logging
import secrets
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, delete, exists, insert, select, update

from crypte_common.errors import CrypteError, InvalidInput, Unavailable
from crypte_common.server.database import Database
from crypte_common.server.objects import LostObject, Stored, objects_at
from crypte_common.server.settings import ServerSettings

_MARKER = "crypte-rows"
_WRITING_TIME = timedelta(days=1)
_SWEEP_SECONDS = 3600
_SWEEP_BATCH = 10_000
_log = logging.getLogger("crypte.store")


class RowStore:
    def __init__(self, database: Database, settings: ServerSettings) -> None:
        self._database, self._table = database, database.tables["objects"]
        self.url = settings.rows_url.get_secret_value() if settings.rows_url else None
        self._objects = objects_at(self.url) if self.url else None
        self._is_unused = [
            ~exists().where(table.c.object == self._table.c.name)
            for table in database.tables.values()
            if "object" in table.c
        ]
        self._claim(f"crypte rows 1 {settings.server}\n".encode())

    def put(self, block: bytes, holder: str) -> Stored:
        """To be attached within a day. `holder` tells the operator what the block is a part of."""
        if self._objects is None:
            return Stored(block)
        name, deadline = secrets.token_hex(16), (datetime.now(UTC) + _WRITING_TIME).isoformat()
        with self._database.writing() as connection:
            connection.execute(insert(self._table).values(name=name, holder=holder, until=deadline))
        return self._objects.encrypt(name, block)

    def attach(self, writing: Connection, stored: Stored) -> None:
        """Call it in the transaction that writes the name into a table's column `object`."""
        attached = update(self._table).filter_by(name=stored.name).values(until="")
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
                f"operator must restore it, or remove {holder}. Nothing was charged."
            )

    def erase_deleted(self) -> None:
        self._database.erase_deleted()
        self._sweep()

    async def keep_sweeping(self) -> None:
        while self._objects:
            await asyncio.to_thread(self._sweep)
            await asyncio.sleep(_SWEEP_SECONDS)

    def _sweep(self) -> None:
        table, now = self._table, datetime.now(UTC).isoformat()
        unused = select(table.c.name).where(table.c.until < now, *self._is_unused)
        try:
            while self._objects:
                with self._database.reading() as connection:
                    if not (names := connection.scalars(unused.limit(_SWEEP_BATCH)).all()):
                        return
                self._objects.remove(names)
                with self._database.writing() as connection:
                    connection.execute(delete(table).where(table.c.name.in_(names)))
        except Exception as error:
            _log.warning("Unused objects stay in the row store until the next sweep: %r", error)

    def _claim(self, marker: bytes) -> None:
        with self._database.writing() as connection:  # processes that start together take turns
            used = select(self._table.c.name).filter_by(until="").limit(1)
            has_objects = connection.scalar(used) is not None
            try:
                found = self._objects.find(_MARKER) if self._objects else None
                if self._objects and not (found or has_objects):
                    self._objects.write(_MARKER, marker)
            except Exception as error:
                raise InvalidInput(f"Cannot use ROWS_URL: {error}") from None
        if found not in (None, marker):
            raise InvalidInput("ROWS_URL is the other server's row store, or a newer release's.")
        if has_objects and not found:
            raise InvalidInput(
                "Some of this server's rows are in a row store. Set ROWS_URL to the place that "
                f"holds them and the file {_MARKER}."
            )
