"""One attempt at a query: from the totals, cached cells and scans to the CSP's release."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Literal, NoReturn

import numpy as np

from crypte_analytics.cluster.tasks import Declined
from crypte_analytics.masking import mask_totals
from crypte_analytics.query.attempt import Attempt
from crypte_analytics.query.jobs import Job
from crypte_analytics.query.preparation import Prepared
from crypte_analytics.restarts import Reason, Restart
from crypte_analytics.services import Services
from crypte_analytics.store.stored_blocks import StoredBlock
from crypte_common.errors import BudgetExceeded, NotFound
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.own_noise import draw_for
from crypte_common.mpc.protocols.dialogue import AnalyticsSide, Outcome
from crypte_common.mpc.protocols.query import Cells
from crypte_common.mpc.protocols.scan import scan
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.measures import Tally
from crypte_common.wire.orders import Done, Missing, Order, Release, Runs, TotalsOrder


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
        kind: Literal["query", "cache"] = "query",
        threshold_id: str | None = None,
    ) -> None:
        routing = prepared.routing
        super().__init__(
            job, services, prepared.info, prepared.snapshot, sum(p.rows for p in routing.passes)
        )
        self._prepared = prepared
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
            indexes=tuple(routing.indexes),
            on_cluster=routing.on_cluster if services.cluster else None,
            threshold_id=threshold_id,
        )

    async def run(self) -> Release | Done:
        """`Done` if the order only fills the cache."""
        try:
            if not self._prepared.physical.needs_rounds:
                return await self._in_one_request()
            reply = await self._preflight() or await self._in_rounds(await self._on_the_cluster())
        except (BudgetExceeded, NotFound):
            await asyncio.to_thread(self._services.answers.drop_share, self._order)
            raise
        if isinstance(reply, Missing):
            # A CSP that has lost some cached cells has most likely restarted, and lost all.
            self._services.snapshots.forget(self._info.id)
            for index_id in set(reply.missing) & set(self._order.indexes):
                await asyncio.to_thread(self._services.indexes.drop, index_id)
            raise Restart(Reason.LOST_CELLS)
        return reply

    async def _in_one_request(self) -> Release:
        masked, shares = await asyncio.to_thread(self._mask, with_noise=True)
        await self._commit_to(
            Numbers.concatenate([shares[step.tallies[0]] for step in self._prepared.physical.steps])
        )
        return await self._services.csp.release(TotalsOrder(order=self._order, ciphertexts=masked))

    async def _preflight(self) -> Outcome | None:
        """Before a long scan: the CSP may have the answer already, or have lost cached cells."""
        routing = self._prepared.routing
        if routing.on_cluster and (any(routing.starts) or not self._job.is_free):
            with suppress(_Accepted):
                return await self._services.csp.carry_out(AnalyticsSide(self._order, _stop))
        return None

    async def _on_the_cluster(self) -> dict[int, tuple[Runs, Numbers]]:
        """These passes come first, so that the order needs no replica to outlive them."""
        program, cluster, scanned = self._prepared.routing.program, self._services.cluster, {}
        with suppress(Declined), self._dropping_broken_index():
            for number in self._prepared.routing.on_cluster:
                assert cluster
                rows = self._prepared.routing.passes[number].rows
                scanned[number] = await cluster.scan(
                    program, self._order, number, self._blocks(number), rows, self._advance
                )
        return scanned

    async def _in_rounds(self, on_cluster: dict[int, tuple[Runs, Numbers]]) -> Outcome:
        prepared, order, cache = self._prepared, self._order, self._services.snapshots.cells
        program, starts = prepared.routing.program, prepared.routing.starts
        masking = asyncio.create_task(asyncio.to_thread(self._mask, False))  # while the CSP plans

        async def compute(party: Party) -> Numbers | None:
            async def run_pass(number: int, tallies: list[Tally]) -> Numbers:
                if not order.is_on_cluster(number):
                    blocks = self._read(channel, self._blocks(number))
                    return await scan(party, prepared.physical.schema, tallies, blocks)
                if number not in on_cluster:  # the CSP has since changed its mind
                    raise Restart(Reason.DECLINED_TASK)
                runs, share = on_cluster[number]
                await channel.tell(runs)
                return share

            channel, (masked, cells) = party.ot.channel, await masking
            await channel.send(np.frombuffer(masked, np.uint8))
            for route in order.routes:
                cache.get(route.cached or "")  # counts as a use, as it does at the CSP
            secret = self._snapshot.secret
            return await program.run(party, order, cells, starts, cache, run_pass, secret)

        return await self._services.csp.carry_out(AnalyticsSide(order, compute, self._commit_to))

    async def _blocks(self, number: int) -> AsyncIterator[StoredBlock]:
        services, routing = self._services, self._prepared.routing
        wanted = routing.passes[number]
        plans = self._snapshot.blocks_after(wanted.skipped)
        async for parts in services.snapshots.blocks(
            plans, for_workers=number in routing.on_cluster
        ):
            yield parts
        if wanted.index_id and wanted.bins:
            index, schema = routing.indexes[wanted.index_id], self._info.definition
            async for bins in services.indexes.blocks(index, wanted.bins.slots, schema):
                yield bins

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
