"""Each stated limit, just past its value, against servers under a cap on memory."""

import re
from contextlib import closing, contextmanager
from datetime import date, timedelta
from pathlib import Path

import httpx
import pytest

import crypte
from crypte_common import limits
from crypte_common.server.rates import RateLimit
from crypte_common.wire.periods import NewPeriod
from crypte_csp.period_rows import PeriodRows
from tests.support.captures import as_new_query, captured_order, post_order, unsent_upload
from tests.support.data import EXACT, PEOPLE, people, private_count
from tests.support.problems import problem_of
from tests.support.waiting import PATIENCE
from tests.system.operations.stalling import stalled


def ranges(count, size):
    return {f"c{i}": {"range": [1, size]} for i in range(count)}


def numbered(template, count, between=", "):
    return between.join(template.format(i=i, next=i + 1) for i in range(count))


def counts_by(column, count):
    return numbered(f"COUNT(*) FILTER ({column} = {{next}}) AS n{{i}}", count)


def counting(count):
    return {f"t{i}": {"sql": "SELECT COUNT(*) FROM wide"} for i in range(count)}


def plan(**fields):
    return {
        "plan": {"dataset": "wide", "outputs": [{"name": "n", "term": {"kind": "count"}}], **fields}
    }


def where(condition):
    return {"sql": f"SELECT COUNT(*) FROM wide WHERE {condition}"}


def negated(depth):
    condition = {"op": "is_null", "column": "a"}
    for _ in range(depth):
        condition = {"op": "not", "term": condition}
    return condition


