"""Gives a request its token's turn from the moment that it arrives, authentication included."""

import asyncio
from hashlib import sha256

from cachetools import LRUCache
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from crypte_analytics.scheduler import Scheduler

_LONGEST_SECONDS = 0.1  # so that a slow sender does not hold up others


class Arrivals:
    def __init__(self, app: ASGIApp, scheduler: Scheduler) -> None:
        self._app, self._scheduler = app, scheduler
        self._seen: LRUCache[bytes, str] = LRUCache(4096)  # this grants no access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        key = sha256(Headers(scope=scope).get("authorization", "").encode()).digest()
        # Strangers share one turn, so inventing tokens gains nothing.
        with self._scheduler.serving(self._seen.get(key, "")) as turn:
            timer = asyncio.get_running_loop().call_later(_LONGEST_SECONDS, turn.hold)
            try:
                await self._app(scope, receive, send)
            finally:
                timer.cancel()
        if principal := scope.get("state", {}).get("principal"):
            self._seen[key] = principal.id
