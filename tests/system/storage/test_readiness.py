"""`/ready` gives the cause, shows nothing private, and costs the same for any number of callers."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import crypte
from crypte_common.server.monitor import Monitor
from tests.support.problems import problem_of
from tests.support.waiting import eventually


def ready(server):
    return server.request("GET", "/ready", token=None)


def test_a_proxy_that_passes_no_websocket_is_named(servers):
    # After another test's restart, the first probes compare every dataset that the servers hold.
    assert eventually(lambda: ready(servers.analytics).is_success)
    with servers.analytics_to_csp.rewriting(b"Upgrade: websocket", b"Dropped: websocket"):
        detail = problem_of(ready(servers.analytics), 503)["detail"]
    assert "WebSocket" in detail
    assert "127.0.0.1" not in detail
    start = len(servers.csp.logged())
    assert all(ready(servers.analytics).is_success for _ in range(3))
    assert b"Traceback" not in servers.csp.logged()[start:]


def test_a_credential_that_the_csp_refuses_is_named(servers):
    credential = servers.credential.strip().encode()
    with servers.analytics_to_csp.rewriting(credential, credential[::-1]):
        assert "credential" in problem_of(ready(servers.analytics), 503)["detail"]


@pytest.mark.parametrize(("kind", "is_shown"), [(crypte.Unavailable, True), (KeyError, False)])
async def test_callers_share_one_probe_and_see_only_an_unavailable(store, kind, is_shown):
    monitor, calls = Monitor(store.database), []

    async def probe():
        calls.append(1)
        raise kind("the cause")

    monitor.probes["ledger"] = probe
    asking = (monitor.require_ready() for _ in range(100))
    errors = await asyncio.gather(*asking, return_exceptions=True)
    assert len(calls) == 1
    assert all("ledger" in str(e) and ("the cause" in str(e)) == is_shown for e in errors)


async def test_it_does_not_wait_for_the_threads_that_work(store):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    ended = threading.Event()
    scan = asyncio.create_task(asyncio.to_thread(ended.wait))
    try:
        await Monitor(store.database).require_ready()
        assert not scan.done()
    finally:
        ended.set()
