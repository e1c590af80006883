"""A query from shares of the totals, rows and cached cells to shares of its noisy answer."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from typing import Protocol

from crypte_common.encoding.totals import Layout
from crypte_common.model import digest
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.table import mechanism_for
from crypte_common.mpc.protocols.cached_cells import Cached, CellCache, Parts
from crypte_common.mpc.protocols.held_rows import HeldRows
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.gathers import Gather, gathers_of
from crypte_common.planner.halving import Halving, halving_of
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.wire.orders import Order, Route

Cells = dict[Tally, Numbers]


class Passes(Protocol):
    """One server's way through the rows."""

    async def run(
        self, party: Party, number: int, tallies: list[Tally]
    ) -> tuple[Sequence[Parts], Numbers]:
        """What each piece of a pass covers, and a column of cells for each."""

    async def hold(self, party: Party) -> HeldRows:
        """One more pass, over all rows."""

    async def are_whole(self, party: Party) -> bool:
        """False if a withdrawal has spoilt a piece. The AS tells the CSP."""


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

    def scanned_for(self, tally: Tally) -> Tally:
        return self.halvings[tally].second if tally in self.halvings else tally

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
        passes: Passes,
        secret: bytes,
    ) -> Numbers | None:
        """Each tally starts from its cached cells, if it has any, and its pass adds other rows."""
        schema, routes = self.physical.schema, self._routes
        cached = {tally: start for tally, start in zip(routes, starts, strict=True) if start}
        added = await self._scan(party, order, cached, passes)
        held = await passes.hold(party) if self.physical.row_facts else None
        is_whole = not (added or held) or await passes.are_whole(party)
        snapshot, fresh, cells = order.snapshot if is_whole else None, {}, dict(from_totals)
        for tally, route in routes.items():
            entry = start = cached.get(tally)
            if entry and route.kept is not None:
                entry = entry.keeping(route.kept)
            if new := added.get(tally):
                entry = new.after(entry, schema) if entry else new
            assert entry
            if entry is not start:
                entry = fresh[entry.tally] = replace(entry, snapshot=snapshot)
                if start and start.tally == entry.tally:
                    cache.pop(route.cached or "", None)
            if not is_whole:
                continue
            if halving := self.halvings.get(tally):
                entry = fresh[tally] = _both_halves(entry, tally, halving, from_totals)
            if order.kind == "query":
                cells[tally] = entry.give(tally, schema)
        for index, entry in enumerate(fresh.values()):
            cache[f"{order.attempt}.{index}"] = entry
        if order.kind == "cache" or not is_whole:
            return None
        return await measure(party, self.physical, cells, _session_seed(secret, order), held)

    async def _scan(
        self, party: Party, order: Order, cached: dict[Tally, Cached], passes: Passes
    ) -> dict[Tally, Cached]:
        added = {}
        for number in range(len(order.pieces)):
            scanned = self._members(number)
            if not order.is_on_cluster(number):
                scanned |= {tally: cached[tally].tally for tally in scanned if tally in cached}
            distinct = list(dict.fromkeys(scanned.values()))
            parts, shares = await passes.run(party, number, distinct)
            each = by_tally(distinct, shares)
            for tally, held in scanned.items():
                added[tally] = Cached(order.dataset_id, held, tuple(parts), each[held])
        return added

    @cached_property
    def _routes(self) -> dict[Tally, Route]:
        return dict(zip(self.physical.scanned, self.routes, strict=True))

    def _members(self, number: int) -> dict[Tally, Tally]:
        """The tallies of a pass, each with what is scanned for it."""
        return {
            tally: self.scanned_for(tally)
            for tally, route in self._routes.items()
            if route.scan == number
        }


def _both_halves(second: Cached, tally: Tally, halving: Halving, from_totals: Cells) -> Cached:
    """In one piece, since the totals are."""
    whole = Numbers.stack([from_totals[halving.both] - second.total, second.total]).map(
        halving.whole
    )
    return replace(second, tally=tally, parts=(tuple(chain(*second.parts)),), shares=whole[:, None])


def by_tally(tallies: Sequence[Tally], cells: Numbers) -> Cells:
    return dict(zip(tallies, cells.split([tally.cells for tally in tallies]), strict=True))


def fingerprint(tallies: Sequence[Tally]) -> str:
    """Processes of two releases might lay out the cells of one plan differently."""
    return digest(repr(tallies))


async def measure(
    party: Party,
    physical: PhysicalPlan,
    cells: Cells,
    seed: bytes = b"",
    held: HeldRows | None = None,
) -> Numbers:
    """This server's share of every step's noisy result, one after another."""
    results, cap = [], physical.schema.rows_per_person
    for step in physical.steps:
        exact = Numbers.concatenate([cells[tally] for tally in step.tallies])
        mechanism = mechanism_for(step, physical.noise, physical.rows, cap, seed, held)
        results.append(await mechanism.run(party, exact))
    return Numbers.concatenate(results)


def _session_seed(secret: bytes, order: Order) -> bytes:
    """From a secret that this server keeps for the dataset; empty unless it is a sparse vector."""
    if (question := order.plans.sparse_vector) is None:
        return b""
    # Two analysts may name their sessions alike. One that 0.2.0 began has only its name.
    label = f"threshold {order.threshold_id}" if order.threshold_id else None
    return hmac.digest(secret, (label or f"sparse vector {question.session}").encode(), "sha256")
