"""The parts of the AS that its jobs and routes work with."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from crypte_analytics.answers import AnswerStore
from crypte_analytics.csp import Csp
from crypte_analytics.indexes import IndexStore
from crypte_analytics.randomisers import Randomisers
from crypte_analytics.snapshots import Snapshots
from crypte_analytics.uploads import UploadStore
from crypte_common.errors import CrypteError
from crypte_common.server.database import Database

_QUIET_SECONDS = 0.02


class Services:
    def __init__(self, database: Database, csp: Csp) -> None:
        self.csp, self.randomisers = csp, Randomisers()
        self.uploads, self.snapshots = UploadStore(database), Snapshots(database)
        self.answers, self.indexes = AnswerStore(database), IndexStore(database)
        self._working, self._quiet_since, self._worked = 0, 0.0, asyncio.Event()

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Holds off precomputation."""
        self._working += 1
        try:
            yield
        finally:
            self._working -= 1
            self._quiet_since = time.monotonic()
            self._worked.set()

    async def precompute_when_idle(self) -> None:
        while True:
            await self._worked.wait()
            if self._working or time.monotonic() - self._quiet_since < _QUIET_SECONDS:
                await asyncio.sleep(_QUIET_SECONDS)
                continue
            self._worked.clear()
            with suppress(CrypteError):
                if await self.csp.precompute() or await asyncio.to_thread(self.randomisers.add_one):
                    self._worked.set()
