"""Blocking and async use of the same code.

Every operation is written once, as a coroutine over a `Mode`. `Async` really suspends. `Blocking`
never does, so one step runs the coroutine to its end, with no event loop and no thread.
"""

import asyncio
import functools
import time
from collections.abc import Callable, Coroutine
from inspect import Parameter, signature, unwrap
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, get_args, overload

import httpx

from crypte_common.wire.transport import Endpoint

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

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


class InMode(Protocol[R_co]):
    @property
    def _mode(self) -> R_co: ...


class Operation(Protocol[P, R_co]):
    """How a type checker sees an operation: it gives its result, or an awaitable, by the mode."""

    @overload
    def __get__(self, of: None, owner: type) -> Callable[..., Any]: ...
    @overload
    def __get__(self, of: InMode[Blocking], owner: type) -> Callable[P, R_co]: ...
    @overload
    def __get__(self, of: InMode[Async], owner: type) -> Callable[P, Coroutine[Any, Any, R_co]]: ...


def operation[**P, R](
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]],
) -> Operation[P, R]:
    """Turn a coroutine method into a plain one that runs it in its object's mode."""

    @functools.wraps(method)
    def call(self: InMode[Any], /, *args: P.args, **kwargs: P.kwargs) -> object:
        return self._mode.run(method(self, *args, **kwargs))

    return cast(Operation[P, R], spelled_out(call))


class _Omitted:
    def __repr__(self) -> str:
        return "..."


def spelled_out[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Make `help` and `inspect.signature` list the keywords behind `**options: Unpack[...]`."""
    written = signature(function)
    *named, last = written.parameters.values()
    if last.kind is last.VAR_KEYWORD:
        if isinstance(unpacked := last.annotation, str):
            unpacked = eval(unpacked, unwrap(function).__globals__)
        for key, hint in get_args(unpacked)[0].__annotations__.items():
            named.append(Parameter(key, last.KEYWORD_ONLY, default=_Omitted(), annotation=hint))
        vars(function)["__signature__"] = written.replace(parameters=named)
    return function
