"""The CSP's end of a WebSocket from the AS: one order at a time, through the two-party engine."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress

import numpy as np
from fastapi import WebSocket, WebSocketDisconnect

from crypte_common.crypto.paillier import Slots
from crypte_common.errors import CrypteError, InvalidInput
from crypte_common.model import Model, validating
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.ot.extension import OtExtension
from crypte_common.mpc.protocols.index import IndexDesign, cover, index_blocks
from crypte_common.mpc.protocols.precompute import add_to_stock
from crypte_common.mpc.protocols.query import (
    cells_from_rows,
    measure,
    session_seed,
    tallies_of_tasks,
)
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.protocols.scan import scan
from crypte_common.mpc.protocols.upload_check import check_uploads
from crypte_common.planner.measures import Tally
from crypte_common.wire.orders import (
    PRECOMPUTE,
    PROCEED,
    AnyOrder,
    CheckOrder,
    IndexOrder,
    Missing,
    Order,
    Release,
    Runs,
    TaskOrder,
)
from crypte_csp.admission import Accepted, Orders
from crypte_csp.row_shares import RowShares
from crypte_csp.task_shares import TaskShares

_UNFIT = "The order's routes do not fit its plan."


class Rounds:
    def __init__(self, orders: Orders, shares: RowShares, tasks: TaskShares) -> None:
        self._orders, self._shares, self._tasks = orders, shares, tasks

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
                    with validating("message"):
                        await self._carry_out(await receive_frame(), ot)
            except CrypteError as error:
                await websocket.send_text(json.dumps(error.to_problem()))
                await websocket.close()

    async def _carry_out(self, opening: bytes, ot: OtExtension) -> None:
        if opening == PRECOMPUTE:
            await add_to_stock(ot)
            return None
        reply: Model | None
        match order := AnyOrder.validate_json(opening):
            case CheckOrder():
                return await self._check(order, ot)
            case IndexOrder():
                reply = await self._index(order, ot)
            case TaskOrder():
                reply = await self._task(order, ot)
            case Order():
                reply = await self._query(order, ot)
        await ot.channel.send_message(reply.model_dump_json().encode() if reply else PROCEED)

    async def _check(self, order: CheckOrder, ot: OtExtension) -> None:
        dataset = await asyncio.to_thread(
            self._orders.datasets.identified, order.dataset, order.dataset_id
        )
        layout, keys = dataset.info.layout, dataset.keys
        masked = await ot.channel.receive((layout.ciphertexts, keys.public.width), np.uint8)
        slots = await asyncio.to_thread(
            keys.decrypt_with_spare, masked.tobytes(), layout.ciphertexts
        )
        await check_uploads(
            Party(ot), layout, order.seed, slots, self._shares.blocks(ot.channel, dataset)
        )

    async def _accept(self, order: Order) -> Accepted | Release | Missing:
        accepted = await asyncio.to_thread(self._orders.accept, order)
        if isinstance(accepted, Release):
            return accepted
        if len(order.routes) != len(accepted.physical.scanned):
            raise InvalidInput(_UNFIT)
        if order.indexes and (
            lacking := await asyncio.to_thread(self._shares.lacking_indexes, order.indexes)
        ):
            return Missing(missing=tuple(lacking))
        return accepted

    async def _task(self, task: TaskOrder, ot: OtExtension) -> Model | None:
        """Nothing is noised, charged or released here."""
        if not isinstance(accepted := await self._accept(task.order), Accepted):
            return accepted
        if not (tallies := tallies_of_tasks(accepted.physical, task.order, task.scan)):
            raise InvalidInput(_UNFIT)
        await ot.channel.send_message(PROCEED)
        sizes, seen = [], set[bytes]()

        async def blocks() -> AsyncIterator[Block]:
            async for block in self._shares.blocks(ot.channel, accepted.dataset, seen):
                sizes.append(block.rows)
                yield block

        share = await scan(Party(ot), accepted.physical.schema, tallies, blocks())
        await asyncio.to_thread(self._tasks.keep, task, tallies, sum(sizes), seen, share)
        return None

    async def _query(self, order: Order, ot: OtExtension) -> Model | None:
        if not isinstance(accepted := await self._accept(order), Accepted):
            return accepted
        channel, dataset, physical = ot.channel, accepted.dataset, accepted.physical
        cache = self._shares.cells
        cache.forget(order.dataset_id, before=order.generation)
        if lacking := {r.cached for r in order.routes if r.cached and r.cached not in cache}:
            return Missing(missing=tuple(lacking))
        starts = [cache[route.cached] if route.cached else None for route in order.routes]
        if not all(
            start.dataset_id == order.dataset_id and start.can_give(tally, physical.schema)
            if start
            else route.scan is not None
            for tally, route, start in zip(physical.scanned, order.routes, starts, strict=True)
        ):
            raise InvalidInput(_UNFIT)

        async def run_pass(number: int, tallies: list[Tally]) -> Slots:
            if not order.is_spread(number):
                blocks = self._shares.blocks(channel, dataset)
                return await scan(party, physical.schema, tallies, blocks)
            runs = Runs.model_validate_json(await channel.receive_message())
            return await asyncio.to_thread(self._tasks.add_up, order, number, tallies, runs)

        await channel.send_message(PROCEED)
        party, cells = Party(ot), {}
        if accepted.gathers:
            shape = accepted.ciphertexts, dataset.keys.public.width
            masked = (await channel.receive(shape, np.uint8)).tobytes()
            cells = await asyncio.to_thread(accepted.shares_from_totals, masked)
        cells |= await cells_from_rows(physical, order, starts, cache, cells, run_pass)
        if order.kind == "cache":
            return None
        seed = session_seed(dataset.keys.unsealing, order)
        return await self._release(order, await measure(party, physical, cells, seed), channel)

    async def _index(self, order: IndexOrder, ot: OtExtension) -> Release:
        dataset = await asyncio.to_thread(self._orders.admit, order)
        if isinstance(dataset, Release):
            return dataset
        design = IndexDesign(dataset.info.definition, order.column, order.epsilon, order.delta)
        channel, key, number = ot.channel, secrets.token_bytes(32), 0
        await channel.send_message(PROCEED)
        try:
            async for share, labels in index_blocks(
                ot, design, self._shares.blocks(channel, dataset)
            ):
                await asyncio.to_thread(self._shares.keep_index_block, order, number, share)
                await channel.send(labels ^ cover(key, number, len(labels)))
                number += 1
            release = await self._release(order, np.frombuffer(key, "<u8"), channel)
        except Exception:
            await asyncio.to_thread(self._shares.drop_index, order.attempt)
            raise
        if release.attempt != order.attempt:  # another process's attempt came first
            await asyncio.to_thread(self._shares.drop_index, order.attempt)
        return release

    async def _release(self, order: Order | IndexOrder, share: Slots, channel: Channel) -> Release:
        # The AS first puts its own share on disk, or a crash would waste the charge.
        if await channel.receive_message() != PROCEED:
            raise InvalidInput("The servers are out of step.")
        return await asyncio.to_thread(self._orders.ledger.release, order, share)
