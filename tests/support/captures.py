"""Real messages, taken off the wire for tests to alter. None is written out by hand."""

import json
import secrets
from unittest import mock

import httpx
import pytest

from tests.support.data import EXACT
from tests.support.opened_keys import from_base64, split_ciphertexts
from tests.support.wire import is_order


def captured_order(servers, sql, epsilon=EXACT, noise="independent"):
    """What the AS sent the CSP to have a query answered."""
    with servers.analytics_to_csp.recording() as messages:
        servers.client.sql(sql, epsilon=epsilon, noise=noise)
    [order] = filter(is_order, messages)
    return order.json()


def altered(request, **changes):
    return request | {"order": request["order"] | changes}


def as_new_query(request, **changes):
    fresh = {"query_id": secrets.token_hex(16), "attempt": secrets.token_hex(16)}
    return altered(request, **fresh | changes)


def post_order(servers, request):
    return servers.csp.request("POST", "/v1/releases", token=servers.credential, json=request)


def empty_the_pool(servers, dataset):
    """Cut the AS's connections until it opens a new one. Returns its frames, base OTs first."""
    relay, messages = servers.analytics_to_csp, []
    while not any(message.line == "GET /v1/rounds" for message in messages):
        with relay.recording() as messages, relay.dropping(is_order):
            reply = servers.ask(f"SELECT COUNT(*) FROM {dataset.name} WHERE age = 20", 1)
        assert reply.json().get("source") != "public", "only a dataset with rows sends an order"
    return [message for message in messages if message.is_frame and message.to_server]


def ciphertexts_sent(messages):
    """Those that one query on the totals had the CSP decrypt, by either route."""
    sent = [message for message in messages if message.to_server]
    [order] = filter(is_order, sent)
    if order.is_frame:
        return split_ciphertexts(sent[sent.index(order) + 1].body)
    return split_ciphertexts(from_base64(order.json()["ciphertexts"]))


def unsent_upload(dataset, rows):
    """The path and body of an upload that the SDK made, and that the AS never received."""
    sent = []

    def intercept(client, method, path, content):
        if method != "PUT":
            return request(client, method, path, content=content)
        sent.append((path, json.loads(content)))
        raise InterruptedError

    request = httpx.Client.request
    with mock.patch.object(httpx.Client, "request", intercept), pytest.raises(InterruptedError):
        dataset.upload(rows)
    return sent[0]