WIDE = {
    "views": [["g", "x"]],
    "columns": {
        "g": {"range": [1, 275]},
        "x": {"range": [1, 31]},
        "a": {"range": [1, 4096]},
        "b": {"range": [1, 17]},
        **ranges(limits.GROUPINGS + 1, 2),
        **{f"pay{i}": {"bounds": [0, 2**39]} for i in range(2)},
    },
}
ONE = ranges(1, 2)
SCHEMAS = {
    "COLUMNS": {"columns": ranges(limits.COLUMNS + 1, 2)},
    "VALUES_PER_COLUMN": {"columns": ranges(1, limits.VALUES_PER_COLUMN + 1)},
    "CODES": {"columns": {"code": {"values": list(range(limits.CODES + 1))}}},
    "DAYS": {
        "columns": {
            "day": {"dates": ["1900-01-01", str(date(1900, 1, 1) + timedelta(limits.DAYS))]}
        }
    },
    "PLANES": {"columns": ranges(4, limits.PLANES // 4) | {"bit": {"bounds": [0, 1]}}},
    "TOTALS_SLOTS": {"columns": ranges(2, 362), "views": [["c0", "c1"]]},
    "STEPS": {"columns": {"pay": {"bounds": [0, limits.STEPS + 1]}}},
    "ROWS_PER_PERSON": {
        "columns": ONE,
        "person": {"id": "id", "max_rows": limits.ROWS_PER_PERSON + 1},
    },
}
QUESTIONS = {
    "CELLS": {
        "tables": counting(1)
        | {
            "many": {
                "sql": "SELECT a, c0, c1, c2, c3, COUNT(*) FROM wide GROUP BY a, c0, c1, c2, c3"
            }
        }
        | {"other": {"sql": "SELECT COUNT(*) FROM wide WHERE b = 1"}}
    },
    "TABLES": {"tables": counting(limits.TABLES + 1)},
    "MEASURES": {
        "tables": counting(1)
        | {"many": {"sql": f"SELECT {counts_by('a', limits.MEASURES)} FROM wide"}}
    },
    "GROUPINGS": plan(by=list(ranges(limits.GROUPINGS + 1, 2))),
    "CANDIDATES": plan(
        pick={
            "kind": "best_counts",
            "candidates": {f"n{i}": negated(0) for i in range(limits.CANDIDATES + 1)},
        }
    ),
    "CONDITIONS": where(numbered("a = {next}", limits.CONDITIONS + 1, " OR ")),
    "SET_CONDITIONS": {
        "tables": {f"t{i}": where(numbered("b <> 1", 1000, " OR ")) for i in range(5)}
    },
    "CONSTANTS": {
        "tables": {
            f"t{i}": where(numbered(f"a IN ({numbered('{next}', 4096)})", 2, " OR "))
            for i in range(17)
        }
    },
    "ANSWER_VALUES": {"sql": f"SELECT {numbered('COUNT(*)', 247)} FROM wide GROUP BY g, x"},
    "ANSWER_TEXT": {
        "sql": f"SELECT IF(b > 0, '{'a' * 4000}', ''), COUNT(*) FROM wide GROUP BY 1, g, x"
    },
    "TERMS": {
        "sql": f"SELECT {numbered('COUNT(*) + 1 + {i} AS n{i}', limits.TERMS // 5 + 1)} FROM wide"
    },
    "EXPRESSION_PARTS": where(numbered("a + b + c0 > {i}", limits.EXPRESSION_PARTS // 4, " OR ")),
    "NESTING": plan(where=negated(limits.NESTING + 1)),
    "GATES": where(numbered("(pay0 > {next}001 AND pay1 < {next}001)", 60, " OR ")),
    "SQL_LENGTH": {"sql": "SELECT COUNT(*) FROM wide".ljust(limits.SQL_LENGTH + 1)},
    "DECRYPTIONS": {  # 275 ciphertexts for each of 30 measures
        "sql": f"SELECT g, {counts_by('x', 30)} FROM wide GROUP BY g"
    },
}
TESTED_APART = {
    "ROWS", "SCAN_BYTES", "CLUSTER_SCAN_BYTES", "REQUEST_BYTES", "CIPHERTEXT_REQUEST_BYTES",
    "SEARCHED_VALUES", "PERIODS", "REVISIONS", "SCHEMA_REQUEST_BYTES", "EXPRESSION_WORK",
    "REQUESTS_PER_SECOND", "BURST_SECONDS", "QUERIES_PER_TOKEN", "QUERIES",
    "AT_WORK_PER_TOKEN", "AT_WORK", "SHORT_TRAFFIC", "PERSON_BITS", "LINKED_BITS",
    "MODEL_TERMS", "COEFFICIENTS",
}  # fmt: skip
STATED = {name: value for name, value in vars(limits).items() if name.isupper()}


def assert_refused(response, name, statuses=(413, 422)):
    assert response.status_code in statuses, response.text[:300]
    detail = problem_of(response, response.status_code)["detail"]
    assert re.search(rf"\b{STATED[name]}\b", detail.replace(",", "")), detail


@pytest.fixture(scope="module")
def wide(capped_servers):
    wide = capped_servers.client.create_dataset("wide", WIDE, budget=1, key_bits=2048)
    wide.upload(dict.fromkeys(WIDE["columns"], 1))
    return wide


@pytest.fixture(scope="module")
def dataset(capped_servers):
    return capped_servers.new_dataset(PEOPLE, people(3))


def test_every_limit_is_tried_here_and_stated_in_the_docs():
    assert STATED.keys() == SCHEMAS.keys() | QUESTIONS.keys() | TESTED_APART
    page = (Path(__file__).parents[3] / "docs" / "limits.md").read_text()
    for name, value in STATED.items():
        assert f"| {value:,} | `{name}` |" in page


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_schema_past_a_limit_is_refused(servers, name):
    body, csp = {"name": "refused", "budget": "1", "schema": SCHEMAS[name]}, servers.csp
    assert_refused(csp.request("POST", "/v1/datasets", token=csp.token, json=body), name)


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_query_past_a_limit_is_refused_for_free(servers, wide, name):
    body, analytics = QUESTIONS[name] | {"epsilon": "1"}, servers.analytics
    path = f"/v1/queries?wait={PATIENCE}"
    assert_refused(analytics.request("POST", path, token=analytics.token, json=body), name)
    assert wide.budget().spent == 0


@pytest.mark.parametrize(
    "question",
    [
        plan(by=["a", "b", *ranges(10, 2)]),
        plan(
            by=[
                {"kind": "place", "name": f"p{i}", "column": "pay0", "unit": 2**i, "base": 4096}
                for i in range(12)
            ]
        ),
        where("(" * 30_000 + "a = 1" + ")" * 30_000),
        where("NOT " * 15_000 + "a = 1"),
        {"sql": "SELECT COUNT(*) FROM wide" + " JOIN wide" * 40},
        {"sql": f"SELECT {'INT(' * 30}a{')' * 30} FROM wide"},
        {"sql": f"SELECT COUNT(*) AS n0, {numbered('n{i} + n{i} AS n{next}', 30)} FROM wide"},
    ],
    ids=["cells", "more cells than 2^64", "parentheses", "negations", "joins", "types", "aliases"],
)
def test_a_query_far_past_a_limit_is_refused_before_it_takes_memory(servers, wide, question):
    body, analytics = question | {"epsilon": "1"}, servers.analytics
    problem_of(analytics.request("POST", "/v1/queries", token=analytics.token, json=body), 413)


def test_no_epsilon_is_searched_for_too_large_a_formula(servers, wide):
    formula = "COUNT(*)" + " + (1 + 1 + 1 + 1)" * 8
    body = {"sql": f"SELECT {formula} FROM wide GROUP BY g, x", "error": 50}
    analytics = servers.analytics
    response = analytics.request("POST", "/v1/explain", token=analytics.token, json=body)
    assert_refused(response, "SEARCHED_VALUES")


def test_too_many_rows_are_refused(servers, dataset):
    path, upload = unsent_upload(dataset, people(1))
    body, analytics = upload | {"rows": limits.ROWS + 1}, servers.analytics
    assert_refused(analytics.request("PUT", path, token=analytics.token, json=body), "ROWS")


def test_too_long_a_scan_is_refused(servers, dataset):
    """No test can upload that many rows, so the order claims them."""
    sql = f"SELECT age, country, COUNT(*) FROM {dataset.name} GROUP BY age, country"
    request = {"order": captured_order(servers, sql), "ciphertexts": ""}
    [segment] = request["order"]["segments"]
    for name, has_cluster in (("SCAN_BYTES", False), ("CLUSTER_SCAN_BYTES", True)):
        rows = {"rows": STATED[name] // 40}
        claim = as_new_query(request, **rows, segments=[segment | rows], has_cluster=has_cluster)
        assert_refused(post_order(servers, claim), name)


def test_periods_are_limited_and_dropped_ones_count(store):
    """Keys take time, so most of the periods are entered without."""
    info = store.create("people", period="first")
    with store.database.writing() as connection:
        for number in range(limits.PERIODS - 2):
            PeriodRows(store.database).add_without_keys(connection, info.id, f"p{number}")
    store.changes.open_period("people", NewPeriod(name="last"))
    store.changes.drop_period("people", "first")
    before = store.datasets.info("people")
    with pytest.raises(crypte.LimitExceeded, match=f"at most {limits.PERIODS:,} periods"):
        store.changes.open_period("people", NewPeriod(name="extra"))
    assert store.datasets.info("people") == before
    assert len(before.periods) == limits.PERIODS


def test_revisions_are_limited_and_the_last_can_be_used(servers):
    def schema(revision):
        return {"columns": {"x": {"range": [0, revision]}}}

    dataset = servers.new_dataset(schema(1), [{"x": 1}])
    for revision in range(2, limits.REVISIONS + 1):
        dataset.revise(schema(revision))
    path, csp = f"/v1/datasets/{dataset.name}/schema", servers.csp
    reply = csp.request("PUT", path, token=csp.token, json=schema(limits.REVISIONS + 1))
    assert_refused(reply, "REVISIONS")
    dataset.upload([{"x": limits.REVISIONS}])
    answer = servers.client.sql(f"SELECT SUM(x) FROM {dataset.name}", epsilon=EXACT)
    assert answer.value == 1 + limits.REVISIONS


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("name", "route"),
    [
        ("REQUEST_BYTES", "POST /v1/queries"),
        ("CIPHERTEXT_REQUEST_BYTES", "PUT /v1/datasets/wide/uploads/large"),
    ],
)
def test_too_large_a_body_is_refused(servers, name, route, streamed):
    body, analytics = b" " * (STATED[name] + 1), servers.analytics
    content = iter([body]) if streamed else body
    assert_refused(analytics.request(*route.split(), token=analytics.token, content=content), name)


def test_too_large_a_schema_is_refused(servers):
    body, csp = b" " * (limits.SCHEMA_REQUEST_BYTES + 1), servers.csp
    response = csp.request("POST", "/v1/datasets", token=csp.token, content=body)
    assert_refused(response, "SCHEMA_REQUEST_BYTES")


@pytest.mark.slow
def test_running_queries_are_limited_for_each_token_and_in_all(servers, dataset):
    sql, each = private_count(dataset), limits.QUERIES_PER_TOKEN
    tokens = [
        servers.client.create_token(f"a{i}", "analyst", [dataset.name]).token
        for i in range(limits.QUERIES // each)
    ]
    ids = [f"running-{i}" for i in range(limits.QUERIES)]

    def start(number):
        return servers.ask(sql, 1, wait=0, token=tokens[number // each], id=ids[number])

    with stalled(servers):
        assert {start(number).status_code for number in range(each)} == {202}
        assert_refused(servers.ask(sql, 1, token=tokens[0]), "QUERIES_PER_TOKEN", [429])
        assert {start(number).status_code for number in range(each, len(ids))} == {202}
        ids += [servers.ask(sql, 1, wait=0).json()["id"] for _ in range(limits.AT_WORK_PER_TOKEN)]
        assert_refused(refusal := servers.ask(sql, 1), "QUERIES", [429])
        assert refusal.headers["retry-after"] == "1"
        assert start(0).status_code == 202  # joining a running query takes no room
        for query_id in ids:
            servers.client.cancel(query_id)
    assert servers.ask(sql, EXACT, token=tokens[0]).json()["rows"] == [[3]]
    assert not set(ids) & set(servers.charges(dataset))


def test_the_default_rate_allows_a_burst_and_then_a_steady_stream():
    now, per_second = 0, limits.REQUESTS_PER_SECOND
    rate = RateLimit(per_second, clock=lambda: now)
    for allowed in (per_second * limits.BURST_SECONDS, per_second, per_second):
        for _ in range(allowed):
            rate.admit("busy")
        with pytest.raises(crypte.TooManyRequests):
            rate.admit("busy")
        rate.admit("other")
        now += 10**9


@contextmanager
def one_request_a_second(servers):
    both = servers.analytics, servers.csp
    for server in both:
        server.kill()
        server.settings["requests_per_second"] = 1
    try:
        servers.start()
        yield
    finally:
        for server in both:
            server.kill()
            del server.settings["requests_per_second"]


def test_a_token_past_its_rate_is_told_to_wait_and_the_sdk_does(servers, dataset):
    token = servers.client.create_token("hasty", "owner", [dataset.name]).token

    def ask(server, token):
        replies = (server.request("GET", "/v1/datasets/absent", token=token) for _ in range(50))
        return next((reply for reply in replies if reply.status_code == 429), None)

    with one_request_a_second(servers), closing(servers.connect(token)) as owner:
        assert ask(servers.csp, servers.credential) is None
        for refusal in (ask(servers.csp, servers.csp.token), ask(servers.analytics, token)):
            assert "1 requests a second" in problem_of(refusal, 429)["detail"]
            assert refusal.headers["retry-after"] == "1"
        assert owner.dataset(dataset.name).uploads() == []
        assert servers.client.tokens()


def test_the_sdk_gives_up_on_a_server_that_never_has_room(monkeypatch):
    pauses = []

    async def refuse(*_):
        return httpx.Response(429, headers={"Retry-After": "120"})

    async def note_pause(_, seconds):
        pauses.append(seconds)

    monkeypatch.setattr("crypte.connection.modes.Blocking.send", refuse)
    monkeypatch.setattr("crypte.connection.modes.Blocking.sleep", note_pause)
    with (
        crypte.connect(analytics_url="https://crypte.invalid", token="unused") as client,
        pytest.raises(crypte.TooManyRequests),
    ):
        client.tokens()
    assert pauses == [120, 120]


def test_linking_is_refused_past_the_bits_for_each_person_and_for_all(client, new_dataset):
    columns = {"a": {"range": [1, 256]}, "b": {"range": [1, 129]}}
    schema = {"person": {"id": "id", "max_rows": 1}, "columns": columns}
    dataset = new_dataset(schema, [{"id": n + 1, "a": 1, "b": 1} for n in range(2**16 + 1)])
    people = f"SELECT COUNT(DISTINCT id) FROM {dataset.name} WHERE {{}} GROUP BY a, b"
    twice = (
        f"SELECT COUNT(*) FROM (SELECT a, b, id FROM {dataset.name} GROUP BY a, b, id "
        "HAVING COUNT(*) >= 2) GROUP BY a, b"
    )
    assert client.explain(people.format("b <= 127"), epsilon=1).linking
    for name, query in (("LINKED_BITS", people.format("b <= 128")), ("PERSON_BITS", twice)):
        with pytest.raises(crypte.LimitExceeded, match=f"{STATED[name]:,}"):
            client.sql(query, epsilon=1)
    assert dataset.budget().spent == 0
