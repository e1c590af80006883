"""One token's work, held still by the relay, while others are served."""

import json
import socket
from contextlib import ExitStack, contextmanager

import pytest

import crypte
from crypte_common import limits
from tests.support.cli import run_cli
from tests.support.data import EXACT
from tests.support.problems import problem_of
from tests.support.servers.deployment import Deployment
from tests.support.waiting import PATIENCE, eventually
from tests.support.wire import is_order, is_release
from tests.system.operations.stalling import stalled

GRID = {"columns": {"x": {"range": [0, 255]}, "y": {"range": [0, 255]}, "z": {"range": [0, 9]}}}
ROWS = [{"x": n % 256, "y": n % 7, "z": n % 10} for n in range(500)]
SMALL = "SELECT COUNT(*) FROM {} WHERE x < 100 AND y = 0"
SMALL_COUNT = sum(row["x"] < 100 and row["y"] == 0 for row in ROWS)
LONG = "SELECT x, y, COUNT(*) FROM {} GROUP BY x, y"


def is_cache(message):
    return is_order(message) and message.json().get("kind") == "cache"


@pytest.fixture(scope="module")
def grid(capped_servers):
    dataset = capped_servers.new_dataset(GRID, ROWS)
    dataset.count().explain(epsilon=1)
    return dataset


@pytest.fixture
def greedy(servers, grid, request):
    grid.clear_cache()
    issued = servers.client.create_token(request.node.name[-40:], "analyst", [grid.name])
    yield issued
    servers.client.revoke_token(issued.id)
    assert eventually(lambda: not servers.client.jobs())


def start_caches(servers, grid, token, count):
    path, body = f"/v1/datasets/{grid.name}/cache?wait=0", {"columns": ["x", "y"]}
    return [servers.analytics.request("POST", path, token=token, json=body) for _ in range(count)]


@contextmanager
def open_request(servers, token, path, body, method="POST"):
    """A request whose connection closes at the end."""
    content = json.dumps(body)
    with socket.create_connection(("127.0.0.1", servers.analytics.port)) as connection:
        connection.sendall(
            f"{method} {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
            f"{content}".encode()
        )
        yield


def test_small_queries_pass_a_token_that_has_filled_its_limits(servers, grid, greedy):
    with stalled(servers, is_cache) as caught, servers.analytics_to_csp.recording() as messages:
        replies = start_caches(servers, grid, greedy.token, limits.QUERIES_PER_TOKEN + 1)
        assert [reply.status_code for reply in replies] == [202] * (len(replies) - 1) + [429]
        preview = {"sql": SMALL.format(grid.name), "epsilon": "1"}
        problem_of(
            servers.analytics.request("POST", "/v1/explain", token=greedy.token, json=preview), 429
        )
        assert caught.wait(PATIENCE)
        assert servers.client.sql(SMALL.format(grid.name), epsilon=EXACT).value == SMALL_COUNT
        servers.client.cancel(replies[-2].json()["id"])
        own = servers.ask(SMALL.format(grid.name), EXACT, token=greedy.token)
        assert own.json()["rows"] == [[SMALL_COUNT]]
        assert sum(map(is_cache, messages)) <= limits.AT_WORK_PER_TOKEN


def test_operators_see_and_cancel_every_job_and_analysts_their_own(servers, grid, greedy):
    other = servers.connect(servers.client.create_token("other", "analyst", [grid.name]).token)
    own = servers.connect(greedy.token)
    with stalled(servers, is_cache):
        ids = [reply.json()["id"] for reply in start_caches(servers, grid, greedy.token, 3)]
        assert eventually(lambda: all(job.dataset for job in servers.client.jobs()))
        seen = [(job.id, job.kind, job.analyst, job.dataset) for job in servers.client.jobs()]
        assert seen == [(each, "cache", greedy.name, grid.name) for each in ids]
        assert [job.id for job in own.jobs()] == ids
        assert other.jobs() == []
        with pytest.raises(crypte.NotFound):
            other.cancel(ids[0])
        own.cancel(ids[0])
        run_cli(servers.client.profile, "cancel", ids[1])
        listed = run_cli(servers.client.profile, "jobs", "--format", "json")
        assert [job["id"] for job in json.loads(listed.stdout)] == ids[2:]


