"""The jobs that make later queries faster: caching a cross product, and building an index."""

import asyncio
from decimal import Decimal
from functools import partial

import numpy as np

from crypte_analytics.query.attempt import Attempt
from crypte_analytics.query.jobs import Job
from crypte_analytics.query.preparation import prepare
from crypte_analytics.query.query_attempt import QueryAttempt
from crypte_analytics.services import Services
from crypte_common.errors import BudgetExceeded, InvalidInput
from crypte_common.model import validating
from crypte_common.mpc.protocols.index import IndexDesign, index_blocks
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import Count
from crypte_common.server.access import Principal
from crypte_common.wire.datasets import CrossProduct, NewIndex, Ready
from crypte_common.wire.orders import PROCEED, IndexOrder, Release
from crypte_common.wire.queries import Query


async def cache_cells(
    services: Services, dataset: str, product: CrossProduct, caller: Principal, job: Job
) -> Ready:
    job.begins(is_first=True)
    with validating("cross product"):
        count = Output(name="count", term=Count())
        plan = Plan(dataset=dataset, by=product.columns, outputs=(count,))
    question = Query(plan=plan, epsilon=Decimal(1))  # nothing is released, so none is spent
    prepared = await prepare(question, caller, services)
    prepared.physical.check_rows()
    job.dataset_id = prepared.info.id
    if prepared.routing.passes:
        await QueryAttempt(job, services, prepared, kind="cache").run()
    return Ready(id=job.key.id, dataset=dataset, rows=prepared.snapshot.rows)


async def build_index(
    services: Services, dataset: str, request: NewIndex, caller: Principal, job: Job
) -> Ready:
    info = await services.csp.dataset(dataset, caller)
    own = {"dataset_id": info.id, "analyst": job.key.analyst, "query_id": job.key.id}
    job.begins(is_first=not await asyncio.to_thread(services.indexes.ids, **own))
    design = IndexDesign(info.definition, request.column, request.epsilon, request.delta)
    snapshot = await services.once_checked(
        info, partial(services.snapshots.take, info, True), lambda found: found
    )
    if not snapshot.rows:
        raise InvalidInput("There are no rows to index yet. Nothing was charged.")
    release = await IndexAttempt(job, services, info, snapshot, snapshot.rows).run(design)
    job.uncharged = False
    await services.catch_up(info, release)
    rows = await asyncio.to_thread(services.indexes.open, release, design.bins)
    return Ready(id=job.key.id, dataset=dataset, rows=rows)


class IndexAttempt(Attempt):
    async def run(self, design: IndexDesign) -> Release:
        services, store = self._services, self._services.indexes
        kept = await asyncio.to_thread(store.ids, dataset_id=self._info.id)
        order = IndexOrder(
            **self._heading,
            kept=kept,
            column=design.column,
            epsilon=design.epsilon,
            delta=design.delta,
        )
        may_be_charged = False
        try:
            async with services.csp.connection() as ot:
                channel, number = ot.channel, 0
                await channel.send_message(order.model_dump_json().encode())
                if (reply := await channel.receive_message()) != PROCEED:
                    return Release.model_validate_json(reply)
                await asyncio.to_thread(store.begin, order)
                rows = self._read(channel, services.snapshots.blocks(self._snapshot.blocks))
                async for share, labels in index_blocks(ot, design, rows):
                    covered = labels ^ await channel.receive(labels.shape, np.uint16)
                    await asyncio.to_thread(store.keep_block, order, number, share, covered)
                    number += 1
                self._job.uncharged = False
                await asyncio.to_thread(
                    services.cancellations.forbid, self._job.key, self._job.started
                )
                may_be_charged = True
                return await self._ask_for_release(channel)
        except BaseException as error:
            if not may_be_charged or isinstance(error, BudgetExceeded):
                await asyncio.to_thread(store.drop, order.attempt)
            raise
