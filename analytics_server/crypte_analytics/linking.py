"""When people are linked: once uploads have stopped for a moment, or else at first need."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import nullcontext

from crypte_analytics.csp import Csp
from crypte_analytics.restarts import Restart
from crypte_analytics.scheduler import Scheduler
from crypte_analytics.store.censuses import Censuses
from crypte_analytics.store.link_shares import LinkShares
from crypte_analytics.store.snapshots import Snapshots
from crypte_analytics.store.stored_blocks import restarting_if_withdrawn
from crypte_analytics.upload_checks import Checks
from crypte_common.errors import CrypteError
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.linking.linkage import CAP, Cost, Linkage
from crypte_common.mpc.protocols.dialogue import AnalyticsSide, Outcome
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.orders import LinkOrder

Advance = Callable[[int], None]

_QUIET_SECONDS = 3
_log = logging.getLogger("crypte.linking")


class Linking:
    def __init__(
        self,
        snapshots: Snapshots,
        csp: Csp,
        checks: Checks,
        scheduler: Scheduler,
        scan_bytes: int | None,
    ) -> None:
        self._snapshots, self._csp, self._checks = snapshots, csp, checks
        self._scheduler, self._scan_bytes = scheduler, scan_bytes
        self.censuses = Censuses()
        self._changed: dict[str, float] = {}  # by the dataset's name
        self._merging: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._watchers: defaultdict[str, list[Advance]] = defaultdict(list)

    def note_change(self, info: DatasetInfo) -> None:
        if info.definition.has_ids:
            self._changed[info.name] = time.monotonic()

    def check_size(self, cost: Cost) -> None:
        cost.require_within(self._scan_bytes, "analytics")

    async def run(
        self,
        order: LinkOrder,
        linkage: Linkage,
        cost: Cost,
        generations: Mapping[str, int],
        advance: Advance,
    ) -> Outcome:
        """A dataset's merges take turns, so that none is done twice. All who wait see progress."""
        watchers = self._watchers[order.dataset_id]

        def tell_all(pairs: int) -> None:
            for each in watchers:
                each(pairs)

        async def compute(party: Party) -> None:
            shares = LinkShares(party.ot.channel, self._snapshots, generations)
            await shares.announce(linkage.censuses)
            await linkage.run(party, shares, tell_all)

        turn = self._merging[order.dataset_id] if cost.pairs else nullcontext()
        watchers.append(advance)
        try:
            async with self._scheduler.with_csp(math.inf if cost.pairs else cost.traffic), turn:
                with restarting_if_withdrawn(self._snapshots.rows):
                    return await self._csp.carry_out(AnalyticsSide(order, compute))
        finally:
            watchers.remove(advance)

    async def keep_linking(self) -> None:
        while True:
            await asyncio.sleep(_QUIET_SECONDS / 6)
            for name in list(self._changed):
                if self._changed[name] + _QUIET_SECONDS < time.monotonic():
                    del self._changed[name]
                    try:
                        with self._scheduler.serving("(linking)", is_long=True):
                            await self._apply_the_cap(name)
                    except (CrypteError, Restart) as error:
                        _log.info("Linking %s is left to its next query: %r", name, error)

    async def _apply_the_cap(self, name: str) -> None:
        if (info := await self._csp.find(name)) is None:
            return
        await self._checks.settle(info)

        def plan() -> tuple[Linkage, Cost, int]:
            snapshot = self._snapshots.take(info, info.open_periods, lambda _: True)
            linkage = Linkage(CAP, list(self.censuses.of(snapshot).values()))
            return linkage, linkage.cost(self._snapshots.links.stored), snapshot.generation

        linkage, cost, generation = await self._scheduler.compute(plan)
        self.check_size(cost)
        if cost.traffic:
            order = LinkOrder(dataset=info.name, dataset_id=info.id)
            await self.run(order, linkage, cost, {info.id: generation}, lambda _: None)
            _log.info("The uploads to %s are linked.", name)
