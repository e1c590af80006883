"""One attempt at a query: from the totals, cached cells and scans to the CSP's release."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Literal, NoReturn

import numpy as np

from crypte_analytics.masking import mask_totals
from crypte_analytics.query.attempt import Attempt
from crypte_analytics.query.jobs import Job
from crypte_analytics.query.passes import Passes
from crypte_analytics.query.preparation import Prepared
from crypte_analytics.restarts import History, Reason, Restart
from crypte_analytics.services import Services
from crypte_common.errors import BudgetExceeded, NotFound
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.own_noise import draw_for
from crypte_common.mpc.protocols.dialogue import AnalyticsSide, Outcome
from crypte_common.mpc.protocols.query import Cells
from crypte_common.mpc.shares import Numbers
from crypte_common.wire.orders import Done, Missing, Order, Release, TotalsOrder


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
        threshold_id: str | None = None,
    ) -> None:
        routing = prepared.routing
        super().__init__(job, services, prepared.info, prepared.snapshot)
        advance = job.expecting(prepared.rows_to_read)
        is_first = Reason.WITHDRAWAL not in history.restarts
        self._prepared, self._passes = prepared, Passes(services, prepared, advance, is_first)
        if (question := prepared.physical.plans.sparse_vector) and not question.number:
            threshold_id = self._heading["attempt"]
        self._order = Order(
            **self._heading,
            kind=kind,
            plans=prepared.physical.plans,
            epsilon=prepared.physical.epsilon,
            delta=prepared.physical.delta,
            renyi_order=prepared.physical.renyi_order,
            noise=prepared.question.noise,
            routes=routing.program.routes,
            pieces=self._passes.counts,
            indexes=tuple(routing.indexes),
            on_cluster=routing.on_cluster if services.cluster else None,
            threshold_id=threshold_id,
        )

    async def run(self) -> Release | Done:
        """`Done` if the order only fills the cache."""
        try:
            if not self._prepared.physical.needs_rounds:
                return await self._in_one_request()
            reply = await self._preflight() or await self._in_rounds()
        except BudgetExceeded, NotFound:
            await asyncio.to_thread(self._services.answers.drop_share, self._order)
            raise
        if isinstance(reply, Missing):
            # Unless another job has replaced them, it has most likely restarted, and lost all.
            if set(reply.missing) & self._services.snapshots.cells.keys():
                self._services.snapshots.forget(self._info.id)
            for index_id in set(reply.missing) & set(self._order.indexes):
                await asyncio.to_thread(self._services.indexes.drop, index_id)
            raise Restart(Reason.LOST_CELLS)
        if not self._passes.were_whole:
            await self._services.snapshots.forget_withdrawn(self._info.id)
            raise Restart(Reason.WITHDRAWAL)
        return reply

    async def _in_one_request(self) -> Release:
        async with self._services.scheduler.with_csp(self._prepared.effort):
            masked, shares = await self._masked(with_noise=True)
            steps = self._prepared.physical.steps
            await self._commit_to(Numbers.concatenate([shares[step.tallies[0]] for step in steps]))
            order = TotalsOrder(order=self._order, ciphertexts=masked)
            return await self._services.csp.release(order)

    async def _preflight(self) -> Outcome | None:
        """Before a long scan: the CSP may have the answer already, or have lost cached cells."""
        routing = self._prepared.routing
        if routing.on_cluster and (any(routing.starts) or not self._job.is_free):
            with suppress(_Accepted):
                async with self._services.scheduler.with_csp(0):
                    return await self._services.csp.carry_out(AnalyticsSide(self._order, _stop))
        return None

    async def _in_rounds(self) -> Outcome:
        prepared, order, services = self._prepared, self._order, self._services
        program, starts = prepared.routing.program, prepared.routing.starts
        if prepared.routing.on_cluster:
            async with services.scheduler.on_cluster():
                await self._passes.run_on_cluster(order)

        async def compute(party: Party) -> Numbers | None:
            (masked, cells), cache = await masking, services.snapshots.cells
            await party.ot.channel.send(np.frombuffer(masked, np.uint8))
            for route in order.routes:
                cache.get(route.cached or "")  # counts as a use, as it does at the CSP
            secret = self._snapshot.secret
            return await program.run(party, order, cells, starts, cache, self._passes, secret)

        async with services.scheduler.with_csp(prepared.effort):
            masking = asyncio.create_task(self._masked(with_noise=False))  # while the CSP plans
            try:
                return await services.csp.carry_out(AnalyticsSide(order, compute, self._commit_to))
            finally:
                masking.cancel()

    async def _masked(self, with_noise: bool) -> tuple[bytes, Cells]:
        if not self._prepared.gathers:
            return b"", {}
        return await self._services.scheduler.compute(partial(self._mask, with_noise))

    def _mask(self, with_noise: bool) -> tuple[bytes, Cells]:
        prepared, key = self._prepared, self._info.paillier_key
        noise = {
            tally: Numbers(draw_for(step, tally.cells), first=True)
            for step in (prepared.physical.steps if with_noise else ())
            for tally in step.tallies
        }
        return mask_totals(
            key, self._snapshot.totals, prepared.gathers, noise, self._services.randomisers
        )

    async def _commit_to(self, share: Numbers) -> None:
        self._job.commits()
        await asyncio.to_thread(
            self._services.answers.keep_share,
            self._order,
            self._job.request,
            self._job.started,
            share,
        )
