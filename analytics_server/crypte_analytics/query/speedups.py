"""The jobs that make later queries faster: caching a cross product, and building an index."""

import asyncio
import math
from collections.abc import AsyncIterator
from dataclasses import replace
from decimal import Decimal
from functools import partial

import numpy as np

from crypte_analytics.query.attempt import Attempt
from crypte_analytics.query.jobs import Job, Stage
from crypte_analytics.query.preparation import prepare
from crypte_analytics.query.query_attempt import QueryAttempt
from crypte_analytics.restarts import History
from crypte_analytics.services import Services
from crypte_analytics.store.stored_blocks import announced, restarting_if_withdrawn
from crypte_common.errors import BudgetExceeded, InvalidInput
from crypte_common.model import validating
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.protocols.dialogue import AnalyticsSide
from crypte_common.mpc.protocols.index import IndexDesign, index_blocks
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.shares import Numbers
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import Count
from crypte_common.server.access import Principal
from crypte_common.wire.datasets import CrossProduct, NewIndex, Ready
from crypte_common.wire.orders import IndexOrder, Release
from crypte_common.wire.queries import Query


async def cache_cells(
    services: Services,
    dataset: str,
    product: CrossProduct,
    caller: Principal,
    job: Job,
    history: History,
) -> Ready:
    job.begins(is_first=True)
    with validating("cross product"):
        count = Output(name="count", term=Count())
        plan = Plan(dataset=dataset, by=product.columns, outputs=(count,))
    question = Query(plan=plan, epsilon=Decimal(1))  # nothing is released, so none is spent
    prepared = await prepare(question, caller, services, history)
    prepared.check_size(services)
    job.dataset_id = prepared.info.id
    routes = (route for each in prepared.program.segments for route in each.routes.values())
    if any(route.scan is not None or route.kept for route in routes):
        await QueryAttempt(job, services, prepared, history, kind="cache").run()
    return Ready(id=job.key.id, dataset=dataset, rows=prepared.snapshot.rows)


async def build_index(
    services: Services,
    dataset: str,
    request: NewIndex,
    caller: Principal,
    job: Job,
    history: History,
) -> Ready:
    info = await services.csp.dataset(dataset, caller)
    own = {"dataset_id": info.id, "analyst": job.key.analyst, "query_id": job.key.id}
    if job.stage is Stage.STARTING:
        job.begins(is_first=not await asyncio.to_thread(services.indexes.ids, **own))
    period = info.segment(request.period).period
    design_for = partial(
        IndexDesign, column=request.column, epsilon=request.epsilon, delta=request.delta
    )
    design_for(info.definition)  # refuses what no revision could index
    snapshot = await asyncio.to_thread(services.snapshots.take, info, [period], lambda _: True)
    await services.require_checked(info, snapshot, history)
    able = {
        x.segment.id: x for x in snapshot.segments if request.column in x.segment.definition.columns
    }
    if not able:
        raise InvalidInput("There are no rows to index yet. Nothing was charged.")
    largest = max(able.values(), key=lambda each: each.rows)
    attempt = IndexAttempt(job, services, info, replace(snapshot, segments=[largest]))
    release = await attempt.run(design_for(largest.segment.definition))
    job.commits()
    await services.catch_up(info.name, info.id, release.entries)
    rows = await asyncio.to_thread(
        services.indexes.open, release, lambda key: design_for(able[key].segment.definition).bins
    )
    return Ready(id=job.key.id, dataset=dataset, rows=rows)


class IndexAttempt(Attempt):
    async def run(self, design: IndexDesign) -> Release:
        services, store = self._services, self._services.indexes
        kept = await asyncio.to_thread(store.ids, dataset_id=self._info.id)
        segment = self._snapshot.segments[0].segment
        order = IndexOrder(
            **self._heading,
            segment=segment.name,
            periods=(segment.period,),
            kept=kept,
            column=design.column,
            epsilon=design.epsilon,
            delta=design.delta,
        )
        may_be_charged = False

        async def compute(party: Party) -> Numbers:
            await asyncio.to_thread(store.begin, order, segment.id)
            channel = party.ot.channel
            async for number, share, labels in index_blocks(party.ot, design, self._read(channel)):
                covered = labels ^ await channel.receive(labels.shape, np.uint16)
                await asyncio.to_thread(store.keep_block, order, number, share, covered)
            return Numbers.zeros(0, party.first)  # all that the AS needs is stored by now

        async def commit(_: Numbers) -> None:
            nonlocal may_be_charged
            self._job.commits()
            await asyncio.to_thread(services.cancellations.forbid, self._job.key, self._job.started)
            may_be_charged = True

        try:
            async with services.scheduler.with_csp(math.inf):
                release = await services.csp.carry_out(AnalyticsSide(order, compute, commit))
        except BaseException as error:
            if not may_be_charged or isinstance(error, BudgetExceeded):
                await asyncio.to_thread(store.drop, order.attempt)
            raise
        assert isinstance(release, Release)
        return release

    async def _read(self, channel: Channel) -> AsyncIterator[Block]:
        snapshots, advance = self._services.snapshots, self._job.expecting(self._snapshot.rows)
        with restarting_if_withdrawn(snapshots.rows):
            stored = snapshots.blocks(self._snapshot.segments[0].blocks)
            async for block in announced(channel, stored, snapshots.rows.url):
                yield block
                advance(block.rows)
