"""The exact cells that a query needs of one segment: from its totals, cached cells and scans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from typing import Protocol

from crypte_common.model import digest
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.protocols.cached_cells import LINKED, Cached, CellCache, Parts
from crypte_common.mpc.protocols.held_rows import HeldRows
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.halving import Halving, halving_of
from crypte_common.planner.measures import Tally
from crypte_common.planner.segments import SegmentPlan
from crypte_common.wire.orders import Route, SegmentRoutes
from crypte_common.wire.periods import Segment

Cells = dict[Tally, Numbers]


class Passes(Protocol):
    """One server's way through the rows of one segment."""

    async def run(
        self, party: Party, number: int, tallies: list[Tally]
    ) -> tuple[Sequence[Parts], Numbers]:
        """What each piece of a pass covers, and a column of cells for each."""

    async def hold(self, party: Party) -> HeldRows:
        """One more pass, over all rows."""


@dataclass(frozen=True, eq=False)
class Routed:
    """A segment's tallies, with a route for each that its totals do not cover."""

    plan: SegmentPlan
    order: SegmentRoutes

    @cached_property
    def routes(self) -> dict[Tally, Route]:
        return dict(zip(self.plan.scanned, self.order.routes, strict=True))

    @cached_property
    def halvings(self) -> dict[Tally, Halving]:
        if self.plan.is_linked:
            return {}
        marked = compress(self.routes, (route.halved for route in self.routes.values()))
        return {t: found for t in marked if (found := halving_of(t, self.plan.schema))}

    def scanned_for(self, tally: Tally) -> Tally:
        return self.halvings[tally].second if tally in self.halvings else tally

    def tallies_of_pass(self, number: int) -> list[Tally]:
        """What it scans on a cluster, where no task can see a cache."""
        return list(dict.fromkeys(self._members(number).values()))

    def _members(self, number: int) -> dict[Tally, Tally]:
        """The tallies of a pass, each with what is scanned for it."""
        return {
            tally: self.scanned_for(tally)
            for tally, route in self.routes.items()
            if route.scan == number
        }


@dataclass(frozen=True, eq=False)
class SegmentProgram(Routed):
    """A worker of a cluster needs less: it reads no totals, and keeps no cells."""

    segment: Segment
    linked: str | None = None  # the key of the planes that linking has added to its rows

    @property
    def rows_id(self) -> str:
        return rows_id(self.segment, self.linked)

    async def scan(
        self, party: Party, cached: dict[Tally, Cached], passes: Passes
    ) -> dict[Tally, Cached]:
        """For each tally that has a pass, the rows that its cached cells lack."""
        added, own = {}, (self.segment.dataset_id, self.rows_id)
        for number in range(len(self.order.pieces)):
            scanned = self._members(number)
            if number not in self.order.on_cluster:
                scanned |= {tally: cached[tally].tally for tally in scanned if tally in cached}
            distinct = list(dict.fromkeys(scanned.values()))
            parts, shares = await passes.run(party, number, distinct)
            each = by_tally(distinct, shares)
            for tally, held in scanned.items():
                added[tally] = Cached(*own, held, tuple(parts), each[held])
        return added

    def merge(
        self,
        from_totals: Cells,
        cached: dict[Tally, Cached],
        added: dict[Tally, Cached],
        cache: CellCache,
        key: str,
        is_whole: bool,
    ) -> dict[Tally, Cached]:
        """Entries that can give the scanned tallies. New ones go into the cache, under `key`."""
        schema, snapshot = self.plan.schema, self.order.snapshot if is_whole else None
        fresh, entries = {}, {}
        for tally, route in self.routes.items():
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
            if is_whole and (halving := self.halvings.get(tally)):
                entry = fresh[tally] = _both_halves(entry, tally, halving, from_totals)
            entries[tally] = entry
        for index, entry in enumerate(fresh.values()):
            cache[f"{key}.{index}"] = entry
        return entries


def rows_id(segment: Segment, linked: str | None) -> str:
    """What cached cells are filed under. Cells of linked rows hold for one set of uploads."""
    return f"{LINKED}{linked} {segment.id}" if linked else segment.id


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
