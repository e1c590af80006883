"""For each tally that the totals do not cover: cached cells, an index, half a scan or all of
one, whichever moves the fewest bytes."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from crypte_analytics.store.indexes import Index
from crypte_analytics.store.snapshots import BlockPlan, SegmentSnapshot
from crypte_common.mpc.protocols.cached_cells import Cached
from crypte_common.mpc.protocols.segment_cells import SegmentProgram
from crypte_common.mpc.protocols.traffic import per_row
from crypte_common.planner.halving import halving_of
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import Source, Step
from crypte_common.planner.segments import SegmentPlan
from crypte_common.query.predicates import Among, parts
from crypte_common.wire.orders import Route, SegmentRoutes

_ROWS_FOR_A_CELL = 500  # halving pays for its decryptions from about so many
_ROWS_AT_HOME = 2**16  # no more than one block: a cluster could not share it out
_PIECE_ROWS = 2**15  # at least, or pieces would add to the rounds


@dataclass(frozen=True)
class Scan:
    """Some parts, and of the parts in an index, the rows in some of its bins."""

    rows: int
    parts: frozenset[int]
    # Those that shared a piece with withdrawn rows. Kept from newer ones, they escape the next.
    again: frozenset[int] = frozenset()
    index_id: str | None = None
    bins: Among | None = None


@dataclass(frozen=True)
class _Way:
    tally: Tally  # the one that is scanned
    scan: Scan
    cached_id: str | None = None
    kept: tuple[tuple[int, ...], ...] | None = None
    halved: bool = False


class Routing:
    def __init__(
        self,
        plan: SegmentPlan,
        snapshot: SegmentSnapshot,
        cached: Mapping[str, Cached],
        indexes: Sequence[Index],
        has_cluster: bool,
    ) -> None:
        """For one segment, whose `indexes` hold no row that has been withdrawn."""
        self._schema, self.snapshot, self._cached = plan.schema, snapshot, cached
        # An index that release 0.2.0 built under `person` lacks the planes that linking adds.
        self._indexes = {x.id: x for x in indexes if x.rows <= snapshot.rows and not plan.is_linked}
        assert snapshot.blocks or not plan.reads_rows
        self.plan, self._has_cluster = plan, has_cluster
        ways = [self._best_way(tally) for tally in plan.scanned]
        scanning = [way for way in ways if way.scan.rows or not way.cached_id]
        self.passes = list(dict.fromkeys(way.scan for way in scanning))
        self.on_cluster = tuple(
            n for n, each in enumerate(self.passes) if self._needs_cluster(each.rows)
        )
        self._routes = tuple(
            Route(
                cached=way.cached_id,
                kept=way.kept,
                scan=self.passes.index(way.scan) if way in scanning else None,
                halved=way.halved,
            )
            for way in ways
        )
        routed = zip(plan.scanned, ways, strict=True)
        self.cached = {tally: cached[way.cached_id] for tally, way in routed if way.cached_id}
        self.from_cache = {
            t for t, way in zip(plan.scanned, ways, strict=True) if way.cached_id and way.kept != ()
        }
        self.indexes = {p.index_id: self._indexes[p.index_id] for p in self.passes if p.index_id}
        self.work = [
            (list(dict.fromkeys(way.tally for way in scanning if way.scan == each)), each.rows)
            for each in self.passes
        ]

    @cached_property
    def program(self) -> SegmentProgram:
        snapshot = self.snapshot
        pieces = zip(self.stretches, self.passes, strict=True)
        order = SegmentRoutes(
            **dict(snapshot.segment.name),
            snapshot=snapshot.id,
            rows=snapshot.rows,
            routes=self._routes,
            pieces=tuple(len(own) + bool(scan.index_id) for own, scan in pieces),
            on_cluster=self.on_cluster,
            link=snapshot.link,
        )
        return SegmentProgram(self.plan, order, snapshot.segment, snapshot.linked)

    @cached_property
    def stretches(self) -> list[list[list[BlockPlan]]]:
        """The blocks of each piece of each pass. The bins of an index make one piece more."""
        return list(map(self._stretches, range(len(self.passes))))

    @property
    def rows_to_read(self) -> int:
        looks = sum(len(zoom.later_digits) for zoom in self.plan.zooms)
        return (looks + bool(looks)) * self.snapshot.rows + sum(each.rows for each in self.passes)

    def source_of(self, step: Step) -> Source:
        own = (self.plan.placed[each].tally for each in step.tallies if each in self.plan.placed)
        uncovered = [tally for tally in own if not self.plan.covering[tally]]
        if step.measure in self.plan.zooms or not self.from_cache.issuperset(uncovered):
            return "scan"
        return "cache" if uncovered else "totals"

    def traffic(self, at_home: bool = False) -> float:
        """Of its passes."""
        return sum(
            rows * per_row(tallies, self._schema)
            for number, (tallies, rows) in enumerate(self.work)
            if not (at_home and number in self.on_cluster)
        )

    def _stretches(self, number: int) -> list[list[BlockPlan]]:
        scan, (tallies, _) = self.passes[number], self.work[number]
        least = max(_PIECE_ROWS, scan.rows / _most_pieces(sum(tally.cells for tally in tallies)))
        groups = scan.again, scan.parts - scan.again
        return [each for parts in groups for each in self.snapshot.stretches(parts, least)] or [[]]

    def _needs_cluster(self, rows: int) -> bool:
        return self._has_cluster and rows > _ROWS_AT_HOME

    def _best_way(self, tally: Tally) -> _Way:
        for key, entry in self._cached.items():
            if entry.snapshot == self.snapshot.id and entry.can_give(tally, self._schema):
                return _Way(entry.tally, Scan(0, frozenset()), key)
        ways = list(self._ways(tally))
        if len(ways) == 1:
            return ways[0]
        return min(
            ways,
            key=lambda way: way.scan.rows and way.scan.rows * per_row([way.tally], self._schema),
        )

    def _ways(self, tally: Tally) -> Iterator[_Way]:
        snapshot = self.snapshot
        everything = Scan(snapshot.rows, snapshot.parts)
        useful = (key for key, entry in self._cached.items() if entry.can_give(tally, self._schema))
        yield from self._completions(useful, tally)
        yield _Way(tally, everything)
        halving = None if self.plan.is_linked else halving_of(tally, self._schema)
        if halving and snapshot.rows >= _ROWS_FOR_A_CELL * self._schema.cells(halving.histogram):
            halves = (key for key, entry in self._cached.items() if entry.tally == halving.second)
            for way in (
                *self._completions(halves, halving.second),
                _Way(halving.second, everything),
            ):
                yield replace(way, halved=True)
        for index in self._indexes.values():
            for term in parts(tally.predicate, conjunctive=True):
                if isinstance(term, Among) and term.column == index.column:
                    rows = int(index.sizes[term.slots].sum()) + snapshot.rows - index.rows
                    newer = snapshot.parts - snapshot.first_parts(index.rows)
                    yield _Way(tally, Scan(rows, newer, index_id=index.id, bins=term))

    def _completions(self, keys: Iterable[str], tally: Tally) -> Iterator[_Way]:
        """From the pieces of each entry that still count, and a scan of the rest."""
        present = self.snapshot.parts
        for key in keys:
            entry = self._cached[key]
            sound = {n: own for n, own in enumerate(entry.parts) if present.issuperset(own)}
            lacking = present.difference(*sound.values())
            scan = Scan(self.snapshot.rows_of(lacking), lacking, lacking & set(chain(*entry.parts)))
            sizes = {number: self.snapshot.rows_of(own) for number, own in sound.items()}
            kept = _merged(sizes, _most_pieces(entry.tally.cells))
            if kept or entry.tally == tally:
                yield _Way(
                    tally if self._needs_cluster(scan.rows) else entry.tally, scan, key, kept
                )


def _most_pieces(cells: int) -> int:
    """That a pass adds, and that an entry keeps of its earlier ones: about 4 MB of each."""
    return min(64, max(8, 2**19 // cells))


def _merged(sizes: Mapping[int, int], most: int) -> tuple[tuple[int, ...], ...]:
    """The smallest pieces merge first, so that a withdrawal never costs much."""
    groups: list[tuple[int, tuple[int, ...]]] = sorted(
        (rows, (number,)) for number, rows in sizes.items() if rows
    )
    while len(groups) > most:
        (rows, first), (more, second) = heapq.heappop(groups), heapq.heappop(groups)
        heapq.heappush(groups, (rows + more, first + second))
    return tuple(group for _, group in groups)
