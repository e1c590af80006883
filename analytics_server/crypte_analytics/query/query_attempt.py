"""One attempt at a query: from the totals, cached cells and scans to the CSP's release."""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Literal, NoReturn

import numpy as np

from crypte_analytics.cluster.tasks import Declined
from crypte_analytics.masking import mask_totals
from crypte_analytics.query.attempt import Attempt
from crypte_analytics.query.drafts import draft_of
from crypte_analytics.query.jobs import Job
from crypte_analytics.query.passes import Passes
from crypte_analytics.query.prepared import Prepared
from crypte_analytics.restarts import History, Reason, Restart
from crypte_analytics.services import Services
from crypte_common.errors import BudgetExceeded, NotFound
from crypte_common.estimation.evidence import evidence_of
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.protocols.dialogue import AnalyticsSide, Outcome
from crypte_common.mpc.protocols.query import Sources
from crypte_common.mpc.protocols.segment_cells import Cells
from crypte_common.mpc.shares import Numbers
from crypte_common.wire.orders import Done, LinkOrder, Missing, Order, Release, Scanned, TotalsOrder


class _Accepted(Exception):
    """Ends a connection in the middle of an order that was only a question."""


async def _stop(_: Party) -> NoReturn:
    raise _Accepted


class QueryAttempt(Attempt):
    def __init__(
        self,
        job: Job,
        services: Services,
        prepared: Prepared,
        history: History,
        kind: Literal["query", "cache"] = "query",
    ) -> None:
        super().__init__(job, services, prepared.info, prepared.snapshot)
        physical, asked = prepared.physical, prepared.view.rows
        self._advance = advance = job.expecting(prepared.rows_to_read + prepared.link_cost.pairs)
        self._prepared, self._were_whole = prepared, True
        self._passes = [Passes(services, routing, advance) for routing in prepared.routings]
        self._is_first = Reason.WITHDRAWAL not in history.restarts
        threshold_id = evidence_of(prepared.session).threshold_id if prepared.session else None
        if (question := physical.plans.sparse_vector) and not question.number:
            threshold_id = self.id
        self.order = Order(
            **self._heading,
            kind=kind,
            plans=physical.plans,
            epsilon=physical.epsilon,
            delta=physical.delta,
            periods=prepared.periods,
            renyi_order=physical.renyi_order,
            noise=prepared.question.noise,
            empty=asked.periods.empty if asked.periods else (),
            segments=tuple(each.order for each in prepared.program.segments),
            indexes=tuple(index.id for index in prepared.indexes),
            has_cluster=bool(services.cluster),
            threshold_id=threshold_id,
            joined=prepared.right and prepared.right.named,
        )
        self.draft = draft_of(prepared, job.key.id, threshold_id)

    async def run(self) -> Release | Done:
        """`Done` if the order only fills the cache."""
        try:
            if not self._prepared.program.needs_rounds:
                return await self._in_one_request()
            reply = await self._link() or await self._preflight() or await self._in_rounds()
        except BudgetExceeded, NotFound:
            await asyncio.to_thread(self._services.answers.drop_share, self.order)
            raise
        if isinstance(reply, Missing):
            # Unless another job has replaced them, it has most likely restarted, and lost all.
            if set(reply.missing) & self._services.snapshots.cells.keys():
                self._services.snapshots.forget(self._info.id)
            for index_id in set(reply.missing) & set(self.order.indexes):
                await asyncio.to_thread(self._services.indexes.drop, index_id)
            raise Restart(Reason.LOST_CELLS)
        if not self._were_whole:
            await self._services.snapshots.forget_withdrawn(self._info.id)
            raise Restart(Reason.WITHDRAWAL)
        return reply

    async def _in_one_request(self) -> Release:
        async with self._services.scheduler.with_csp(self._prepared.effort):
            masked, cells = await self._masked()
            with_noise = partial(self._prepared.program.with_own_noise, cells, first=True)
            await self._commit_to(await self._services.scheduler.compute(with_noise))
            order = TotalsOrder(order=self.order, ciphertexts=masked)
            return await self._services.csp.release(order)

    async def _link(self) -> Outcome | None:
        """Whatever is not stored yet. The CSP may have the answer already."""
        prepared, services = self._prepared, self._services
        if keys := [item.key for item in prepared.linkage.wanted]:
            await asyncio.to_thread(services.snapshots.links.note_use, keys)
        if not (cost := prepared.link_cost).traffic:
            return None
        order = LinkOrder(dataset=self._info.name, dataset_id=self._info.id, order=self.order)
        outcome = await services.linking.run(
            order, prepared.linkage, cost, prepared.generations, self._advance
        )
        return None if isinstance(outcome, Done) else outcome

    async def _preflight(self) -> Outcome | None:
        """Before a long scan: the CSP may have the answer already, or have lost cached cells."""
        has_cached = any(routing.cached for routing in self._prepared.routings)
        if self._prepared.uses_cluster and (has_cached or not self._job.is_free):
            with suppress(_Accepted):
                async with self._services.scheduler.with_csp(0):
                    return await self._services.csp.carry_out(AnalyticsSide(self.order, _stop))
        return None

    async def _in_rounds(self) -> Outcome:
        prepared, order, services = self._prepared, self.order, self._services
        if prepared.uses_cluster:  # first, so that the order needs no replica to outlive them
            async with services.scheduler.on_cluster():
                with suppress(Declined):
                    for place, passes in enumerate(self._passes):
                        await passes.run_on_cluster(order, prepared.physical.schema, place)

        async def compute(party: Party) -> Numbers | None:
            (masked, cells), cache = await masking, services.snapshots.cells
            await party.ot.channel.send(np.frombuffer(masked, np.uint8))
            for route in chain(*(each.routes for each in order.segments)):
                cache.get(route.cached or "")  # counts as a use, as it does at the CSP
            cached = (routing.cached for routing in prepared.routings)
            sources = list(map(Sources, cells, cached, self._passes, strict=True))
            are_whole, secret = partial(self._tell_if_whole, party), self._snapshot.secret
            return await prepared.program.run(party, order, sources, cache, are_whole, secret)

        async with services.scheduler.with_csp(prepared.effort):
            masking = asyncio.create_task(self._masked())  # while the CSP plans
            try:
                return await services.csp.carry_out(AnalyticsSide(order, compute, self._commit_to))
            finally:
                masking.cancel()

    async def _tell_if_whole(self, party: Party) -> bool:
        """A first attempt also gives up rows that are withdrawn after it has read them. A later
        one does not, or a stream of withdrawals could keep it from ever ending."""
        self._were_whole = all(passes.are_whole for passes in self._passes)
        if self._were_whole and self._is_first:
            for dataset_id, then in self._prepared.generations.items():
                now = await asyncio.to_thread(self._services.snapshots.generation, dataset_id)
                self._were_whole &= then in (now, 0)  # it has none before its first upload
        await party.ot.channel.tell(Scanned(is_whole=self._were_whole))
        return self._were_whole

    async def _masked(self) -> tuple[bytes, list[Cells]]:
        """Ciphertexts for the CSP, and this server's share of what each segment's totals give."""
        prepared = self._prepared

        def mask() -> tuple[bytes, list[Cells]]:
            snapshots = (routing.snapshot for routing in prepared.routings)
            found = [
                mask_totals(
                    own.segment.paillier_key, own.totals, gathers, self._services.randomisers
                )
                for own, gathers in zip(snapshots, prepared.program.gathers, strict=True)
            ]
            return b"".join(masked for masked, _ in found), [cells for _, cells in found]

        return (
            await self._services.scheduler.compute(mask)
            if any(prepared.program.gathers)
            else mask()
        )

    async def _commit_to(self, share: Numbers) -> None:
        self._job.commits()
        await asyncio.to_thread(
            self._services.answers.keep_share,
            self.order,
            self.draft,
            self._job.request,
            self._job.started,
            share,
        )
