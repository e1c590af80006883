"""One address of the CSP: HTTP requests to it, and a pool of WebSockets for the engine's rounds."""

import json
import logging
import math
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.protocol import State

from crypte_analytics.scheduler import give_way, room_for_a_call
from crypte_common.errors import CrypteError, Forbidden, OutOfStep, Unauthenticated, Unavailable
from crypte_common.model import Model
from crypte_common.mpc.channel import FRAME_LIMIT, Channel
from crypte_common.mpc.ot.extension import OtExtension
from crypte_common.mpc.protocols.precompute import is_stocked
from crypte_common.wire.transport import (
    PROBLEM_MEDIA_TYPE,
    PROTOCOL,
    PROTOCOL_HEADER,
    Endpoint,
    json_body,
    require_same_protocol,
)

_KEEP_ALIVE_SECONDS = 60
_REFUSED = "The CSP refuses the Analytics Server's credential."
_log = logging.getLogger("crypte.csp")


class Replica:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, endpoint.headers[PROTOCOL_HEADER] = endpoint, PROTOCOL
        self._http = httpx.AsyncClient(**endpoint.client_options())
        self._idle: list[tuple[ClientConnection, OtExtension]] = []
        self.failed_at = -math.inf

    @property
    def is_stocked(self) -> bool:
        return bool(self._idle) and is_stocked(self._idle[-1][1])

    async def call(self, method: str, path: str, message: Model | None) -> bytes:
        try:
            async with room_for_a_call():
                response = await self._http.request(method, path, content=json_body(message))
            if response.is_success or response.headers.get("content-type") == PROBLEM_MEDIA_TYPE:
                require_same_protocol(response.headers.get(PROTOCOL_HEADER), "CSP")
            return self._endpoint.checked(response).content
        except httpx.TransportError as error:
            raise self._unreachable(error) from None
        except Unauthenticated, Forbidden:
            # Passed on as it is, this would read as a fault of the caller's own token.
            raise Unavailable(_REFUSED) from None

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[OtExtension]:
        """It returns to the pool only if nothing at all went wrong."""
        self._idle = [idle for idle in self._idle if idle[0].state is State.OPEN]
        websocket, ot = self._idle.pop() if self._idle else (None, None)
        try:
            websocket = websocket or await self._connect()
            assert websocket.response
            require_same_protocol(websocket.response.headers.get(PROTOCOL_HEADER), "CSP")
            ot = ot or await OtExtension.start(_channel(websocket), first=True)
            yield ot
        except BaseException as error:
            if websocket is not None:
                websocket.transport.abort()
            if isinstance(error, ConnectionClosed) and websocket is not None:
                with suppress(ConnectionClosed):  # its reason may still be waiting to be read
                    while True:
                        await _channel(websocket).receive_message()
            if isinstance(error, InvalidStatus) and PROTOCOL_HEADER in error.response.headers:
                require_same_protocol(error.response.headers[PROTOCOL_HEADER], "CSP")
            if isinstance(error, WebSocketException | OSError | OutOfStep):
                raise self._unreachable(error) from None
            raise
        self._idle.append((websocket, ot))

    async def probe(self) -> None:
        """On a WebSocket of its own. Anyone may read its errors, so they name no address."""
        try:
            response = await self._http.get("/ready")
        except httpx.TransportError as error:
            _log.warning("%s", self._unreachable(error))
            raise Unavailable("The CSP cannot be reached.") from None
        if not response.is_success:
            if response.headers.get("content-type") == PROBLEM_MEDIA_TYPE:
                raise CrypteError.from_problem(response.json())
            raise Unavailable(f"A proxy before the CSP replied {response.status_code}.")
        require_same_protocol(response.headers.get(PROTOCOL_HEADER), "CSP")
        try:
            (await self._connect()).transport.abort()
        except (WebSocketException, OSError) as error:
            _log.warning("%s", self._unreachable(error))
            if isinstance(error, InvalidStatus) and error.response.status_code == 401:
                raise Unavailable(_REFUSED) from None
            raise Unavailable(
                "The CSP answers HTTP, but no WebSocket gets through. A proxy between the "
                "servers must pass the headers Upgrade and Connection."
            ) from None

    async def close(self) -> None:
        await self._http.aclose()
        for websocket, _ in self._idle:
            websocket.transport.abort()

    def _unreachable(self, cause: Exception) -> Unavailable:
        self.failed_at = time.monotonic()
        return self._endpoint.unreachable(cause)

    async def _connect(self) -> ClientConnection:
        endpoint = self._endpoint
        websocket = await connect(
            endpoint.url.replace("http", "ws", 1) + "/v1/rounds",
            additional_headers=endpoint.headers,
            ssl=endpoint.tls,
            proxy=endpoint.proxy.url if endpoint.proxy else None,
            compression=None,
            ping_interval=None,
            max_size=FRAME_LIMIT,
        )
        # In place of pings: a firewall must not forget a connection that waits out a long scan.
        link = websocket.transport.get_extra_info("socket")
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_KEEPIDLE"):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEP_ALIVE_SECONDS)
        return websocket


def _channel(websocket: ClientConnection) -> Channel:
    async def receive_frame() -> bytes:
        if isinstance(frame := await websocket.recv(), str):
            raise CrypteError.from_problem(json.loads(frame))
        await give_way()
        return frame

    return Channel(websocket.send, receive_frame)
