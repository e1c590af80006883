"""Queries that stay running for as long as a test needs."""

import threading
from contextlib import contextmanager

from tests.support.wire import is_order


@contextmanager
def stalled(servers, matches=is_order):
    """Holds every matching message between the servers. Yields an event for the first."""
    caught, free = threading.Event(), threading.Event()

    def hold(message):
        if matches(message):
            caught.set()
            free.wait()
        return True

    try:
        with servers.analytics_to_csp.filtering(hold):
            yield caught
    finally:
        free.set()