def test_revoking_a_token_ends_its_jobs_at_no_charge(servers, grid, greedy):
    before = grid.budget()
    with stalled(servers):
        start_caches(servers, grid, greedy.token, 3)
        servers.ask(LONG.format(grid.name), 1, wait=0, token=greedy.token)
        assert len(servers.client.jobs()) == 4
        servers.client.revoke_token(greedy.id)
        assert eventually(lambda: not servers.client.jobs())
    assert grid.budget() == before


def test_a_revocation_after_the_charge_leaves_the_answer(servers, grid, greedy):
    with stalled(servers, is_cache), servers.analytics_to_csp.holding(is_release) as trap:
        servers.ask(SMALL.format(grid.name), EXACT, wait=0, token=greedy.token, id="paid")
        trap.wait()
        start_caches(servers, grid, greedy.token, 1)
        servers.client.revoke_token(greedy.id)
        assert eventually(lambda: [job.id for job in servers.client.jobs()] == ["paid"])
    assert servers.client.answer("paid", analyst=greedy.name).value == SMALL_COUNT


def test_one_token_cannot_take_every_connection_to_the_csp(servers, grid, greedy):
    servers.connect(greedy.token).history()
    with stalled(servers, lambda m: m.line == "GET /v1/datasets") as caught, ExitStack() as stack:
        for _ in range(120):
            stack.enter_context(open_request(servers, greedy.token, "/v1/queries", {}, "GET"))
        assert caught.wait(PATIENCE)
        assert servers.client.explain(SMALL.format(grid.name), epsilon=1).dataset_rows == len(ROWS)


@pytest.mark.parametrize("kind", ["cache", "query", "explain"])
def test_work_that_nobody_can_come_back_for_ends_with_its_request(servers, grid, greedy, kind):
    path, body = {
        "cache": (f"/v1/datasets/{grid.name}/cache", {"id": "c", "columns": ["x", "y"]}),
        "query": ("/v1/queries", {"sql": LONG.format(grid.name), "epsilon": "1"}),
        "explain": ("/v1/explain", {"sql": LONG.format(grid.name), "epsilon": "1"}),
    }[kind]
    before = grid.budget()
    with stalled(servers, lambda message: is_order(message) or message.line.startswith("GET")):
        with open_request(servers, greedy.token, path, body):
            assert eventually(lambda: [job.kind for job in servers.client.jobs()] == [kind])
        assert eventually(lambda: not servers.client.jobs())
    assert grid.budget() == before


def test_a_query_with_an_id_outlives_its_request(servers, grid, greedy):
    body = {"id": "mine", "sql": SMALL.format(grid.name), "epsilon": str(EXACT)}
    with stalled(servers) as caught, open_request(servers, greedy.token, "/v1/queries", body):
        assert caught.wait(PATIENCE)
    assert servers.connect(greedy.token).answer("mine").value == SMALL_COUNT


@pytest.mark.slow
def test_a_slow_query_without_an_id_returns_its_id_first(servers, grid, greedy):
    with stalled(servers):
        reply = servers.ask(SMALL.format(grid.name), EXACT)
        assert reply.status_code == 202
    assert servers.client.answer(reply.json()["id"]).value == SMALL_COUNT


@pytest.mark.parametrize("side", ["analytics", "csp"])
def test_each_operator_limits_a_scan_by_its_bytes(tmp_path, side):
    servers = Deployment(tmp_path)
    getattr(servers, side).settings["scan_bytes"] = "5MB"
    with servers:
        dataset = servers.new_dataset(GRID, ROWS)
        sql = f"SELECT x, z, {{}} FROM {dataset.name} WHERE y = 0 GROUP BY x, z"
        assert servers.ask(sql.format("COUNT(*)"), 1).status_code == 200
        detail = problem_of(servers.ask(sql.format("SUM(y)"), 1), 413)["detail"]
        assert "5,000,000" in detail
        assert f"CRYPTE_{side.upper()}_SCAN_BYTES" in detail
        assert len(servers.charges(dataset)) == 1
