"""The AS's way to the CSP: HTTP requests, and a pool of WebSockets for the engine's rounds."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import httpx
from cachetools import LRUCache
from pydantic import TypeAdapter
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.protocol import State

from crypte_common.errors import CrypteError, Forbidden, OutOfStep, Unauthenticated, Unavailable
from crypte_common.ledger import Ledger
from crypte_common.messages import DatasetInfo
from crypte_common.model import Model
from crypte_common.mpc.channel import FRAME_LIMIT, Channel
from crypte_common.mpc.extension import OtExtension
from crypte_common.mpc.precompute import add_to_stock, is_stocked
from crypte_common.orders import PRECOMPUTE, Reader, Release, TotalsOrder
from crypte_common.transport import Endpoint, json_body

_CONNECTIONS = 4  # queries in the engine at once; each takes bounded memory


class Csp:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._http = httpx.AsyncClient(**endpoint.client_options())
        self._idle: list[tuple[ClientConnection, OtExtension]] = []
        self.recent: LRUCache[str, DatasetInfo] = LRUCache(256)  # as last seen, perhaps stale
        self._precomputing = asyncio.Lock()
        self._expects_rounds = False  # until then the link stays plain HTTP
        self._turns = asyncio.Semaphore(_CONNECTIONS)

    async def dataset(self, name: str) -> DatasetInfo:
        self.recent.pop(name, None)
        info = DatasetInfo.model_validate_json(await self._call("GET", f"/v1/datasets/{name}"))
        self.recent[name] = info
        return info

    async def datasets(self) -> list[DatasetInfo]:
        return TypeAdapter(list[DatasetInfo]).validate_json(await self._call("GET", "/v1/datasets"))

    async def probe(self) -> None:
        """Fails unless the CSP is up, can read its store, and accepts the credential."""
        await self._call("GET", "/v1/datasets")

    async def ledger(self, name: str, after: int) -> Ledger:
        path = f"/v1/datasets/{name}/ledger?after={after}"
        return Ledger.model_validate_json(await self._call("GET", path))

    async def admit(self, reader: Reader) -> None:
        await self._call("POST", "/v1/readers", reader)

    async def release(self, request: TotalsOrder) -> Release:
        return Release.model_validate_json(await self._call("POST", "/v1/releases", request))

    async def precompute(self) -> bool:
        """Add a slice to the stock of the next query's connection, if that lacks one."""
        if not self._expects_rounds or (self._idle and is_stocked(self._idle[-1][1])):
            return False
        async with self._precomputing, self._connection() as ot:
            await ot.channel.send_message(PRECOMPUTE)
            await add_to_stock(ot)
        return True

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[OtExtension]:
        """A connection for one order. It returns to the pool only if nothing at all went wrong."""
        async with self._precomputing:  # a slice ends sooner than a new connection would start
            self._expects_rounds = True
        async with self._connection() as ot:
            yield ot

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[OtExtension]:
        async with self._turns:
            self._idle = [idle for idle in self._idle if idle[0].state is State.OPEN]
            websocket, ot = self._idle.pop() if self._idle else (None, None)
            try:
                websocket = websocket or await self._connect()
                ot = ot or await OtExtension.start(_channel(websocket), first=True)
                yield ot
            except BaseException as error:
                if websocket is not None:
                    websocket.transport.abort()
                if isinstance(error, ConnectionClosed) and websocket is not None:
                    with suppress(ConnectionClosed):  # its reason may still be waiting to be read
                        while True:
                            await _channel(websocket).receive_message()
                if isinstance(error, WebSocketException | OSError | OutOfStep):
                    raise self._endpoint.unreachable(error) from None
                raise
            self._idle.append((websocket, ot))

    async def close(self) -> None:
        await self._http.aclose()
        for websocket, _ in self._idle:
            websocket.transport.abort()

    async def _connect(self) -> ClientConnection:
        endpoint = self._endpoint
        return await connect(
            endpoint.url.replace("http", "ws", 1) + "/v1/rounds",
            additional_headers=endpoint.headers,
            ssl=endpoint.tls,
            proxy=None if endpoint.loopback else True,
            compression=None,
            ping_interval=None,
            max_size=FRAME_LIMIT,
        )

    async def _call(self, method: str, path: str, message: Model | None = None) -> bytes:
        try:
            response = await self._http.request(method, path, content=json_body(message))
            return self._endpoint.checked(response).content
        except httpx.TransportError as error:
            raise self._endpoint.unreachable(error) from None
        except (Unauthenticated, Forbidden):
            # Passed on as it is, this would read as a fault of the caller's own token.
            raise Unavailable("The CSP refuses the Analytics Server's credential.") from None


def _channel(websocket: ClientConnection) -> Channel:
    async def receive_frame() -> bytes:
        if isinstance(frame := await websocket.recv(), str):
            raise CrypteError.from_problem(json.loads(frame))
        return frame

    return Channel(websocket.send, receive_frame)
