"""One attempt at a query: from the totals, cached cells and scans to the CSP's release."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Literal

import numpy as np
from pydantic import TypeAdapter

from crypte_analytics.cluster.tasks import Declined
from crypte_analytics.masking import mask_totals
from crypte_analytics.query.attempt import Attempt
from crypte_analytics.query.jobs import Job
from crypte_analytics.query.preparation import Prepared
from crypte_analytics.services import Services
from crypte_analytics.store.stored_blocks import SnapshotGone, StoredBlock
from crypte_common.crypto.paillier import Slots
from crypte_common.errors import BudgetExceeded, NotFound
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.own_noise import draw_for
from crypte_common.mpc.protocols.query import cells_from_rows, measure, session_seed
from crypte_common.mpc.protocols.scan import scan
from crypte_common.planner.measures import Tally
from crypte_common.wire.orders import PROCEED, Missing, Order, Release, Runs, TotalsOrder

_REFUSAL = TypeAdapter[Release | Missing](Release | Missing)


class _Accepted(Exception):
    """Ends a connection in the middle of an order that was only a question."""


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
        if (question := prepared.plans.sparse_vector) and not question.number:
            threshold_id = self._heading["attempt"]
        self._order = Order(
            **self._heading,
            kind=kind,
            plans=prepared.plans,
            epsilon=prepared.physical.epsilon,
            delta=prepared.physical.delta,
            renyi_order=prepared.physical.renyi_order,
            noise=prepared.question.noise,
            routes=routing.routes,
            indexes=tuple(routing.indexes),
            spread=routing.spread if services.cluster else None,
            threshold_id=threshold_id,
        )

    async def run(self) -> Release | None:
        """None if the order only fills the cache."""
        try:
            if not self._prepared.physical.needs_rounds:
                return await self._in_one_request()
            reply = await self._objection() or await self._in_rounds(await self._on_the_cluster())
        except (BudgetExceeded, NotFound):
            await asyncio.to_thread(self._services.answers.drop_share, self._order)
            raise
        if isinstance(reply, Missing):
            # A CSP that has lost some cached cells has most likely restarted, and lost all.
            self._services.snapshots.forget(self._info.id)
            for index_id in set(reply.missing) & set(self._order.indexes):
                await asyncio.to_thread(self._services.indexes.drop, index_id)
            raise SnapshotGone
        return reply

    async def _in_one_request(self) -> Release:
        masked, shares = await asyncio.to_thread(self._mask, with_noise=True)
        await self._commit_to(
            np.concatenate([shares[step.tallies[0]] for step in self._prepared.physical.steps])
        )
        return await self._services.csp.release(TotalsOrder(order=self._order, ciphertexts=masked))

    async def _objection(self) -> Release | Missing | None:
        """Before a long scan: the CSP may have the answer already, or have lost cached cells."""
        routing = self._prepared.routing
        if routing.spread and (any(routing.starts) or not self._job.uncharged):
            with suppress(_Accepted):
                async with self._services.csp.connection() as ot:
                    await ot.channel.send_message(self._order.model_dump_json().encode())
                    if (reply := await ot.channel.receive_message()) == PROCEED:
                        raise _Accepted
                    return _REFUSAL.validate_json(reply)
        return None

    async def _on_the_cluster(self) -> dict[int, tuple[Runs, Slots]]:
        """These passes come first, so that the order needs no replica to outlive them."""
        physical, cluster, scanned = self._prepared.physical, self._services.cluster, {}
        with suppress(Declined), self._heeding_lost_objects():
            for number in self._prepared.routing.spread:
                assert cluster
                rows = self._prepared.routing.passes[number].rows
                scanned[number] = await cluster.scan(
                    physical, self._order, number, self._blocks(number), rows, self._advance
                )
        return scanned

    async def _in_rounds(self, spread: dict[int, tuple[Runs, Slots]]) -> Release | Missing | None:
        prepared, cache = self._prepared, self._services.snapshots.cells

        async def run_pass(number: int, tallies: list[Tally]) -> Slots:
            if not self._order.is_spread(number):
                blocks = self._read(channel, self._blocks(number))
                return await scan(party, prepared.physical.schema, tallies, blocks)
            if number not in spread:  # the CSP declined a task, and has since changed its mind
                raise SnapshotGone
            runs, share = spread[number]
            await channel.send_message(runs.model_dump_json().encode())
            return share

        async with self._services.csp.connection() as ot:
            channel, party = ot.channel, Party(ot)
            await channel.send_message(self._order.model_dump_json().encode())
            masked, cells = (
                await asyncio.to_thread(self._mask, False) if prepared.gathers else (b"", {})
            )
            if (reply := await channel.receive_message()) != PROCEED:
                return _REFUSAL.validate_json(reply)
            await channel.send(np.frombuffer(masked, np.uint8))
            for route in self._order.routes:
                cache.get(route.cached or "")  # counts as a use, as it does at the CSP
            cells |= await cells_from_rows(
                prepared.physical, self._order, prepared.routing.starts, cache, cells, run_pass
            )
            if self._order.kind == "cache":
                await channel.receive_message()
                return None
            seed = session_seed(self._snapshot.secret, self._order)
            await self._commit_to(await measure(party, prepared.physical, cells, seed))
            return await self._ask_for_release(channel)

    async def _blocks(self, number: int) -> AsyncIterator[StoredBlock]:
        services, routing = self._services, self._prepared.routing
        wanted = routing.passes[number]
        plans = self._snapshot.blocks_after(wanted.skipped)
        async for parts in services.snapshots.blocks(plans, for_workers=number in routing.spread):
            yield parts
        if wanted.index_id and wanted.bins:
            index, schema = routing.indexes[wanted.index_id], self._info.definition
            async for bins in services.indexes.blocks(index, wanted.bins.slots, schema):
                yield bins

    def _mask(self, with_noise: bool) -> tuple[bytes, dict[Tally, Slots]]:
        prepared, key = self._prepared, self._info.paillier_key
        noise = {
            tally: draw_for(step, tally.cells)
            for step in (prepared.physical.steps if with_noise else ())
            for tally in step.tallies
        }
        return mask_totals(
            key, self._snapshot.totals, prepared.gathers, noise, self._services.randomisers
        )

    async def _commit_to(self, share: Slots) -> None:
        self._job.uncharged = False
        await asyncio.to_thread(
            self._services.answers.keep_share,
            self._order,
            self._job.request,
            self._job.started,
            share,
        )
