"""The jobs that make later queries faster: caching a cross product, and building an index."""

import asyncio
from decimal import Decimal
from functools import partial

from crypte_analytics.index_attempt import IndexAttempt
from crypte_analytics.jobs import Job
from crypte_analytics.preparation import prepare
from crypte_analytics.query_attempt import QueryAttempt
from crypte_analytics.services import Services
from crypte_common.errors import InvalidInput
from crypte_common.messages import CrossProduct, NewIndex, Ready
from crypte_common.model import validating
from crypte_common.mpc.index import IndexDesign
from crypte_common.plan import Output, Plan
from crypte_common.questions import Query
from crypte_common.server.access import Principal
from crypte_common.terms import Count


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
