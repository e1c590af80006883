"""The CSP's end of a WebSocket from the AS: one query at a time, through the two-party engine."""

import asyncio
import json
from contextlib import suppress

import numpy as np
from fastapi import WebSocket, WebSocketDisconnect

from crypte_common.errors import CrypteError, InvalidInput
from crypte_common.model import validating
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.extension import OtExtension
from crypte_common.mpc.gmw import Party
from crypte_common.mpc.program import run_plan
from crypte_common.orders import PROCEED, Order, Release
from crypte_csp.orders import Orders
from crypte_csp.pads import Pads


async def serve_rounds(websocket: WebSocket, orders: Orders, pads: Pads) -> None:
    """Any error ends the connection, and with it every OT correlation that it held."""

    async def receive_frame() -> bytes:
        message = await websocket.receive()
        if not isinstance(frame := message.get("bytes"), bytes):
            raise WebSocketDisconnect
        return frame

    await websocket.accept()
    with suppress(WebSocketDisconnect, TimeoutError):
        try:
            ot = await OtExtension.start(Channel(websocket.send_bytes, receive_frame), first=False)
            while True:
                with validating("message"):
                    order = Order.model_validate_json(await receive_frame())
                    release = await _answer(order, ot, orders, pads)
                await ot.channel.send_message(release.model_dump_json().encode())
        except CrypteError as error:
            await websocket.send_text(json.dumps(error.to_problem()))
            await websocket.close()


async def _answer(order: Order, ot: OtExtension, orders: Orders, pads: Pads) -> Release:
    accepted = await asyncio.to_thread(orders.accept, order)
    if isinstance(accepted, Release):
        return accepted
    channel, dataset = ot.channel, accepted.dataset
    await channel.send_message(PROCEED)
    masked = await channel.receive((accepted.ciphertexts, dataset.keys.public.width), np.uint8)
    from_totals = await asyncio.to_thread(accepted.shares_from_totals, masked.tobytes())
    blocks = pads.blocks(channel, dataset, order.rows)
    share = await run_plan(Party(ot), accepted.physical, from_totals, blocks)
    # The AS first puts its own share on disk, or a crash would waste the charge.
    if await channel.receive_message() != PROCEED:
        raise InvalidInput("The servers are out of step.")
    return await asyncio.to_thread(orders.ledger.release, order, share)
