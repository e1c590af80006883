"""A physical plan from shares of the totals, rows and cached cells to shares of its answer."""

import hmac
from collections.abc import Awaitable, Callable, Mapping, Sequence

import numpy as np

from crypte_common.crypto.paillier import Slots
from crypte_common.model import digest
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.table import mechanism_for
from crypte_common.mpc.protocols.cached_cells import Cached, CellCache
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.halving import halvings_of
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.wire.orders import Order


async def cells_from_rows(
    physical: PhysicalPlan,
    order: Order,
    starts: Sequence[Cached | None],
    cache: CellCache,
    from_totals: Mapping[Tally, Slots],
    run_pass: Callable[[int, list[Tally]], Awaitable[Slots]],
) -> dict[Tally, Slots]:
    """Each tally starts from its cached cells, if it has any, and its pass adds the other rows."""
    halvings = halvings_of(physical, (route.halved for route in order.routes))
    routes = dict(zip(physical.scanned, order.routes, strict=True))
    current = {tally: start for tally, start in zip(routes, starts, strict=True) if start}
    fresh: dict[Tally, Cached] = {}
    for number in sorted({route.scan for route in order.routes if route.scan is not None}):
        scanned = _members(physical, order, number)
        if not order.is_spread(number):  # a task cannot see this process's cache
            scanned |= {tally: current[tally].tally for tally in scanned if tally in current}
        distinct = list(dict.fromkeys(scanned.values()))
        ends = np.cumsum([tally.cells for tally in distinct[:-1]], dtype=np.intp)
        added = dict(zip(distinct, np.split(await run_pass(number, distinct), ends), strict=True))
        for tally, held in scanned.items():
            share = added[held]
            if start := current.get(tally):
                share = share + start.give(held, physical.schema)
                if start.tally == held:
                    cache.pop(routes[tally].cached or "", None)
            elif halving := halvings.get(tally):
                share, held = halving.whole(from_totals[halving.both], share), tally
            current[tally] = Cached(order.dataset_id, order.generation, order.rows, held, share)
            fresh[held] = current[tally]
    for index, entry in enumerate(fresh.values()):
        cache[f"{order.attempt}.{index}"] = entry
    return {tally: entry.give(tally, physical.schema) for tally, entry in current.items()}


def tallies_of_tasks(physical: PhysicalPlan, order: Order, number: int) -> list[Tally]:
    """What a pass on the cluster scans. Any process can tell that from the order alone."""
    return list(dict.fromkeys(_members(physical, order, number).values()))


def fingerprint(tallies: Sequence[Tally]) -> str:
    """Processes of two releases might lay out the cells of one plan differently."""
    return digest(repr(tallies))


def _members(physical: PhysicalPlan, order: Order, number: int) -> dict[Tally, Tally]:
    """The tallies of a pass, each with itself or the half of it that is scanned."""
    halvings = halvings_of(physical, (route.halved for route in order.routes))
    return {
        tally: halvings[tally].second if tally in halvings else tally
        for tally, route in zip(physical.scanned, order.routes, strict=True)
        if route.scan == number
    }


async def measure(
    party: Party, physical: PhysicalPlan, cells: Mapping[Tally, Slots], seed: bytes = b""
) -> Slots:
    """This server's share of every step's noisy result, one after another."""
    results = []
    for step in physical.steps:
        exact = Numbers(np.concatenate([cells[tally] for tally in step.tallies]), party.first)
        cap = physical.schema.rows_per_person
        results.append(
            await mechanism_for(step, physical.noise, physical.rows, cap, seed).run(party, exact)
        )
    return Numbers.concatenate(results).mine


def session_seed(secret: bytes, order: Order) -> bytes:
    """From a secret that this server keeps for the dataset; empty unless it is a sparse vector."""
    if (question := order.plans.sparse_vector) is None:
        return b""
    # Two analysts may name their sessions alike. One that 0.2.0 began has only its name.
    label = f"threshold {order.threshold_id}" if order.threshold_id else None
    return hmac.digest(secret, (label or f"sparse vector {question.session}").encode(), "sha256")
