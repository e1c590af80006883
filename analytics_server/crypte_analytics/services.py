"""The parts of the AS that its jobs and routes work with."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from crypte_analytics.comparisons import Comparisons
from crypte_analytics.csp import Csp
from crypte_analytics.linking import Linking
from crypte_analytics.masking import Randomisers
from crypte_analytics.restarts import History, Lulls, Reason, Restart
from crypte_analytics.scheduler import Scheduler
from crypte_analytics.store.answers import AnswerStore
from crypte_analytics.store.cancellations import Cancellations
from crypte_analytics.store.indexes import IndexStore
from crypte_analytics.store.journal import JournalStore
from crypte_analytics.store.ledger_mirror import Mirror
from crypte_analytics.store.lost_segments import LostSegments
from crypte_analytics.store.snapshots import Snapshot, Snapshots
from crypte_analytics.store.totals import TotalsStore
from crypte_analytics.store.uploads import UploadStore
from crypte_analytics.upload_checks import Checks
from crypte_common.accounting.chain import PAGE_ENTRIES, Entry
from crypte_common.errors import CrypteError
from crypte_common.mpc.protocols.traffic import check_size
from crypte_common.server.database import Database
from crypte_common.server.row_store import RowStore
from crypte_common.wire.datasets import DatasetInfo

if TYPE_CHECKING:
    from crypte_analytics.cluster.scans import Cluster


_QUIET_SECONDS = 0.02


class Services:
    def __init__(
        self,
        database: Database,
        rows: RowStore,
        csp: Csp,
        cluster: Cluster | None,
        scan_bytes: int | None,
    ) -> None:
        self.scheduler, self.check_size = (
            Scheduler(),
            partial(
                check_size, has_cluster=bool(cluster), scan_bytes=scan_bytes, server="analytics"
            ),
        )
        self.csp, self.cluster, self.randomisers = csp, cluster, Randomisers()
        totals, self.snapshots = TotalsStore(database), Snapshots(database, rows)
        self.uploads = UploadStore(database, rows, totals)
        self.checks = Checks(totals, self.snapshots, csp, self.randomisers)
        self.linking = Linking(self.snapshots, csp, self.checks, self.scheduler, scan_bytes)
        self.mirror = mirror = Mirror(database)
        self.cancellations = Cancellations(database)
        self.answers = AnswerStore(database, mirror, self.cancellations)
        self.indexes = IndexStore(database, rows, mirror)
        journal = JournalStore(database, rows, self.uploads)
        self.comparisons = Comparisons(
            journal,
            self.uploads,
            LostSegments(database, totals),
            self.snapshots,
            mirror,
            csp,
            self.note_withdrawal,
        )
        self.lulls = Lulls()
        self._working, self._quiet_since, self._worked = 0, 0.0, asyncio.Event()

    @contextmanager
    def pausing_idle_work(self) -> Iterator[None]:
        """Holds off precomputation, and checks that no query is waiting for."""
        self._working += 1
        try:
            yield
        finally:
            self._working -= 1
            self._quiet_since = time.monotonic()
            self._worked.set()

    def note_upload(self, info: DatasetInfo) -> None:
        self.checks.note_upload(info)
        self.linking.note_change(info)

    async def note_withdrawal(self, info: DatasetInfo) -> None:
        self.note_upload(info)
        await self.snapshots.forget_withdrawn(info.id)

    async def require_checked(
        self, info: DatasetInfo, snapshot: Snapshot, history: History
    ) -> None:
        """The snapshot must have every good upload that was acknowledged before the work began."""
        self.lulls.ask_if_due(info.id, history)
        await self.comparisons.require_whole(info, snapshot.generation)
        if snapshot.unknown:
            self.comparisons.doubt(info.id)
            raise Restart(Reason.STALE_FACTS)
        # Later uploads may wait, but a withdrawal sends earlier ones back to be checked.
        if snapshot.unchecked and snapshot.generation != history.settled.get(info.id):
            history.settled[info.id] = snapshot.generation
            await self.checks.settle(info)
            raise Restart(Reason.NEW_UPLOADS)

    async def catch_up(self, name: str, dataset_id: str, entries: Sequence[Entry]) -> None:
        """A mirror that is over a page behind, as after a restore, fetches the rest."""
        while len(entries) == PAGE_ENTRIES:
            later = (await self.csp.ledger(name, entries[-1].number)).entries
            await asyncio.to_thread(self.mirror.keep, dataset_id, (*entries, *later))
            entries = later

    async def work_when_idle(self) -> None:
        while True:
            await self._worked.wait()
            if self._working or time.monotonic() - self._quiet_since < _QUIET_SECONDS:
                await asyncio.sleep(_QUIET_SECONDS)
                continue
            self._worked.clear()
            with suppress(CrypteError):
                if (
                    await self.checks.settle_some()
                    or await self.csp.precompute()
                    or await asyncio.to_thread(self.randomisers.add_one)
                ):
                    self._worked.set()
