"""For each tally that the totals do not cover: cached cells, an index, half a scan or all of
one, whichever moves the fewest bytes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from crypte_analytics.store.indexes import Index
from crypte_analytics.store.snapshots import Snapshot
from crypte_common.mpc.protocols.cached_cells import Cached
from crypte_common.mpc.protocols.query import Program
from crypte_common.mpc.protocols.traffic import per_row
from crypte_common.planner.halving import halving_of
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.query.predicates import Among, parts
from crypte_common.wire.orders import Route

_ROWS_FOR_A_CELL = 500  # halving pays for its decryptions from about so many
_ROWS_AT_HOME = 2**16  # no more than one block: a cluster could not share it out


@dataclass(frozen=True)
class Scan:
    """The rows after the first `skipped`, and of those skipped, the ones in an index's bins."""

    skipped: int
    rows: int
    index_id: str | None = None
    bins: Among | None = None


@dataclass(frozen=True)
class _Way:
    tally: Tally  # the one that is scanned
    scan: Scan
    cached_id: str | None = None
    halved: bool = False


class Routing:
    def __init__(
        self,
        physical: PhysicalPlan,
        snapshot: Snapshot,
        cached: Mapping[str, Cached],
        indexes: Sequence[Index],
    ) -> None:
        """`cached` and `indexes` hold no row that has been withdrawn."""
        self._schema, self._rows, self._cached = physical.schema, snapshot.rows, cached
        self._indexes = {index.id: index for index in indexes if index.rows <= snapshot.rows}
        self._has_cluster = physical.on_cluster
        ways = [self._best_way(tally) for tally in physical.scanned]
        scanning = [way for way in ways if way.scan.rows or not way.cached_id]
        self.passes = list(dict.fromkeys(way.scan for way in scanning))
        self.on_cluster = tuple(
            n for n, each in enumerate(self.passes) if self._needs_cluster(each.rows)
        )
        routes = tuple(
            Route(
                cached=way.cached_id,
                scan=self.passes.index(way.scan) if way in scanning else None,
                halved=way.halved,
            )
            for way in ways
        )
        self.program = Program(physical, routes)
        self.starts = [cached[way.cached_id] if way.cached_id else None for way in ways]
        self.from_cache = {
            t for t, start in zip(physical.scanned, self.starts, strict=True) if start
        }
        self.indexes = {p.index_id: self._indexes[p.index_id] for p in self.passes if p.index_id}
        self.work = [
            (list(dict.fromkeys(way.tally for way in scanning if way.scan == each)), each.rows)
            for each in self.passes
        ]

    def _needs_cluster(self, rows: int) -> bool:
        return self._has_cluster and rows > _ROWS_AT_HOME

    def _best_way(self, tally: Tally) -> _Way:
        ways = list(self._ways(tally))
        if len(ways) == 1:
            return ways[0]
        return min(
            ways,
            key=lambda way: way.scan.rows and way.scan.rows * per_row([way.tally], self._schema),
        )

    def _ways(self, tally: Tally) -> Iterator[_Way]:
        for key, entry in self._cached.items():
            if entry.rows <= self._rows and entry.can_give(tally, self._schema):
                newer = Scan(entry.rows, self._rows - entry.rows)
                yield _Way(tally if self._needs_cluster(newer.rows) else entry.tally, newer, key)
        yield _Way(tally, Scan(0, self._rows))
        halving = halving_of(tally, self._schema)
        if halving and self._rows >= _ROWS_FOR_A_CELL * self._schema.cells(halving.histogram):
            yield _Way(halving.second, Scan(0, self._rows), halved=True)
        for index in self._indexes.values():
            for term in parts(tally.predicate, conjunctive=True):
                if isinstance(term, Among) and term.column == index.column:
                    rows = int(index.sizes[term.slots].sum()) + self._rows - index.rows
                    yield _Way(tally, Scan(index.rows, rows, index.id, term))
