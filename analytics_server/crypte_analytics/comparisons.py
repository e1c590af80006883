"""Comparing each dataset with the CSP, so that a restore of either server undoes no promise."""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

from cachetools import LRUCache

from crypte_analytics.csp import Csp
from crypte_analytics.restarts import Reason, Restart
from crypte_analytics.store.journal import JournalStore
from crypte_analytics.store.ledger_mirror import Mirror
from crypte_analytics.store.lost_segments import Held, LostSegments
from crypte_analytics.store.snapshots import Snapshots
from crypte_analytics.store.uploads import UploadStore
from crypte_common.accounting.chain import PAGE_ENTRIES, Entry, Head, Witness, both_rolled_back
from crypte_common.errors import Conflict, CrypteError, NotFound, Unavailable
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.journal import AWAITS_RECOVERY, PAGE_RECORDS, Comparison, Record

_log = logging.getLogger("crypte.restores")

_PAUSE_SECONDS = 2


class Comparisons:
    def __init__(
        self,
        store: JournalStore,
        uploads: UploadStore,
        segments: LostSegments,
        snapshots: Snapshots,
        mirror: Mirror,
        csp: Csp,
        after_withdrawals: Callable[[DatasetInfo], Awaitable[None]],
    ) -> None:
        self._store, self._snapshots, self._mirror, self._csp = store, snapshots, mirror, csp
        self._uploads, self._after_withdrawals = uploads, after_withdrawals
        self._segments = segments
        self._compared: dict[str, str] = {}  # the edition of each
        self._whole_since: dict[str, int] = {}  # the first generation that may answer
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._sweep: asyncio.Task[str | None] | None = None
        self._issued: LRUCache[Witness, None] = LRUCache(1024)
        csp.on_doubt = self.doubt

    def doubt(self, dataset_id: str) -> None:
        self._compared.pop(dataset_id, None)
        self._whole_since.pop(dataset_id, None)

    async def require_whole(self, info: DatasetInfo, generation: int) -> None:
        """For a snapshot of that generation. Once the servers agree, it costs nothing."""
        if generation >= self._whole_since.get(info.id, math.inf):
            return
        await self.compare(info)
        if await self._stopped(info):  # a lost revision may have been made again since
            await self.follow(await self._csp.find(info.name) or info)
            if cause := await self._stopped(info):
                raise Conflict(f"{cause} Nothing was charged.")
        generation = await asyncio.to_thread(self._snapshots.generation, info.id)
        if generation < self._whole_since.get(info.id, math.inf):  # repaired or erased since
            self._compared.pop(info.id, None)
            await self.compare(info)
        raise Restart(Reason.STALE_FACTS)

    def note_issued(self, witness: Witness) -> None:
        """Its client will name it in the next query, which then needs no look at the store."""
        self._issued[witness] = None

    async def require_seen(self, seen: Witness) -> None:
        """Only the caller is refused, so a false witness stops no one else."""
        if seen in self._issued:
            return
        if not await asyncio.to_thread(self._mirror.holds, seen.dataset_id, seen.head):
            with suppress(NotFound):  # it has been deleted
                if not await self._csp.has_had(seen):
                    raise both_rolled_back(seen)

    async def compare(self, info: DatasetInfo) -> None:
        """Unless this process has done so."""
        if info.id not in self._compared:
            async with self._turns[info.id]:
                if info.id not in self._compared:
                    held = await asyncio.to_thread(self._segments.held, info.id)
                    latest = await self._csp.find(info.name)
                    await self._compare(latest if latest and latest.id == info.id else info, held)

    async def follow(self, info: DatasetInfo) -> None:
        """With fresh facts: compare again if periods or revisions have changed."""
        self._note_edition(info.id, info.edition)
        await self.compare(info)

    def _note_edition(self, dataset_id: str, edition: str) -> None:
        if self._compared.get(dataset_id, edition) != edition:
            self.doubt(dataset_id)

    async def report(self, info: DatasetInfo) -> None:
        """When it returns, the CSP has every change so far on disk."""
        async with self._turns[info.id]:
            await self._report(info)

    async def withdraw_all(self, info: DatasetInfo) -> None:
        """Before the AS erases a dataset that lives on at the CSP."""
        await self.report(info)
        await self._csp.withdraw_all(info)

    async def require_none_stopped(self) -> None:
        if self._sweep is None or self._sweep.done():
            self._sweep = asyncio.create_task(self._compare_all())
        if cause := await asyncio.shield(self._sweep):  # it outlasts a probe's patience
            raise Unavailable(cause)

    async def keep_comparing(self) -> None:
        while True:
            with suppress(CrypteError):
                await self.require_none_stopped()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _compare_all(self) -> str | None:
        """Why some dataset is stopped. Anyone may be told, so it names none."""
        lost = await asyncio.to_thread(self._store.lost)
        unreported = await asyncio.to_thread(self._store.with_unreported)
        for each in (standings := await self._csp.standings()):
            self._note_edition(each.id, each.edition)
            if each.agreement != ("incomplete" if each.id in lost else "agreed"):
                self.doubt(each.id)
        if due := [s for s in standings if s.id not in self._compared or s.id in unreported]:
            for each in due:
                with suppress(NotFound):
                    if info := await self._csp.find(each.name):
                        await self.compare(info)
                        await self.report(info)
            standings = await self._csp.standings()
        if any(each.awaits_recovery for each in standings):
            return AWAITS_RECOVERY
        if any(each.agreement == "incomplete" for each in standings):
            return (
                "A restore has lost uploads, and their dataset is stopped. The log names it, and "
                "`crypte lost` lists them."
            )
        return None

    async def _compare(self, info: DatasetInfo, held: Held) -> None:
        if len(info.dropped_periods) > 0 and await asyncio.to_thread(
            self._uploads.drop_periods, info
        ):
            await self._after_withdrawals(info)
        journal: dict[str, Record] = {}
        page = (await self._csp.journal(info, after="")).records
        while page:
            journal |= {record.id: record for record in page}
            is_full = len(page) == PAGE_RECORDS
            page = (await self._csp.journal(info, page[-1].id)).records if is_full else ()
        if erased := await asyncio.to_thread(self._store.take_in, info, journal):
            await self._after_withdrawals(info)
            _log.warning(
                "After a restore, %d uploads to %s are withdrawn again.", erased, info.name
            )
        await asyncio.to_thread(self._segments.sort_out, info, held)
        await self._report(info)
        head = await self._catch_up(info)
        if lost := await self._stopped(info):
            _log.error("%s", lost)
        generation = await asyncio.to_thread(self._snapshots.generation, info.id)
        await self._csp.conclude(info, Comparison(head=head, lacks_uploads=bool(lost)))
        self._compared[info.id] = info.edition
        if lost:
            self._whole_since.pop(info.id, None)
        else:
            self._whole_since[info.id] = generation

    async def _report(self, info: DatasetInfo) -> None:
        while (news := await asyncio.to_thread(self._store.unreported, info.id)).records:
            await self._csp.report(info, news)
            await asyncio.to_thread(self._store.mark_reported, info.id, news)
            if len(news.records) < PAGE_RECORDS:
                return

    async def _catch_up(self, info: DatasetInfo) -> Head:
        """The mirror's head, once it has every entry that it can take from the CSP."""
        head = await asyncio.to_thread(self._mirror.head, info.id)
        if not await self._csp.has_had(Witness(dataset=info.name, dataset_id=info.id, head=head)):
            _log.error("The dataset %s is stopped. %s", info.name, AWAITS_RECOVERY)
            return head
        try:
            # With the head's own entry, which shows whether a recovery has moved it.
            entries = await self._entries(info, max(0, head.number - 1))
            await asyncio.to_thread(self._mirror.keep, info.id, entries)
        except Conflict:
            await asyncio.to_thread(self._mirror.replace, info.id, await self._entries(info, 0))
        return await asyncio.to_thread(self._mirror.head, info.id)

    async def _entries(self, info: DatasetInfo, after: int) -> list[Entry]:
        entries: list[Entry] = []
        while True:
            page = await self._csp.ledger(info.name, after + len(entries))
            if page.dataset_id != info.id:
                raise NotFound(f"The dataset {info.name!r} has been deleted.")
            entries += page.entries
            if len(page.entries) < PAGE_ENTRIES:
                return entries

    async def _stopped(self, info: DatasetInfo) -> str | None:
        """The cause, if the dataset has lost uploads."""
        if not (lost := (await asyncio.to_thread(self._store.lost)).get(info.id)):
            return None
        if unreadable := await asyncio.to_thread(self._segments.count, info.id):
            return _unreadable(info.name, unreadable)
        return _missing(info.name, lost)


def _unreadable(name: str, lost: int) -> str:
    return (
        f"The CSP was restored from a backup that lacks the period or the revision of {lost:,} of "
        f"the uploads to {name!r}, so the dataset is stopped. `crypte-csp recover` tells its "
        "operator what to open or revise again, and a revision brings its uploads back. "
        f"`crypte lost {name}` shows which are still lost. Their owners must send them again, or "
        f"the operator must run `crypte lost {name} --accept`."
    )


def _missing(name: str, lost: int) -> str:
    return (
        f"The Analytics Server was restored from a backup that lacks {lost:,} of the uploads to "
        f"{name!r}, so the dataset is stopped. `crypte lost {name}` shows the operator and each "
        "owner which. It answers again once their owners have sent them again, or the operator "
        f"has run `crypte lost {name} --accept`."
    )
