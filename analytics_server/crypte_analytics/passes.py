"""Keeps the CSP told which tokens may read its public facts."""

import asyncio
from contextlib import suppress

from crypte_analytics.csp import Csp
from crypte_common.errors import CrypteError
from crypte_common.server.access import TokenStore

_PAUSE_SECONDS = 1


async def publish_passes(tokens: TokenStore, csp: Csp) -> None:
    """A token takes effect at the AS at once. If the CSP is down, it hears later."""
    with suppress(CrypteError):
        for reader in await asyncio.to_thread(tokens.unpublished):
            await csp.admit(reader)
            await asyncio.to_thread(tokens.mark_published, reader)


async def keep_publishing(tokens: TokenStore, csp: Csp) -> None:
    while True:
        await publish_passes(tokens, csp)
        await asyncio.sleep(_PAUSE_SECONDS)
