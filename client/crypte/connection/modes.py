"""Blocking and async use of the same code.

Every operation is written once, as a coroutine over a `Mode`. `Async` really suspends. `Blocking`
never does, so one step runs the coroutine to its end, with no event loop and no thread.
"""

import asyncio
import functools
import time
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

import httpx

from crypte_common.wire.transport import Endpoint

P = ParamSpec("P")
R = TypeVar("R")

_CERTIFICATE = "crypte_certificate"


def certificate_of(response: httpx.Response) -> bytes | None:
    """In DER, the leaf of the TLS connection that carried `response`. None for plain HTTP."""
    return response.extensions.get(_CERTIFICATE)


def _note_certificate(response: httpx.Response) -> None:
    """A hook, because the connection may be closed once the body has been read."""
    stream = response.extensions.get("network_stream")
    if stream and (tls := stream.get_extra_info("ssl_object")):
        response.extensions[_CERTIFICATE] = tls.getpeercert(True)


async def _note_certificate_async(response: httpx.Response) -> None:
    _note_certificate(response)


class Blocking:
    def __init__(self) -> None:
        self._clients: dict[Endpoint, httpx.Client] = {}

    async def send(
        self, to: Endpoint, method: str, path: str, body: bytes | None
    ) -> httpx.Response:
        if to not in self._clients:
            hooks = {"response": [_note_certificate]}
            self._clients[to] = httpx.Client(**to.client_options(), event_hooks=hooks)
        return self._clients[to].request(method, path, content=body)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def compute(self, work: Callable[[], R]) -> R:
        return work()

    async def close(self) -> None:
        while self._clients:
            self._clients.popitem()[1].close()

    def run(self, coroutine: Coroutine[Any, Any, R]) -> R:
        try:
            coroutine.send(None)
        except StopIteration as stop:
            result: R = stop.value
            return result
        raise AssertionError("a blocking operation was suspended")


class Async:
    def __init__(self) -> None:
        self._clients: dict[Endpoint, httpx.AsyncClient] = {}

    async def send(
        self, to: Endpoint, method: str, path: str, body: bytes | None
    ) -> httpx.Response:
        if to not in self._clients:
            hooks = {"response": [_note_certificate_async]}
            self._clients[to] = httpx.AsyncClient(**to.client_options(), event_hooks=hooks)
        return await self._clients[to].request(method, path, content=body)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def compute(self, work: Callable[[], R]) -> R:
        return await asyncio.to_thread(work)

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()

    def run(self, coroutine: Coroutine[Any, Any, R]) -> Coroutine[Any, Any, R]:
        return coroutine


Mode = TypeVar("Mode", bound=Blocking | Async)


class InMode(Generic[Mode]):
    """An object whose operations return their result, or an awaitable of it, by its mode."""

    @property
    def _mode(self) -> Mode:
        raise NotImplementedError


class operation(Generic[P, R]):
    """Marks a coroutine method as an operation."""

    def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]) -> None:
        self._method, self.__doc__ = method, method.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: InMode[Blocking], owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(
        self, instance: InMode[Async], owner: type
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...
    def __get__(self, instance: InMode[Any] | None, owner: type) -> object:
        if instance is None:
            return self
        bound = self._method.__get__(instance)

        @functools.wraps(bound)
        def call(*args: P.args, **kwargs: P.kwargs) -> object:
            return instance._mode.run(bound(*args, **kwargs))

        return call
