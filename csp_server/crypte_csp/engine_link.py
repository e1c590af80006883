"""The CSP's end of a WebSocket from the AS: one order at a time, through the two-party engine."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import assert_never

import numpy as np
from fastapi import WebSocket, WebSocketDisconnect

from crypte_common.errors import CrypteError, InvalidInput
from crypte_common.mpc.channel import Channel, parse_message
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.linking.census import Census, PeriodOf
from crypte_common.mpc.linking.id_check import people_are_in_order
from crypte_common.mpc.linking.linkage import CAP, Linkage, Recipe
from crypte_common.mpc.ot.extension import OtExtension
from crypte_common.mpc.protocols.cached_cells import Cached, CellCache, Parts
from crypte_common.mpc.protocols.dialogue import CspSide, converse
from crypte_common.mpc.protocols.held_rows import HeldRows
from crypte_common.mpc.protocols.index import IndexDesign, cover, index_blocks
from crypte_common.mpc.protocols.precompute import add_to_stock
from crypte_common.mpc.protocols.query import Sources
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.protocols.scan import scan
from crypte_common.mpc.protocols.segment_cells import Cells, SegmentProgram
from crypte_common.mpc.protocols.upload_check import check_uploads
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.measures import Tally
from crypte_common.wire.orders import (
    Accepted,
    AnyOrder,
    CheckOrder,
    IndexOrder,
    LinkOrder,
    Listing,
    Missing,
    Order,
    Precompute,
    Release,
    Route,
    Runs,
    Scanned,
    TaskOrder,
)
from crypte_csp.admission import UNFIT, Admission, Admitted
from crypte_csp.datasets import Dataset, Unlocked
from crypte_csp.keys import Keys
from crypte_csp.link_shares import LinkShares
from crypte_csp.row_shares import RowShares
from crypte_csp.task_shares import TaskShares


class EngineLink:
    def __init__(self, admission: Admission, shares: RowShares, tasks: TaskShares) -> None:
        self._admission, self._shares, self._tasks = admission, shares, tasks

    async def serve(self, websocket: WebSocket) -> None:
        """Any error ends the connection, and with it every OT correlation that it held."""

        async def receive_frame() -> bytes:
            message = await websocket.receive()
            if message.get("text") is not None:
                raise InvalidInput("The servers are out of step: a frame is text.")
            if not isinstance(frame := message.get("bytes"), bytes):
                raise WebSocketDisconnect
            return frame

        await websocket.accept()
        with suppress(WebSocketDisconnect, TimeoutError):
            try:
                channel = Channel(websocket.send_bytes, receive_frame)
                ot = await OtExtension.start(channel, first=False)
                while True:
                    # An idle connection may wait for any time, so this is not `channel.hear`.
                    await self._carry_out(
                        parse_message(AnyOrder | Precompute, await receive_frame()), ot
                    )
            except CrypteError as error:
                await websocket.send_text(json.dumps(error.to_problem()))
                await websocket.close()

    async def _carry_out(self, order: AnyOrder | Precompute, ot: OtExtension) -> None:
        match order:
            case Precompute():
                await add_to_stock(ot)
            case CheckOrder():
                await converse(ot, await self._check(order))
            case IndexOrder():
                await self._index(order, ot)
            case LinkOrder(order=Order() as query):
                await converse(ot, await self._scan(query, partial(self._link_for, query)))
            case LinkOrder():
                await converse(ot, await self._cap(order))
            case TaskOrder():
                await converse(ot, await self._scan(order.order, partial(self._task, order)))
            case Order():
                await converse(ot, await self._scan(order, partial(self._query, order)))
            case _:
                assert_never(order)

    async def _check(self, order: CheckOrder) -> CspSide:
        datasets = self._admission.datasets
        dataset = await asyncio.to_thread(datasets.identified, order.dataset, order.dataset_id)
        [unlocked] = await asyncio.to_thread(datasets.unlock, dataset, [order.segment])
        layout, keys = unlocked.segment.layout, unlocked.keys

        async def compute(party: Party) -> None:
            masked = await _received(party, layout.ciphertexts * keys.public.width)
            slots = await asyncio.to_thread(keys.decrypt_with_spare, masked, layout.ciphertexts)
            blocks = self._shares.blocks(party.ot.channel, unlocked)
            await check_uploads(party, layout, order.seed, slots, blocks)
            if layout.schema.has_ids:
                period = PeriodOf.holding(unlocked.segment)
                shares = LinkShares(party.ot.channel, {period: keys})
                censuses = await shares.censuses(lambda _: unlocked)
                await people_are_in_order(party, censuses[period], shares)

        return CspSide(Accepted(), compute)

    async def _cap(self, order: LinkOrder) -> CspSide:
        datasets = self._admission.datasets
        dataset = await asyncio.to_thread(datasets.identified, order.dataset, order.dataset_id)
        periods = [name for name, state in dataset.periods.items() if state == "open"]
        keys = await asyncio.to_thread(datasets.period_keys, dataset, periods)
        return self._link(CAP, keys, dataset, None)

    async def _link_for(self, order: Order, admitted: Admitted) -> CspSide:
        both = admitted.dataset, admitted.joined
        keys = await asyncio.to_thread(self._admission.period_keys, order, *both)
        return self._link(admitted.recipe, keys, *both)

    def _link(
        self, recipe: Recipe, keys: dict[PeriodOf, Keys], dataset: Dataset, joined: Dataset | None
    ) -> CspSide:
        def unlock(listing: Listing) -> Unlocked:
            own = joined if joined and joined.id == listing.dataset_id else dataset
            return self._admission.datasets.unlock(own, [listing])[0]

        def plan(left: list[Census]) -> Linkage:
            right = left.pop() if joined else None
            linkage = Linkage(recipe, left, right)
            linkage.cost(lambda _: ()).require_within(self._admission.scan_bytes, "csp")
            return linkage

        async def compute(party: Party) -> None:
            shares = LinkShares(party.ot.channel, keys)
            linkage = await asyncio.to_thread(plan, [*(await shares.censuses(unlock)).values()])
            await linkage.run(party, shares, lambda _: None)

        return CspSide(Accepted(), compute)

    async def _scan(self, order: Order, side: Callable[[Admitted], Awaitable[CspSide]]) -> CspSide:
        def judge() -> Admitted | Release | Missing:
            if isinstance(dataset := self._admission.admit(order), Release):
                return dataset
            admitted = self._admission.plan(order, dataset)
            if order.indexes and (lacking := self._shares.lacking_indexes(order.indexes)):
                return Missing(missing=tuple(lacking))
            return admitted

        judged = await asyncio.to_thread(judge)
        return await side(judged) if isinstance(judged, Admitted) else CspSide(judged)

    async def _task(self, task: TaskOrder, admitted: Admitted) -> CspSide:
        """Nothing is noised, charged or released here."""
        segments = admitted.program.segments
        if task.segment >= len(segments) or not (
            tallies := segments[task.segment].tallies_of_pass(task.scan)
        ):
            raise InvalidInput(UNFIT)
        unlocked, sizes, seen = admitted.unlocked[task.segment], [], set[bytes]()

        async def blocks(channel: Channel) -> AsyncIterator[Block]:
            async for block in self._shares.blocks(channel, unlocked, seen):
                sizes.append(block.rows)
                yield block

        async def compute(party: Party) -> None:
            schema = segments[task.segment].plan.schema
            share = await scan(party, schema, tallies, [blocks(party.ot.channel)])
            keep = partial(self._tasks.keep, task, unlocked.segment.id)
            await asyncio.to_thread(keep, tallies, sum(sizes), seen, share)

        return CspSide(Accepted(), compute)

    async def _query(self, order: Order, admitted: Admitted) -> CspSide:
        program, cache = admitted.program, self._shares.cells

        def get_ready() -> tuple[int, bytes]:
            secret = self._admission.session_secret(order, admitted.dataset)
            return sum(program.ciphertext_sizes), secret

        size, secret = await asyncio.to_thread(get_ready)
        keys = {route.cached for each in order.segments for route in each.routes if route.cached}
        if lacking := keys - cache.keys():
            return CspSide(Missing(missing=tuple(lacking)))
        cached = [_cached_for(each, cache) for each in program.segments]
        passes = [
            _Passes(order, each, unlocked, self._shares, self._tasks)
            for each, unlocked in zip(program.segments, admitted.unlocked, strict=True)
        ]

        async def compute(party: Party) -> Numbers | None:
            async def are_whole() -> bool:
                return (await party.ot.channel.hear(Scanned)).is_whole

            cells: list[Cells] = [{} for _ in passes]
            if size:
                masked = await _received(party, size)
                cells = await asyncio.to_thread(admitted.shares_from_totals, masked)
            sources = list(map(Sources, cells, cached, passes, strict=True))
            return await program.run(party, order, sources, cache, are_whole, secret)

        return CspSide(Accepted(), compute, partial(self._release, order))

    async def _index(self, order: IndexOrder, ot: OtExtension) -> None:
        if isinstance(dataset := await asyncio.to_thread(self._admission.admit, order), Release):
            await converse(ot, CspSide(dataset))
            return
        [unlocked] = await asyncio.to_thread(
            self._admission.unlock, dataset, order, [order.segment]
        )
        segment = unlocked.segment
        design = IndexDesign(segment.definition, order.column, order.epsilon, order.delta)
        key, charged = secrets.token_bytes(32), None

        async def compute(_: Party) -> Numbers:
            blocks = self._shares.blocks(ot.channel, unlocked)
            async for number, share, labels in index_blocks(ot, design, blocks):
                await asyncio.to_thread(
                    self._shares.keep_index_block, order, segment.id, number, share
                )
                await ot.channel.send(labels ^ cover(key, number, len(labels)))
            return Numbers.from_bytes(key, ot.first)

        async def release(share: Numbers) -> Release:
            nonlocal charged
            charged = await self._release(order, share)
            return charged

        try:
            await converse(ot, CspSide(Accepted(), compute, release))
        finally:
            if not (charged and charged.attempt == order.attempt):  # another may have come first
                await asyncio.to_thread(self._shares.drop_index, order.attempt)

    async def _release(self, order: Order | IndexOrder, share: Numbers) -> Release:
        return await asyncio.to_thread(self._admission.ledger.release, order, share)


@dataclass(frozen=True)
class _Passes:
    order: Order
    program: SegmentProgram
    unlocked: Unlocked
    shares: RowShares
    tasks: TaskShares

    async def run(
        self, party: Party, number: int, tallies: list[Tally]
    ) -> tuple[list[Parts], Numbers]:
        channel, segment, routes = party.ot.channel, self.program.segment, self.program.order
        count, seen = routes.pieces[number], set[bytes]()
        if number in routes.on_cluster:
            add_up = partial(self.tasks.add_up, self.order, segment.id, number, count)
            share = await asyncio.to_thread(add_up, tallies, await channel.hear(Runs))
        else:
            pieces = (self.shares.blocks(channel, self.unlocked, seen) for _ in range(count))
            share = await scan(party, self.program.plan.schema, tallies, pieces)
        return [()] * count, share

    async def hold(self, party: Party) -> HeldRows:
        blocks = self.shares.blocks(party.ot.channel, self.unlocked)
        return await HeldRows(self.program.plan, party.first).filled(party, blocks)


def _cached_for(program: SegmentProgram, cache: CellCache) -> dict[Tally, Cached]:
    found = {tally: cache[route.cached] for tally, route in program.routes.items() if route.cached}
    for tally, route in program.routes.items():
        if not _fits(program, route, program.scanned_for(tally), found.get(tally)):
            raise InvalidInput(UNFIT)
    return found


def _fits(program: SegmentProgram, route: Route, tally: Tally, start: Cached | None) -> bool:
    if start is None:
        return route.scan is not None
    kept = list(chain(*route.kept or ()))
    return (
        start.rows_id == program.rows_id
        and (start.tally == tally if route.halved else start.can_give(tally, program.plan.schema))
        and len(kept) == len({each for each in kept if each < len(start.parts)})
    )


async def _received(party: Party, size: int) -> bytes:
    return (await party.ot.channel.receive((size,), np.uint8)).tobytes()
