"""Keeps the CSP told which tokens may read its public facts.

Its replies give their datasets' ids, and any revocation that a restore here has undone.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from sqlalchemy import Row, select, update

from crypte_analytics.csp import Csp
from crypte_common.errors import CrypteError
from crypte_common.server.access import Principal, TokenStore
from crypte_common.server.database import Database
from crypte_common.wire.orders import Reader, Scope

_PAUSE_SECONDS = 1
_PATIENCE_SECONDS = 5


class PassStore:
    def __init__(self, database: Database) -> None:
        self._database, self._tokens = database, database.tables["tokens"]

    def readers(self, **which: object) -> list[Reader]:
        with self._database.reading() as connection:
            return list(map(_reader, connection.execute(select(self._tokens).filter_by(**which))))

    def mark_published(self, reader: Reader, scope: Scope) -> None:
        """Unless the token was revoked or given a dataset while the CSP was being told."""
        tokens, own = self._tokens, self._tokens.c.pass_hash == reader.pass_hash
        names = reader.datasets or ()  # after a restore, the CSP may know of more
        ids = {name: each for name, each in scope.dataset_ids.items() if name in names}
        published = update(tokens).where(own).values(published=True, dataset_ids=ids)
        with self._database.writing() as connection:
            row = connection.execute(select(tokens).where(own).with_for_update()).one()
            if _reader(row) == reader:
                connection.execute(published)
            if scope.revoked:
                connection.execute(update(tokens).where(own).values(revoked=True))

    def publish_again(self) -> None:
        """A restored CSP has forgotten the passes that were issued or revoked since its backup."""
        with self._database.writing() as connection:
            connection.execute(update(self._tokens).values(published=False))


def _reader(row: Row[Any]) -> Reader:
    return Reader(
        pass_hash=row.pass_hash,
        analyst=None if row.role == "owner" else row.name,
        datasets=row.datasets,
        dataset_ids=row.dataset_ids or {},
        revoked=row.revoked,
    )


async def briefly(publishing: Awaitable[object]) -> None:
    """Without the CSP nothing can be spent or changed, so it is safe to go on."""
    with suppress(TimeoutError):
        await asyncio.wait_for(publishing, _PATIENCE_SECONDS)


class Passes:
    def __init__(self, database: Database, csp: Csp) -> None:
        self.tokens, self._store, self._csp = TokenStore(database), PassStore(database), csp
        self._have_agreed = False  # on every token, since this process started

    async def authenticate(self, authorization: str) -> Principal:
        principal = await self.tokens.authenticate(authorization)
        if principal.awaits_a_dataset or not self._have_agreed:
            await briefly(self._publish(id=principal.id))
            return await self.tokens.authenticate(authorization)
        return principal

    async def publish(self) -> None:
        """A token takes effect at the AS at once. If the CSP is down, it hears later."""
        due = {"published": False} if self._have_agreed else {}
        self._have_agreed |= await self._publish(**due)

    async def keep_publishing(self) -> None:
        while True:
            await self.publish()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _publish(self, **which: object) -> bool:
        with suppress(CrypteError):
            for reader in await asyncio.to_thread(lambda: self._store.readers(**which)):
                scope = await self._csp.admit(reader)
                await asyncio.to_thread(self._store.mark_published, reader, scope)
            return True
        return False


def wait_until_published(database: Database) -> None:
    """For a command: its new token can read at the CSP only once a running AS has passed it on."""
    deadline = time.monotonic() + 3 * _PAUSE_SECONDS
    while PassStore(database).readers(published=False):
        if time.monotonic() > deadline:
            print(
                "The CSP has not heard of this token, or that the last one is revoked. "
                "It will once both servers are running.",
                file=sys.stderr,
            )
            return
        time.sleep(0.05)
