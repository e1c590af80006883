"""A query from shares of the totals, rows and cached cells to shares of its noisy answer."""

import hmac
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

from crypte_common.encoding.totals import Layout
from crypte_common.model import digest
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.table import mechanism_for
from crypte_common.mpc.protocols.cached_cells import Cached, CellCache
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.gathers import Gather, gathers_of
from crypte_common.planner.halving import Halving, halving_of
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.wire.orders import Order, Route

Cells = dict[Tally, Numbers]
RunPass = Callable[[int, list[Tally]], Awaitable[Numbers]]


@dataclass(frozen=True)
class Program:
    """A physical plan with a route for each tally. Both servers derive it from the order."""

    physical: PhysicalPlan
    routes: tuple[Route, ...]

    @cached_property
    def halvings(self) -> dict[Tally, Halving]:
        marked = compress(self.physical.scanned, (route.halved for route in self.routes))
        return {t: found for t in marked if (found := halving_of(t, self.physical.schema))}

    def gathers(self, layout: Layout) -> dict[Tally, Gather]:
        return gathers_of(layout, self.physical, self.halvings.values())

    def tallies_of_pass(self, number: int) -> list[Tally]:
        """What it scans on a cluster, where no task can see a cache."""
        return list(dict.fromkeys(self._members(number).values()))

    async def run(
        self,
        party: Party,
        order: Order,
        from_totals: Cells,
        starts: Sequence[Cached | None],
        cache: CellCache,
        run_pass: RunPass,
        secret: bytes,
    ) -> Numbers | None:
        """Each tally starts from its cached cells, if it has any, and its pass adds other rows."""
        schema, routes = (
            self.physical.schema,
            dict(zip(self.physical.scanned, self.routes, strict=True)),
        )
        current = {tally: start for tally, start in zip(routes, starts, strict=True) if start}
        fresh: dict[Tally, Cached] = {}
        for number in sorted({route.scan for route in self.routes if route.scan is not None}):
            scanned = self._members(number)
            if not order.is_on_cluster(number):
                scanned |= {tally: current[tally].tally for tally in scanned if tally in current}
            distinct = list(dict.fromkeys(scanned.values()))
            added = by_tally(distinct, await run_pass(number, distinct))
            for tally, held in scanned.items():
                share = added[held]
                if start := current.get(tally):
                    share += start.give(held, schema)
                    if start.tally == held:
                        cache.pop(routes[tally].cached or "", None)
                elif halving := self.halvings.get(tally):
                    halves = Numbers.stack([from_totals[halving.both] - share, share])
                    share, held = halves.map(halving.whole), tally
                entry = Cached(order.dataset_id, order.generation, order.rows, held, share)
                current[tally] = fresh[held] = entry
        for index, entry in enumerate(fresh.values()):
            cache[f"{order.attempt}.{index}"] = entry
        if order.kind == "cache":
            return None
        cells = from_totals | {tally: each.give(tally, schema) for tally, each in current.items()}
        return await measure(party, self.physical, cells, _session_seed(secret, order))

    def _members(self, number: int) -> dict[Tally, Tally]:
        """The tallies of a pass, each with itself or the half of it that is scanned."""
        return {
            tally: self.halvings[tally].second if tally in self.halvings else tally
            for tally, route in zip(self.physical.scanned, self.routes, strict=True)
            if route.scan == number
        }


def by_tally(tallies: Sequence[Tally], cells: Numbers) -> Cells:
    return dict(zip(tallies, cells.split([tally.cells for tally in tallies]), strict=True))


def fingerprint(tallies: Sequence[Tally]) -> str:
    """Processes of two releases might lay out the cells of one plan differently."""
    return digest(repr(tallies))


async def measure(party: Party, physical: PhysicalPlan, cells: Cells, seed: bytes = b"") -> Numbers:
    """This server's share of every step's noisy result, one after another."""
    results, cap = [], physical.schema.rows_per_person
    for step in physical.steps:
        exact = Numbers.concatenate([cells[tally] for tally in step.tallies])
        mechanism = mechanism_for(step, physical.noise, physical.rows, cap, seed)
        results.append(await mechanism.run(party, exact))
    return Numbers.concatenate(results)


def _session_seed(secret: bytes, order: Order) -> bytes:
    """From a secret that this server keeps for the dataset; empty unless it is a sparse vector."""
    if (question := order.plans.sparse_vector) is None:
        return b""
    # Two analysts may name their sessions alike. One that 0.2.0 began has only its name.
    label = f"threshold {order.threshold_id}" if order.threshold_id else None
    return hmac.digest(secret, (label or f"sparse vector {question.session}").encode(), "sha256")
