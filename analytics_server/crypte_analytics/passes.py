"""Keeps the CSP told which tokens may read its public facts."""

import asyncio
import sys
import time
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


def wait_until_published(tokens: TokenStore) -> None:
    """For a command: its new token can read at the CSP only once a running AS has passed it on."""
    deadline = time.monotonic() + 3 * _PAUSE_SECONDS
    while tokens.unpublished():
        if time.monotonic() > deadline:
            print(
                "The CSP has not heard of this token, or that the last one is revoked. "
                "It will once both servers are running.",
                file=sys.stderr,
            )
            return
        time.sleep(0.05)
