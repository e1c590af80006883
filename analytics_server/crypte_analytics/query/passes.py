"""The AS's way through the rows, in pieces. A withdrawal spoils its piece, and the rest goes on."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain

from crypte_analytics.cluster.tasks import Work
from crypte_analytics.query.routing import Routing
from crypte_analytics.restarts import Reason, Restart
from crypte_analytics.services import Services
from crypte_analytics.store.stored_blocks import StoredBlock, announced, restarting_if_withdrawn
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.protocols.cached_cells import SPOILT, Parts
from crypte_common.mpc.protocols.held_rows import HeldRows
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.protocols.scan import scan
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.measures import Tally
from crypte_common.schema import Schema
from crypte_common.server.objects import LostObject
from crypte_common.wire.orders import EndOfRows, Order, Runs


@dataclass
class _Piece:
    parts: Parts
    source: Callable[[bool], AsyncIterator[StoredBlock]]  # takes whether it is for workers
    services: Services

    async def blocks(self) -> AsyncIterator[StoredBlock]:
        """For workers."""
        with self.watching():
            async for block in self.source(True):
                yield block

    @contextmanager
    def watching(self) -> Iterator[None]:
        """For rows that have vanished. An index that has lost a block is dropped."""
        try:
            with restarting_if_withdrawn(self.services.snapshots.rows):
                try:
                    yield
                except LostObject as lost:
                    self.services.indexes.drop_if_it_lost(*lost.args)
                    raise
        except Restart:
            self.parts += (SPOILT,)


class Passes:
    """Over the rows of one segment."""

    def __init__(
        self, services: Services, routing: Routing, advance: Callable[[int], None]
    ) -> None:
        self._services, self._routing, self._advance = services, routing, advance
        self._pieces = [self._pieces_of(number) for number in range(len(routing.passes))]
        blocks = partial(services.snapshots.blocks, routing.snapshot.blocks)
        self._all_rows = _Piece((), blocks, services)
        self._from_cluster: dict[int, tuple[Runs, Numbers]] = {}

    @property
    def are_whole(self) -> bool:
        return not any(SPOILT in piece.parts for piece in chain(*self._pieces, [self._all_rows]))

    async def run_on_cluster(self, order: Order, asked: Schema, place: int) -> None:
        """`place` is that of its segment in the order."""
        routing, cluster = self._routing, self._services.cluster
        for number in routing.on_cluster:
            assert cluster
            work = Work(
                order.model_dump_json(),
                asked.canonical(),
                routing.snapshot.segment.definition.canonical(),
                place,
                number,
            )
            tallies, rows = routing.program.tallies_of_pass(number), routing.passes[number].rows
            self._from_cluster[number] = await cluster.scan(
                work,
                f"{order.attempt}-{place}-{number}",
                tallies,
                self._pieces[number],
                rows,
                self._advance,
            )

    async def run(
        self, party: Party, number: int, tallies: list[Tally]
    ) -> tuple[list[Parts], Numbers]:
        channel, pieces = party.ot.channel, self._pieces[number]
        if number not in self._routing.on_cluster:
            blocks = (self._read(channel, piece) for piece in pieces)
            shares = await scan(party, self._routing.plan.schema, tallies, blocks)
        elif number in self._from_cluster:
            runs, shares = self._from_cluster[number]
            await channel.tell(runs)
        else:  # the CSP has since changed its mind
            raise Restart(Reason.DECLINED_TASK)
        return [piece.parts for piece in pieces], shares

    async def hold(self, party: Party) -> HeldRows:
        held = HeldRows(self._routing.plan, party.first, self._advance)
        return await held.filled(party, self._read(party.ot.channel, self._all_rows))

    def _pieces_of(self, number: int) -> list[_Piece]:
        services, routing = self._services, self._routing
        pieces = [
            _Piece(
                tuple(chain(*(plan.numbers for plan in plans))),
                partial(services.snapshots.blocks, plans),
                services,
            )
            for plans in routing.stretches[number]
        ]
        if (wanted := routing.passes[number]).index_id and wanted.bins:
            index, schema = routing.indexes[wanted.index_id], routing.plan.schema
            bins = partial(services.indexes.blocks, index, wanted.bins.slots, schema)
            parts = tuple(routing.snapshot.parts - wanted.parts)
            pieces.append(_Piece(parts, lambda _: bins(), services))
        return pieces

    async def _read(self, channel: Channel, piece: _Piece) -> AsyncIterator[Block]:
        with piece.watching():
            async for block in announced(
                channel, piece.source(False), self._services.snapshots.rows.url
            ):
                yield block
                self._advance(block.rows)
            return
        await channel.tell(EndOfRows())
