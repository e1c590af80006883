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
from crypte_common.mpc.ot.extension import OtExtension
from crypte_common.mpc.protocols.cached_cells import Cached, Parts
from crypte_common.mpc.protocols.dialogue import CspSide, converse
from crypte_common.mpc.protocols.held_rows import HeldRows
from crypte_common.mpc.protocols.index import IndexDesign, cover, index_blocks
from crypte_common.mpc.protocols.precompute import add_to_stock
from crypte_common.mpc.protocols.query import Program
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.protocols.scan import scan
from crypte_common.mpc.protocols.upload_check import check_uploads
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.gathers import ciphertexts_of
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.schema import Schema
from crypte_common.wire.orders import (
    Accepted,
    AnyOrder,
    CheckOrder,
    IndexOrder,
    Missing,
    Order,
    Precompute,
    Release,
    Route,
    Runs,
    Scanned,
    TaskOrder,
)
from crypte_csp.admission import UNFIT, Admission, shares_from_totals
from crypte_csp.datasets import Dataset
from crypte_csp.keys import Keys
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
            case TaskOrder():
                await converse(ot, await self._scan(order.order, partial(self._task, order)))
            case Order():
                await converse(ot, await self._scan(order, partial(self._query, order)))
            case _:
                assert_never(order)

    async def _check(self, order: CheckOrder) -> CspSide:
        datasets = self._admission.datasets
        dataset = await asyncio.to_thread(datasets.identified, order.dataset, order.dataset_id)
        layout, keys = dataset.info.layout, dataset.keys

        async def compute(party: Party) -> None:
            masked = await _ciphertexts(party, keys, layout.ciphertexts)
            slots = await asyncio.to_thread(keys.decrypt_with_spare, masked, layout.ciphertexts)
            blocks = self._shares.blocks(party.ot.channel, dataset)
            await check_uploads(party, layout, order.seed, slots, blocks)

        return CspSide(Accepted(), compute)

    async def _scan(
        self, order: Order, side: Callable[[Dataset, Program], Awaitable[CspSide]]
    ) -> CspSide:
        def judge() -> tuple[Dataset, Program] | Release | Missing:
            if isinstance(dataset := self._admission.admit(order), Release):
                return dataset
            program = self._admission.plan(order, dataset.info)
            if order.indexes and (lacking := self._shares.lacking_indexes(order.indexes)):
                return Missing(missing=tuple(lacking))
            return dataset, program

        judged = await asyncio.to_thread(judge)
        return await side(*judged) if isinstance(judged, tuple) else CspSide(judged)

    async def _task(self, task: TaskOrder, dataset: Dataset, program: Program) -> CspSide:
        """Nothing is noised, charged or released here."""
        if not (tallies := program.tallies_of_pass(task.scan)):
            raise InvalidInput(UNFIT)
        sizes, seen = [], set[bytes]()

        async def blocks(channel: Channel) -> AsyncIterator[Block]:
            async for block in self._shares.blocks(channel, dataset, seen):
                sizes.append(block.rows)
                yield block

        async def compute(party: Party) -> None:
            share = await scan(party, dataset.info.definition, tallies, [blocks(party.ot.channel)])
            await asyncio.to_thread(self._tasks.keep, task, tallies, sum(sizes), seen, share)

        return CspSide(Accepted(), compute)

    async def _query(self, order: Order, dataset: Dataset, program: Program) -> CspSide:
        gathers = await asyncio.to_thread(program.gathers, dataset.info.layout)
        schema, keys, cache = dataset.info.definition, dataset.keys, self._shares.cells
        if lacking := {r.cached for r in order.routes if r.cached and r.cached not in cache}:
            return CspSide(Missing(missing=tuple(lacking)))
        starts = [cache[route.cached] if route.cached else None for route in order.routes]
        for tally, route, start in zip(program.physical.scanned, order.routes, starts, strict=True):
            if not _fits(order, route, program.scanned_for(tally), start, schema):
                raise InvalidInput(UNFIT)
        passes = _Passes(order, program.physical, dataset, self._shares, self._tasks)

        async def compute(party: Party) -> Numbers | None:
            cells = {}
            if gathers:
                masked = await _ciphertexts(party, keys, ciphertexts_of(gathers))
                cells = await asyncio.to_thread(shares_from_totals, keys, gathers, masked)
            return await program.run(party, order, cells, starts, cache, passes, keys.unsealing)

        return CspSide(Accepted(), compute, partial(self._release, order))

    async def _index(self, order: IndexOrder, ot: OtExtension) -> None:
        if isinstance(dataset := await asyncio.to_thread(self._admission.admit, order), Release):
            await converse(ot, CspSide(dataset))
            return
        design = IndexDesign(dataset.info.definition, order.column, order.epsilon, order.delta)
        key, charged = secrets.token_bytes(32), None

        async def compute(_: Party) -> Numbers:
            blocks = self._shares.blocks(ot.channel, dataset)
            async for number, share, labels in index_blocks(ot, design, blocks):
                await asyncio.to_thread(self._shares.keep_index_block, order, number, share)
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
    physical: PhysicalPlan
    dataset: Dataset
    shares: RowShares
    tasks: TaskShares

    async def run(
        self, party: Party, number: int, tallies: list[Tally]
    ) -> tuple[list[Parts], Numbers]:
        channel, count, seen = party.ot.channel, self.order.pieces[number], set[bytes]()
        if self.order.is_on_cluster(number):
            runs = await channel.hear(Runs)
            share = await asyncio.to_thread(self.tasks.add_up, self.order, number, tallies, runs)
        else:
            pieces = (self.shares.blocks(channel, self.dataset, seen) for _ in range(count))
            share = await scan(party, self.dataset.info.definition, tallies, pieces)
        return [()] * count, share

    async def hold(self, party: Party) -> HeldRows:
        blocks = self.shares.blocks(party.ot.channel, self.dataset)
        return await HeldRows(self.physical, party.first).filled(party, blocks)

    async def are_whole(self, party: Party) -> bool:
        return (await party.ot.channel.hear(Scanned)).is_whole


def _fits(order: Order, route: Route, tally: Tally, start: Cached | None, schema: Schema) -> bool:
    if start is None:
        return route.scan is not None
    kept = list(chain(*route.kept or ()))
    return (
        start.dataset_id == order.dataset_id
        and (start.tally == tally if route.halved else start.can_give(tally, schema))
        and len(kept) == len({each for each in kept if each < len(start.parts)})
    )


async def _ciphertexts(party: Party, keys: Keys, count: int) -> bytes:
    return (await party.ot.channel.receive((count, keys.public.width), np.uint8)).tobytes()
