"""A physical plan from shares of the totals, rows and cached cells to shares of its answer."""

import hmac
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

import numpy as np

from crypte_common.halving import halvings_of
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
    from_totals: Mapping[Tally, Slots],
    blocks_of_pass: Callable[[int], AsyncIterator[Block]],
) -> dict[Tally, Slots]:
    """Each tally starts from its cached cells, if it has any, and its pass adds the other rows."""
    wanted = list(zip(physical.scanned, order.routes, starts, strict=True))
    halvings = halvings_of(physical, (route.halved for route in order.routes))
    current = {tally: start for tally, _, start in wanted if start}
    fresh: dict[Tally, Cached] = {}
    for number in sorted({route.scan for route in order.routes if route.scan is not None}):
        members = [(tally, route, start) for tally, route, start in wanted if route.scan == number]
        scanned = {
            tally: start.tally if start else halvings[tally].second if tally in halvings else tally
            for tally, _, start in members
        }
        distinct = list(dict.fromkeys(scanned.values()))
        added = await scan(party, physical.schema, distinct, blocks_of_pass(number))
        for tally, route, start in members:
            share = added[scanned[tally]].mine
            if start:
                share = share + start.share
            elif halving := halvings.get(tally):
                share = halving.whole(from_totals[halving.both], share)
            held = start.tally if start else tally
            current[tally] = Cached(order.dataset_id, order.generation, order.rows, held, share)
            fresh[held] = current[tally]
            cache.pop(route.cached or "", None)
    for index, entry in enumerate(fresh.values()):
        cache[f"{order.attempt}.{index}"] = entry
    return {tally: entry.give(tally, physical.schema) for tally, entry in current.items()}


async def measure(
    party: Party, physical: PhysicalPlan, cells: Mapping[Tally, Slots], seed: bytes = b""
) -> Slots:
    """This server's share of every step's noisy result, one after another."""
    results = []
    for step in physical.steps:
        exact = Numbers(np.concatenate([cells[tally] for tally in step.tallies]), party.first)
        cap = physical.schema.rows_per_person
        results.append(
            await Measurement(party, step, physical.noise, physical.rows, cap, seed).of(exact)
        )
    return Numbers.concatenate(results).mine


def session_seed(secret: bytes, order: Order) -> bytes:
    """From a secret that this server keeps for the dataset; empty unless it is a sparse vector."""
    question = order.plans.question
    return (
        hmac.digest(secret, f"sparse vector {question.session}".encode(), "sha256")
        if question
        else b""
    )
