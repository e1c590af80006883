"""A task: some blocks of one pass, which a worker scans with any replica of the CSP.

Each run has an id, OTs and shares of its own. The worker returns its share together with that id,
so whichever run's result the cluster delivers, the CSP can be told to count the same one.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import cache

from crypte_analytics.csp import Csp, Pairing
from crypte_analytics.store.stored_blocks import StoredBlock, announced
from crypte_common.errors import CrypteError, Unavailable
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.protocols.dialogue import AnalyticsSide
from crypte_common.mpc.protocols.scan import scan
from crypte_common.mpc.protocols.segment_cells import Routed, fingerprint
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.segments import SegmentPlan
from crypte_common.schema import Schema
from crypte_common.server.objects import LostObject
from crypte_common.wire.orders import Done, Order, TaskOrder

_PAUSES = (0, 0, 1, 2, 4, 8, 15)  # seconds before each further run
_log = logging.getLogger("crypte.cluster")
_csp_of = cache(Csp)  # a worker keeps its connections between tasks


@dataclass(frozen=True, repr=False)
class Work:
    """One pass over one segment, as a worker can plan it for itself."""

    order: str
    asked_schema: str
    held_schema: str
    segment: int  # its place in the order
    scan: int


@dataclass(frozen=True, repr=False)  # Dask logs the arguments of a task that fails
class Task:
    pairing: Pairing
    rows_url: str | None
    work: Work
    number: int
    blocks: tuple[StoredBlock, ...]

    @property
    def size(self) -> int:
        """Blocks that are not in a row store travel with the task."""
        return sum(block.size for block in self.blocks)


@dataclass(frozen=True, repr=False)
class Run:
    id: str
    tallies: str
    rows: int
    share: Numbers


class Declined(Exception):
    """The CSP wants no scan for this order, and will say why when it gets the order itself."""


async def run_task(task: Task) -> Run | CrypteError | LostObject | Declined:
    """Foreseen failures are returned, so that Dask neither logs nor repeats them."""
    try:
        for failures, pause in enumerate(_PAUSES):
            try:
                return await _run_once(task, failures)
            except Unavailable as error:
                _log.warning("A task will run again: %s", error)
            await asyncio.sleep(pause)
        return await _run_once(task, len(_PAUSES))
    except (CrypteError, LostObject, Declined) as error:
        return error.with_traceback(None)


async def _run_once(task: Task, failures: int) -> Run:
    work, order = task.work, Order.model_validate_json(task.work.order)
    asked, schema = map(Schema.model_validate_json, (work.asked_schema, work.held_schema))
    routes = order.segments[work.segment]
    plan = SegmentPlan(order.planned(asked), schema, routes.period, bool(routes.link))
    tallies = Routed(plan, routes).tallies_of_pass(work.scan)
    opening = TaskOrder(
        order=order,
        segment=work.segment,
        scan=work.scan,
        task=task.number,
        run=secrets.token_hex(16),
    )

    async def blocks() -> AsyncIterator[StoredBlock]:
        for block in task.blocks:
            yield block

    async def compute(party: Party) -> None:
        announcing = announced(party.ot.channel, blocks(), task.rows_url)
        shares.append((await scan(party, plan.schema, tallies, [announcing]))[:, 0])

    shares: list[Numbers] = []
    side = AnalyticsSide(opening, compute)
    # `Done` says that the CSP's share is on disk.
    if not isinstance(await _csp_of(task.pairing).carry_out(side, task.number + failures), Done):
        raise Declined
    return Run(opening.run, fingerprint(tallies), sum(block.rows for block in task.blocks), *shares)
