"""The uploads of a dataset at one moment, as a query reads them."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, compress
from typing import Any, NamedTuple

from gmpy2 import mpz
from sqlalchemy import ColumnElement, Connection, Row, Text, bindparam, exists, func, select

from crypte_analytics.restarts import Reason, Restart
from crypte_analytics.store.links import LinkStore
from crypte_analytics.store.stored_blocks import StoredLinked, StoredParts
from crypte_analytics.store.totals import is_unchecked
from crypte_common.accounting.chain import Head
from crypte_common.encoding.masked_rows import ID_BYTES, RowLayout
from crypte_common.model import UNNAMED, digest
from crypte_common.mpc.protocols.cached_cells import CellCache
from crypte_common.mpc.protocols.row_blocks import FEW_PARTS, block_cache
from crypte_common.server.chain_table import ChainTable
from crypte_common.server.database import Database
from crypte_common.server.objects import BlockRef
from crypte_common.server.row_store import RowStore
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.orders import Seal, Seals, Stored
from crypte_common.wire.periods import Segment

_PARTS_PER_BLOCK = 256


class Arrival(NamedTuple):
    received: str
    upload_id: str
    owner: str


class AddedPlanes(NamedTuple):
    """Where the planes are stored that linking has given to a block."""

    key: str
    block: int
    are_all: bool  # a table of people has no use for the rows' own planes


@dataclass(frozen=True)
class BlockPlan:
    """Consecutive parts that both servers repack into one block."""

    numbers: tuple[int, ...]
    seals: tuple[Seal, ...]
    arrivals: tuple[Arrival, ...] = ()
    added: AddedPlanes | None = None  # then it is only ever read whole

    @cached_property
    def rows(self) -> int:
        return sum(seal.rows for seal in self.seals)

    @cached_property
    def message(self) -> bytes:
        """All that the CSP is sent of them."""
        return Seals(seals=self.seals).model_dump_json().encode()

    def only(self, wanted: frozenset[int]) -> BlockPlan:
        if wanted.issuperset(self.numbers):
            return self
        chosen = [number in wanted for number in self.numbers]
        assert not (self.added and any(chosen))
        return BlockPlan(tuple(compress(self.numbers, chosen)), tuple(compress(self.seals, chosen)))


@dataclass(frozen=True)
class SegmentSnapshot:
    segment: Segment
    id: str
    rows: int
    totals: list[mpz]
    blocks: list[BlockPlan]
    link: str | None = None  # stands for the uploads that its rows are linked with
    linked: str | None = None  # the key of the planes that this adds

    @cached_property
    def sizes(self) -> dict[int, int]:
        """The rows of each part, in order of arrival."""
        return {
            number: seal.rows
            for plan in self.blocks
            for number, seal in zip(plan.numbers, plan.seals, strict=True)
        }

    @cached_property
    def parts(self) -> frozenset[int]:
        return frozenset(self.sizes)

    def rows_of(self, parts: Iterable[int]) -> int:
        return sum(map(self.sizes.__getitem__, parts))

    def first_parts(self, rows: int) -> frozenset[int]:
        ends = accumulate(self.sizes.values())
        return frozenset(part for part, end in zip(self.sizes, ends, strict=True) if end <= rows)

    def stretches(self, parts: frozenset[int], rows: float) -> Iterator[list[BlockPlan]]:
        """The blocks of some parts, in runs that all have `rows` rows or more, but for the last."""
        waiting, held = [], 0
        for plan in self.blocks:
            if (chosen := plan.only(parts)).numbers:
                waiting.append(chosen)
                if (held := held + chosen.rows) >= rows:
                    yield waiting
                    waiting, held = [], 0
        if waiting:
            yield waiting


@dataclass(frozen=True)
class Snapshot:
    generation: int  # within one, uploads are only added
    head: Head  # of the ledger's mirror
    segments: list[SegmentSnapshot]  # those with rows, of the periods that were wanted
    empty: tuple[str, ...]  # the named periods without rows
    unchecked: bool  # some acknowledged upload awaits its check
    unknown: bool  # some uploads are of a period or revision that the given facts lack, or lost
    secret: bytes = field(repr=False)  # the AS's own, from the first upload on

    @property
    def id(self) -> str:
        ids = [each.id for each in self.segments]
        return ids[0] if len(ids) == 1 else digest(*ids)

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.segments)

    @property
    def period_rows(self) -> dict[str, int]:
        found = Counter[str]()
        for each in self.segments:
            found[each.segment.period] += each.rows
        return {period: rows for period, rows in found.items() if period != UNNAMED}


class Snapshots:
    def __init__(self, database: Database, rows: RowStore) -> None:
        self._database, self.rows, self._mirror = database, rows, ChainTable(database)
        tables = database.tables
        self._datasets, self._uploads = tables["datasets"], tables["uploads"]
        self._parts, segments = tables["parts"], tables["segments"].c
        # Every query runs these, so they are built once.
        self._dataset = select(self._datasets).filter_by(id=bindparam("id", type_=Text))
        uploads = self._uploads.c
        has_lost = exists().where(uploads.segment_id == segments.id, uploads.state == "lost")
        self._segments = select(
            *segments["period", "revision", "id", "rows"], is_unchecked(database), has_lost
        ).filter_by(dataset_id=bindparam("id", type_=Text))
        self._contents = select(*segments["id", "snapshot", "rows", "totals"]).where(
            segments.id.in_(bindparam("ids", expanding=True))
        )
        self.empty: dict[str, tuple[str, ...]] = {}  # as last seen, for each dataset's id
        self._plans: dict[str, tuple[str, list[BlockPlan]]] = {}
        self._repacked = block_cache()
        self.cells = CellCache()
        self._generations: dict[str, int] = {}
        self.links = LinkStore(database)

    def take(
        self, info: DatasetInfo, periods: Container[str], needs_rows: Callable[[Segment], bool]
    ) -> Snapshot:
        with self._database.reading() as connection:
            dataset = connection.execute(self._dataset, {"id": info.id}).first()
            head = self._mirror.head(connection, info.id)
            stored = connection.execute(self._segments, {"id": info.id})
            known, unknown, filled, unchecked = {}, False, set(), False
            for period, revision, segment_id, rows, is_waiting, lost in sorted(map(tuple, stored)):
                unknown |= lost  # another process may have found that out
                if (segment := info.find_segment(period, revision, segment_id)) is None:
                    unknown |= bool(rows or is_waiting) and period not in info.dropped_periods
                    continue
                unchecked |= is_waiting
                if rows:
                    filled.add(period)
                    if period in periods:
                        known[segment_id] = segment
            contents = {x.id: x for x in connection.execute(self._contents, {"ids": list(known)})}
            segments = [
                SegmentSnapshot(
                    segment,
                    (row := contents[segment.id]).snapshot,
                    row.rows,
                    segment.paillier_key.load(row.totals),
                    self._plan(row.snapshot, connection, segment) if needs_rows(segment) else [],
                )
                for segment in known.values()
            ]
        empty = tuple(period.name for period in info.periods if period.name not in filled)
        generation, secret = (dataset.generation, dataset.secret) if dataset else (0, b"")
        return Snapshot(generation, head, segments, empty, unchecked, unknown, secret)

    def blocks_of_uploads(self, segment: Segment, ids: Sequence[str]) -> list[BlockPlan]:
        with self._database.reading() as connection:
            plans = self._fill(connection, segment, self._uploads.c.id.in_(ids))
        # Were an upload's totals checked without its rows, another owner could guess at them.
        if {seal.upload_id for plan in plans for seal in plan.seals} != set(ids):
            raise Restart(Reason.WITHDRAWAL)
        return plans

    async def blocks(
        self, plans: Iterable[BlockPlan], for_workers: bool = False
    ) -> AsyncIterator[StoredParts | StoredLinked]:
        for plan in plans:
            if (added := plan.added) is None:
                yield await self._own(plan, for_workers)
                continue
            if (found := await asyncio.to_thread(self.links.read, added.key, added.block)) is None:
                raise Restart(Reason.WITHDRAWAL)
            named = Seals(seals=plan.seals, linked=Stored(nonce=found[0], block=added.block))
            own = None if added.are_all else await self._own(plan, for_workers)
            yield StoredLinked(named.model_dump_json().encode(), own, found[1][0], plan.rows)

    def ids(self, numbers: Sequence[int]) -> bytes:
        """The masked ids of some parts."""
        return b"".join(row.ids or b"" for row in self._read_parts(numbers, "ids"))

    def forget(self, dataset_id: str) -> None:
        self._repacked.clear()
        self._plans.clear()
        self.cells.forget(dataset_id)
        self.cells.forget_linked()

    async def forget_withdrawn(self, dataset_id: str) -> None:
        """Let no copy of an upload linger in memory. The CSP's share alone is random."""
        self._repacked.clear()
        self.cells.forget_linked()
        if entries := self.cells.entries(dataset_id):
            existing = await asyncio.to_thread(self._existing_parts, dataset_id)
            for key, entry in entries.items():
                if key in self.cells and (wiped := entry.within(existing)) is not entry:
                    self.cells[key] = wiped

    async def note_generation(self, dataset_id: str, generation: int) -> None:
        """Another process may have taken the withdrawal."""
        if self._generations.setdefault(dataset_id, generation) < generation:
            self._generations[dataset_id] = generation
            await self.forget_withdrawn(dataset_id)

    def generation(self, dataset_id: str) -> int:
        with self._database.reading() as connection:
            current = select(self._datasets.c.generation).filter_by(id=dataset_id)
            return connection.scalar(current) or 0

    async def _own(self, plan: BlockPlan, for_workers: bool) -> StoredParts:
        """This process repacks small parts only once. Workers do it for themselves."""
        if for_workers or len(plan.numbers) <= FEW_PARTS:
            return await asyncio.to_thread(self._find, plan)
        if (block := self._repacked.get(plan.numbers)) is None:
            found = await asyncio.to_thread(self._find, plan)
            block = self._repacked[plan.numbers] = await found.read(self.rows.url)
        return StoredParts(plan.message, (BlockRef(block.planes.tobytes()),), (block.rows,))

    def _existing_parts(self, dataset_id: str) -> frozenset[int]:
        with self._database.reading() as connection:
            own = select(self._parts.c.number).filter_by(dataset_id=dataset_id)
            return frozenset(connection.scalars(own))

    def _plan(self, snapshot: str, connection: Connection, segment: Segment) -> list[BlockPlan]:
        """Each segment's latest is kept."""
        known, blocks = self._plans.get(segment.id, (None, []))
        if known != snapshot:
            blocks = self._fill(connection, segment, self._uploads.c.state == "counted")
            self._plans[segment.id] = snapshot, blocks
        return blocks

    def _fill(
        self, connection: Connection, segment: Segment, which: ColumnElement[bool]
    ) -> list[BlockPlan]:
        """Fill blocks in order of arrival, so that a new upload changes only the last."""
        parts, capacity = self._parts.c, RowLayout(segment.definition).block_rows
        stored = (
            select(
                parts.number,
                parts.upload_id,
                parts.position,
                parts.rows,
                parts.sealed_seed,
                func.length(parts.ids).label("id_bytes"),
                *self._uploads.c["sender", "received", "owner"],
            )
            .join(self._uploads)
            .where(self._uploads.c.segment_id == segment.id, which)
            .order_by(self._uploads.c.batch, parts.upload_id, parts.position)
        )
        blocks: list[list[tuple[int, Seal, Arrival]]] = []
        room = 0
        for row in connection.execute(stored):
            number, upload_id, position, rows, sealed_seed, id_bytes, sender, received, owner = row
            if rows > room or len(blocks[-1]) == _PARTS_PER_BLOCK:
                blocks.append([])
                room = capacity
            seal = Seal(
                upload_id=upload_id,
                sender=sender,
                index=position,
                rows=rows,
                sealed_seed=sealed_seed,
                ids=(id_bytes or 0) // ID_BYTES,
            )
            blocks[-1].append((number, seal, Arrival(received, upload_id, owner)))
            room -= rows
        columns = (zip(*block, strict=True) for block in blocks)
        return [BlockPlan(numbers, seals, arrivals) for numbers, seals, arrivals in columns]

    def _find(self, plan: BlockPlan) -> StoredParts:
        found = self._read_parts(plan.numbers, "planes", "object")
        sizes = tuple(seal.rows for seal in plan.seals)
        return StoredParts(plan.message, tuple(BlockRef(x.planes, x.object) for x in found), sizes)

    def _read_parts(self, numbers: Sequence[int], *columns: str) -> list[Row[*tuple[Any, ...]]]:
        parts = self._parts.c
        wanted = select(*parts["number", *columns]).where(parts.number.in_(numbers))
        with self._database.reading() as connection:
            found = {row.number: row for row in connection.execute(wanted)}
        if len(found) < len(numbers):
            raise Restart(Reason.WITHDRAWAL)
        return [found[number] for number in numbers]
