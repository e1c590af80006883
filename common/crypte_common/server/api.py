"""The frame of both HTTP APIs: authentication before any parsing, and errors as problem details."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crypte_common import limits
from crypte_common.errors import CrypteError, InvalidInput, LimitExceeded, TooManyRequests
from crypte_common.faults import describe_faults
from crypte_common.model import Model
from crypte_common.server.access import Principal, Role
from crypte_common.server.monitor import Monitor
from crypte_common.server.rates import RateLimit
from crypte_common.wire.transport import (
    PROBLEM_MEDIA_TYPE,
    PROTOCOL,
    PROTOCOL_HEADER,
    require_same_protocol,
)

Authenticate = Callable[[str], Awaitable[Principal]]

_TOO_LARGE = LimitExceeded(
    f"The request body is too large: the limit is {limits.REQUEST_BYTES:,} bytes, "
    f"{limits.SCHEMA_REQUEST_BYTES:,} for a schema, "
    f"or {limits.CIPHERTEXT_REQUEST_BYTES:,} for ciphertexts."
)


class _CheckedBearer(HTTPBearer):
    """Declares the scheme to OpenAPI, and hands on the caller that `_Gate` has found."""

    async def __call__(self, connection: HTTPConnection) -> Any:
        return connection.state.principal


_BEARER = Depends(_CheckedBearer(scheme_name="bearer"))


class Problem(Model):
    """RFC 9457 problem details. `type` is stable; `detail` is for people."""

    type: str
    title: str
    status: int
    detail: str


def caller(*roles: Role) -> Any:
    """A route's dependency: the caller, in one of `roles` and scoped to the path's dataset."""

    async def check(request: HTTPConnection, principal: Annotated[Principal, _BEARER]) -> Principal:
        principal.require(*roles)
        if "dataset" in request.path_params:
            principal.require_name(request.path_params["dataset"])
        return principal

    return Depends(check)


def create_api(
    title: str,
    authenticate: Authenticate,
    lifespan: Callable[[FastAPI], AbstractAsyncContextManager[None]],
    monitor: Monitor,
    requests_per_second: int,
) -> FastAPI:
    problem = {PROBLEM_MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    app = FastAPI(
        title=title,
        version="1",
        lifespan=lifespan,
        max_body_size=limits.REQUEST_BYTES,
        responses={"default": {"description": "Problem details", "content": problem}},
        docs=None,  # the interactive pages would load scripts from a third party
    )
    for kind in (CrypteError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _handle)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/ready")
    async def ready() -> dict[str, str]:
        """503 unless the server can do its work."""
        await monitor.require_ready()
        return {"status": "ready"}

    @app.get("/metrics", dependencies=[caller("operator")], response_class=PlainTextResponse)
    async def metrics() -> Response:
        return Response(await monitor.scrape(), media_type=CONTENT_TYPE_LATEST)

    app.state.monitor = monitor
    app.add_middleware(_Gate, authenticate=authenticate, rate=RateLimit(requests_per_second))
    return app


class _Gate:
    """Turns away a request that has no live token, or is past its rate, before its body is read."""

    def __init__(self, app: ASGIApp, authenticate: Authenticate, rate: RateLimit) -> None:
        self._app, self._authenticate, self._rate = app, authenticate, rate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and scope["path"].startswith(("/v1", "/metrics")):
            headers = Headers(scope=scope)
            try:
                principal = await self._authenticate(headers.get("authorization", ""))
                scope.setdefault("state", {})["principal"] = principal
                if principal.role == "analytics":  # no rate: it speaks for all of the AS's callers
                    require_same_protocol(headers.get(PROTOCOL_HEADER), "Analytics Server")
                else:
                    self._rate.admit(principal.id)
            except CrypteError as error:
                refusal = await _handle(HTTPConnection(scope), error)
                if scope["type"] == "websocket":  # uvicorn adds its headers to all other replies
                    refusal.headers[PROTOCOL_HEADER] = PROTOCOL
                return await refusal(scope, receive, send)
        return await self._app(scope, receive, send)


def with_problem_for_large_bodies(app: ASGIApp) -> ASGIApp:
    """Starlette's body limit answers in plain text, from outside the exception handlers."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        replaced = False

        async def relay(message: Message) -> None:
            nonlocal replaced
            if message.get("status") == _TOO_LARGE.status and not _is_problem(message):
                replaced = True
                await _reply(_TOO_LARGE.to_problem())(scope, receive, send)
            elif not replaced:
                await send(message)

        await app(scope, receive, relay if scope["type"] == "http" else send)

    return wrapped


def _is_problem(start: Message) -> bool:
    return Headers(raw=start["headers"]).get("content-type") == PROBLEM_MEDIA_TYPE


async def _handle(_: HTTPConnection, error: Exception) -> JSONResponse:
    match error:
        case TooManyRequests():
            return _reply(error.to_problem(), {"Retry-After": str(error.retry_after)})
        case CrypteError():
            return _reply(error.to_problem())
        case RequestValidationError() if isinstance(error.body, bytes):
            hint = "Send the body as JSON, with `Content-Type: application/json`."
            return _reply(InvalidInput(hint).to_problem())
        case RequestValidationError():
            # FastAPI starts each place with the part of the request: body, path or query.
            faults = describe_faults(each | {"loc": each["loc"][1:]} for each in error.errors())
            if not any(each["loc"][1:] or each["type"] != "missing" for each in error.errors()):
                faults = "the body is missing"
            return _reply(InvalidInput(f"Invalid request: {faults}").to_problem())
        case HTTPException(status_code=_TOO_LARGE.status):  # a body sent without a length
            return _reply(_TOO_LARGE.to_problem())
        case HTTPException():
            title, status = HTTPStatus(error.status_code).phrase, error.status_code
            problem = Problem(type="about:blank", title=title, status=status, detail=error.detail)
            return _reply(problem.model_dump(), dict(error.headers or {}))
        case _:
            return _reply(CrypteError("The server failed; its log has the cause.").to_problem())


def _reply(problem: dict[str, Any], headers: dict[str, str] | None = None) -> JSONResponse:
    if problem["status"] == HTTPStatus.UNAUTHORIZED:
        headers = {"WWW-Authenticate": "Bearer"}
    return JSONResponse(problem, problem["status"], headers, PROBLEM_MEDIA_TYPE)
