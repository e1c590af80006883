"""A physical plan from shares of the totals, rows and cached cells to shares of its answer."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence

import numpy as np

from crypte_common.mpc.cached_cells import Cached, CellCache
from crypte_common.mpc.gmw import Party
from crypte_common.mpc.measurements import Measurement
from crypte_common.mpc.row_blocks import Block
from crypte_common.mpc.scan import scan
from crypte_common.mpc.shares import Numbers
from crypte_common.orders import Order
from crypte_common.paillier import Slots
from crypte_common.planner import PhysicalPlan
from crypte_common.tallies import Tally


async def cells_from_rows(
    party: Party,
    physical: PhysicalPlan,
    order: Order,
    starts: Sequence[Cached | None],
    cache: CellCache,
    blocks_of_pass: Callable[[int], AsyncIterator[Block]],
) -> dict[Tally, Slots]:
    """Each tally starts from its cached cells, if it has any, and its pass adds the other rows."""
    wanted = list(zip(physical.scanned, order.routes, starts, strict=True))
    current = {tally: start for tally, _, start in wanted if start}
    for number in sorted({route.scan for route in order.routes if route.scan is not None}):
        members = [(tally, route, start) for tally, route, start in wanted if route.scan == number]
        earlier = {start.tally if start else tally: start for tally, _, start in members}
        added = await scan(party, physical.schema, list(earlier), blocks_of_pass(number))
        fresh = {}
        for index, (tally, start) in enumerate(earlier.items()):
            share = added[tally].mine + (start.share if start else np.uint64(0))
            fresh[tally] = Cached(order.dataset_id, order.generation, order.rows, tally, share)
            cache[f"{order.attempt}.{number}.{index}"] = fresh[tally]
        for tally, route, start in members:
            current[tally] = fresh[start.tally if start else tally]
            cache.pop(route.cached or "", None)
    return {tally: entry.give(tally, physical.schema) for tally, entry in current.items()}


async def measure(party: Party, physical: PhysicalPlan, cells: Mapping[Tally, Slots]) -> Slots:
    """This server's share of every step's noisy result, one after another."""
    results = []
    for step in physical.steps:
        exact = Numbers(np.concatenate([cells[tally] for tally in step.tallies]), party.first)
        results.append(await Measurement(party, step, physical.noise, physical.rows).of(exact))
    return Numbers.concatenate(results).mine
