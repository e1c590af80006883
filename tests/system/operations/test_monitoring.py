"""Readiness, metrics and logs."""

import json
import sqlite3
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from crypte_common.wire.tokens import new_token, reader_pass
from tests.support.captures import unsent_upload
from tests.support.data import PEOPLE, people, private_count
from tests.support.problems import problem_of

MARKER = "chosen_by_the_caller"


def scrape(server):
    text = server.request("GET", "/metrics", token=server.token).text
    assert MARKER not in text
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def ready(server):
    return server.request("GET", "/ready", token=None)


def test_the_as_is_healthy_but_not_ready_while_the_csp_is_away(servers):
    assert ready(servers.analytics).json() == ready(servers.csp).json() == {"status": "ready"}
    with servers.analytics_to_csp.filtering(lambda _: False):
        assert "CSP" in problem_of(ready(servers.analytics), 503)["detail"]
        assert servers.analytics.request("GET", "/health", token=None).is_success
        assert ("crypte_queries_running",) in scrape(servers.analytics)
    assert ready(servers.analytics).is_success


def test_a_server_whose_store_fails_is_not_ready(servers):
    with closing(sqlite3.connect(servers.csp.database, isolation_level=None)) as store:
        store.execute("ALTER TABLE tokens RENAME TO mislaid")
        try:
            assert "store" in problem_of(ready(servers.csp), 503)["detail"]
        finally:
            store.execute("ALTER TABLE mislaid RENAME TO tokens")
    assert ready(servers.csp).is_success


@pytest.mark.parametrize("role", ["owner", "analyst"])
def test_metrics_are_for_operators(servers, role):
    token = servers.client.create_token(role, role, ["absent"], ahead=True).token
    for server, lesser in [
        (servers.analytics, token),
        (servers.csp, reader_pass(token)),
        (servers.csp, servers.credential),
    ]:
        problem_of(server.request("GET", "/metrics", token=None), 401)
        problem_of(server.request("GET", "/metrics", token=lesser), 403)


def test_metrics_count_queries_budget_and_uploads_set_aside(servers):
    dataset, analytics = servers.new_dataset(PEOPLE, people(3), budget=1), servers.analytics
    path, upload = unsent_upload(dataset, people(1))
    assert analytics.request("PUT", f"{path}-copy", token=analytics.token, json=upload).is_success
    before = scrape(analytics)
    for status in (200, 403):
        assert servers.ask(private_count(dataset), "0.75").status_code == status
    after = scrape(analytics)
    for key in [
        ("crypte_queries_total", "answered"),
        ("crypte_queries_total", "budget-exceeded"),
        ("crypte_query_seconds_count",),
        ("crypte_requests_total", "POST", "/v1/queries", "200"),
    ]:
        assert after[key] - before.get(key, 0) == 1
    assert before["crypte_uploads", dataset.name, "pending"] == 2
    assert after["crypte_uploads", dataset.name, "failed"] == 1
    assert after["crypte_uploads", dataset.name, "pending"] == 0
    for seen in (after, scrape(servers.csp)):
        assert seen["crypte_budget_remaining", dataset.name, ""] == 0.25
    last = [json.loads(line) for line in analytics.logged().splitlines()][-6:]
    assert any(
        each["logger"] == "crypte.uploads" and "set aside" in each["message"] for each in last
    )

    dataset.delete()
    assert not any(dataset.name in key for key in scrape(analytics) | scrape(servers.csp))


def test_logs_are_json_and_hold_nothing_that_a_caller_sent(servers):
    unknown = new_token()
    servers.ask(f"SELECT {MARKER}", 1)
    for server in (servers.analytics, servers.csp):
        strange = "crypte_requests_total", "other", "other", "401"
        before = scrape(server).get(strange, 0)
        for path in (f"/{MARKER}", f"/v1/datasets/{MARKER}?token={unknown}"):
            problem_of(server.request("GET", path, token=server.token), 404)
        problem_of(server.request("PURGE", "/v1/datasets", token=unknown), 401)
        assert scrape(server)[strange] == before + 1
        log = server.logged().decode()
        lines = [json.loads(line) for line in log.splitlines()]
        assert all(line.keys() >= {"time", "level", "logger", "message"} for line in lines)
        assert {"uvicorn.error", "crypte.requests"} <= {line["logger"] for line in lines}
        assert lines[-2]["route"] == "/v1/datasets/{dataset}"
        for secret in (MARKER, unknown, server.token, servers.credential, "AttributeWarning"):
            assert secret not in log
