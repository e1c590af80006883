"""Drops the parts of uploads whose senders have gone without a word."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from sqlalchemy import delete, exists, select

from crypte_common.errors import Unavailable
from crypte_common.server.database import Database
from crypte_common.server.row_store import RowStore

_SILENCE = timedelta(days=1)
_SILENCE_ON_A_TIGHT_DISK = timedelta(minutes=2)
_PAUSE_SECONDS = 30


def drop_abandoned(database: Database, rows: RowStore) -> None:
    uploads = database.tables["uploads"]
    since = datetime.now(UTC) - (_SILENCE_ON_A_TIGHT_DISK if rows.is_tight() else _SILENCE)
    abandoned = uploads.c.state == "staging", uploads.c.received < since.isoformat()
    with database.reading() as connection:
        if not connection.scalar(select(exists().where(*abandoned))):
            return
    with database.writing() as connection:
        connection.execute(delete(uploads).where(*abandoned))
    rows.erase_deleted()


async def keep_dropping_abandoned(database: Database, rows: RowStore) -> None:
    while True:
        with suppress(Unavailable):
            await asyncio.to_thread(drop_abandoned, database, rows)
        await asyncio.sleep(_PAUSE_SECONDS)
