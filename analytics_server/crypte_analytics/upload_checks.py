"""Checking acknowledged uploads, in batches, before any answer counts them."""

import asyncio
import logging
import secrets
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from crypte_analytics.csp import Csp
from crypte_analytics.masking import Randomisers, mask_every_slot
from crypte_analytics.restarts import Restart
from crypte_analytics.store.censuses import listed
from crypte_analytics.store.link_shares import LinkShares
from crypte_analytics.store.snapshots import Snapshots
from crypte_analytics.store.stored_blocks import announced, restarting_if_withdrawn
from crypte_analytics.store.totals import TotalsStore
from crypte_common.crypto.proofs import ProvenTotals, all_proofs_hold
from crypte_common.errors import NotFound, NotSealed
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.linking.census import Census, PeriodOf
from crypte_common.mpc.linking.id_check import people_are_in_order
from crypte_common.mpc.protocols.dialogue import AnalyticsSide
from crypte_common.mpc.protocols.upload_check import check_uploads
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.orders import CheckOrder
from crypte_common.wire.periods import Segment

_log = logging.getLogger("crypte.uploads")

_BACKLOG = 256  # uploads that are checked at once, even if the AS is never idle


class Checks:
    def __init__(
        self, totals: TotalsStore, snapshots: Snapshots, csp: Csp, randomisers: Randomisers
    ) -> None:
        self._totals, self._snapshots = totals, snapshots
        self._csp, self._randomisers = csp, randomisers
        self._waiting: dict[str, DatasetInfo] = {}
        self._backlog: Counter[str] = Counter()
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks: set[asyncio.Task[None]] = set()

    def note_upload(self, info: DatasetInfo) -> None:
        self._waiting[info.id] = info
        self._backlog[info.id] += 1
        if self._backlog[info.id] == _BACKLOG:
            self._start(info)

    async def settle_some(self) -> bool:
        """Whether any dataset was waiting."""
        if waiting := bool(self._waiting):
            await self.settle(self._waiting.popitem()[1])
        return waiting

    async def settle(self, info: DatasetInfo) -> None:
        """Count or set aside every upload so far. It goes on even if the caller is cancelled."""
        await asyncio.shield(self._start(info))

    def _start(self, info: DatasetInfo) -> asyncio.Task[None]:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                _log.warning("Uploads to %s wait for their check: %r", info.name, error)

        self._tasks.add(task := asyncio.create_task(self._settle(info)))
        task.add_done_callback(finished)
        return task

    async def _settle(self, info: DatasetInfo) -> None:
        async with self._turns[info.id]:
            self._waiting.pop(info.id, None)
            self._backlog.pop(info.id, None)
            for name in await asyncio.to_thread(self._totals.awaiting_checks, info.id):
                if not info.find_segment(*name):
                    info = await self._csp.find(info.name) or info
                if segment := info.find_segment(*name):
                    with suppress(NotFound):  # its period has just been dropped
                        await self._settle_segment(segment)

    async def _settle_segment(self, segment: Segment) -> None:
        await self._check_again(segment)
        for batch in await asyncio.to_thread(self._totals.pending_batches, segment):
            # If a withdrawal or another process changes the batch, go on with what is left.
            while claims := await asyncio.to_thread(self._totals.claims, segment, batch):
                with suppress(Restart), restarting_if_withdrawn(self._snapshots.rows):
                    await self._sort_out(segment, claims)
                    break

    async def _check_again(self, segment: Segment) -> None:
        """Batches that pass stay where they are, and so do the indexes that hold them."""
        if await asyncio.to_thread(self._totals.has_doubts, segment):
            for batches in await asyncio.to_thread(self._totals.doubted_batches, segment):
                await self._send_back_faulty(segment, batches)
                await asyncio.to_thread(self._totals.trust_from, segment, min(batches))
            await asyncio.to_thread(self._totals.trust_from, segment, 0)

    async def _send_back_faulty(self, segment: Segment, batches: Sequence[int]) -> None:
        while claims := await asyncio.to_thread(self._totals.claims_of_batches, segment, batches):
            with suppress(Restart), restarting_if_withdrawn(self._snapshots.rows):
                if await self._fault(segment, claims) is None:
                    return
                break
        if len(batches) == 1:
            await asyncio.to_thread(self._totals.send_back, segment, batches[0])
        else:
            await self._send_back_faulty(segment, batches[: len(batches) // 2])
            await self._send_back_faulty(segment, batches[len(batches) // 2 :])

    async def _sort_out(self, segment: Segment, claims: Sequence[ProvenTotals]) -> None:
        ids = [claim.provenance.upload_id for claim in claims]
        if (fault := await self._fault(segment, claims)) is None:
            await asyncio.to_thread(self._totals.admit, segment, claims)
        elif len(claims) == 1:
            await asyncio.to_thread(self._totals.set_aside, segment, ids[0], fault)
            _log.warning("The upload %s to %s was set aside: %s", ids[0], segment.dataset, fault)
        else:
            await self._sort_out(segment, claims[: len(claims) // 2])
            await self._sort_out(segment, claims[len(claims) // 2 :])

    async def _fault(self, segment: Segment, claims: Sequence[ProvenTotals]) -> str | None:
        # The proofs come first: without them the verdict could tell of another owner's rows.
        key = segment.paillier_key
        if not await asyncio.to_thread(all_proofs_hold, key, claims):
            return "Its proof does not hold for these ciphertexts, dataset, id and sender."
        try:
            return await self._fault_in_rows(segment, claims) if segment.definition.rows else None
        except NotSealed as refusal:
            return str(refusal)

    async def _fault_in_rows(self, segment: Segment, claims: Sequence[ProvenTotals]) -> str | None:
        key, ids = segment.paillier_key, [claim.provenance.upload_id for claim in claims]
        plans = await asyncio.to_thread(self._snapshots.blocks_of_uploads, segment, ids)
        masked, masks = await asyncio.to_thread(
            mask_every_slot, key, [claim.totals for claim in claims], self._randomisers
        )
        order = CheckOrder(
            dataset=segment.dataset,
            dataset_id=segment.dataset_id,
            segment=segment.name,
            seed=secrets.token_bytes(16),
        )
        faults = []

        async def compute(party: Party) -> None:
            await party.ot.channel.send(np.frombuffer(masked, np.uint8))
            stored = self._snapshots.blocks(plans)
            blocks = announced(party.ot.channel, stored, self._snapshots.rows.url)
            if not await check_uploads(party, segment.layout, order.seed, masks, blocks):
                faults.append("Its totals disagree with its rows, or a row is malformed.")
            if segment.definition.has_ids:
                period = PeriodOf.holding(segment)
                census = Census(period, [listed(segment, plan) for plan in plans])
                shares = LinkShares(party.ot.channel, self._snapshots, {})
                await shares.announce([census])
                if not await people_are_in_order(party, census, shares):
                    faults.append("Its ids do not rise, or a blank row comes before a real one.")

        await self._csp.carry_out(AnalyticsSide(order, compute))
        return next(iter(faults), None)
