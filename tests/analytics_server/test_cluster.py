"""Scans on a real scheduler, two workers and two replicas of the CSP, with a relay before each."""

import asyncio
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import psutil
import pytest
from distributed.comm import connect
from tornado.iostream import IOStream

import crypte
from benchmarks.harness import PROGRAMS, forget_cells, schema_of, table
from crypte_analytics.cluster import scans
from crypte_analytics.cluster.identity import renew, security
from crypte_analytics.settings import ClusterSettings
from tests.support.data import AMPLE_BUDGET, EXACT
from tests.support.plaintext import add_rows, assert_same_groups, plaintext
from tests.support.problems import problem_of
from tests.support.searching import places_of
from tests.support.servers.relay import Relay
from tests.support.servers.scaled_out import ScaledOut
from tests.support.waiting import PATIENCE
from tests.support.wire import is_release, says, starts_block
from tests.system.test_against_sqlite import check

pytestmark = pytest.mark.slow

SIZES = {"age": 32, "sex": 2, "country": 8}
BLOCK = 2**16
ROWS = table(3 * BLOCK + 1000, SIZES)
TASKS = 4
KEYS = {"P3": 2, "P4": 2, "P5": 0, "P6": 0}
STORED_RUNS = "SELECT run FROM task_shares WHERE task = 0"
STORED_SHARES = "SELECT attempt, run FROM task_shares"
_names = (f"t{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def started(shared_database, tmp_path_factory):
    relays = []

    def relayed(replica):
        relays.append(servers.own(Relay(replica)))
        return relays[-1].url

    servers = ScaledOut(tmp_path_factory.mktemp("scaled-out"), shared_database, relayed)
    servers.analytics.settings["precompute"] = False
    servers.relays = relays
    with servers:
        yield servers
        assert b"Traceback" not in servers.replicas[0].logged()


@pytest.fixture
def servers(started):
    started.start()
    return started


def filled(client, rows, **options):
    dataset = client.create_dataset(
        next(_names), schema_of(SIZES), budget=AMPLE_BUDGET, key_bits=2048, **options
    )
    dataset.upload(rows)
    return dataset


@pytest.fixture(scope="module")
def large(started):
    return filled(started.client, ROWS, delta="0.01")


@pytest.fixture
def dataset(large):
    """Checked, and with no cached cells."""
    large.clear_cache()
    large.count().explain(epsilon=1)
    return large


@pytest.fixture(scope="module")
def truth():
    return plaintext("t", SIZES, ROWS.to_pylist())


@pytest.fixture(scope="module")
def single(client, truth):
    """The answers of one process of each server."""
    name = filled(client, ROWS).name
    answers = {p: client.sql(PROGRAMS[p].format(name), epsilon=EXACT).rows for p in KEYS}
    for program, keys in KEYS.items():
        expected = truth.execute(PROGRAMS[program].format("t")).fetchall()
        assert_same_groups(answers[program], expected, keys)
    return answers


@contextmanager
def watching(servers, admits):
    with ExitStack() as stack:
        for relay in servers.relays:
            stack.enter_context(relay.filtering(admits))
        yield


@contextmanager
def task_orders(servers):
    """Those that each replica is sent."""
    seen = [[] for _ in servers.relays]

    def note(orders):
        return lambda message: not is_task(message) or not orders.append(message.json())

    with ExitStack() as stack:
        for relay, orders in zip(servers.relays, seen, strict=True):
            stack.enter_context(relay.filtering(note(orders)))
        yield seen


def is_task(message):
    return message.to_server and message.has_field("run")


@contextmanager
def in_mid_scan(servers, work):
    """Holds every task once it has named its block, so each worker and replica has one in hand."""
    held, go_on = threading.Semaphore(0), threading.Event()

    def hold(message):
        if starts_block(message):
            held.release()
            go_on.wait(PATIENCE)
        return True

    with watching(servers, hold), ThreadPoolExecutor() as pool:
        outcome = pool.submit(work)
        try:
            assert all(held.acquire(timeout=PATIENCE) for _ in range(TASKS))
            yield outcome
        finally:
            go_on.set()


def post(servers, **query):
    """One request, without the SDK's retries."""
    token = servers.analytics.token
    return servers.analytics.request("POST", "/v1/queries", token=token, json=query)


def ask(servers, dataset, program="P4", **more):
    return post(servers, sql=PROGRAMS[program].format(dataset.name), epsilon=EXACT, **more)


def cluster_of(servers):
    address, folder = servers.scheduler.address, servers.root / "cluster"
    return scans.Cluster(ClusterSettings(scheduler=address, cluster_dir=folder), None, None)


def rows_of(grid):
    return tuple(map(tuple, grid["rows"]))


def test_p3_to_p6_equal_the_answers_of_single_processes(servers, dataset, single):
    for worker in servers.workers:  # each shuns, for a while, a replica that it has seen fail
        worker.kill()
    servers.start()
    abandoned = set(servers.replicas[0].select(STORED_SHARES))
    for program in KEYS:
        forget_cells(dataset)
        spent = dataset.budget().spent
        with task_orders(servers) as (first, second):
            assert rows_of(ask(servers, dataset, program).json()) == single[program]
        assert [{order["task"] for order in each} for each in (first, second)] == [{0, 2}, {1, 3}]
        assert dataset.budget().spent == spent + EXACT
        assert set(servers.replicas[0].select(STORED_SHARES)) <= abandoned


@pytest.mark.parametrize("victim", ["replicas", "workers"])
def test_p3_to_p6_survive_a_kill_in_mid_scan(servers, dataset, single, victim):
    """As one table set, so that every task holds a part of each."""
    tables = {p: {"sql": PROGRAMS[p].format(dataset.name)} for p in KEYS}
    spent = dataset.budget().spent
    with (
        task_orders(servers) as orders,
        in_mid_scan(servers, lambda: post(servers, tables=tables, epsilon=EXACT)) as reply,
    ):
        getattr(servers, victim)[0].kill()
    answer = reply.result().json()
    assert {name: rows_of(grid) for name, grid in answer["tables"].items()} == single
    assert sum(map(len, orders)) > TASKS
    assert dataset.budget().spent == spent + EXACT


def test_a_task_that_runs_twice_has_fresh_randomness_and_counts_once(servers, dataset, single):
    lost = []

    def losing_one_acknowledgement(first_task):
        """Done says that the replica has stored its share."""

        def admits(message):
            if is_task(message) and message.json()["task"] == 0:
                first_task.add(message.connection)
            elif says("done")(message) and message.connection in first_task and not lost:
                lost.extend(servers.replicas[0].select(STORED_RUNS))
                return False
            return True

        return admits

    with ExitStack() as stack:
        records = [stack.enter_context(relay.recording()) for relay in servers.relays]
        for relay in servers.relays:
            stack.enter_context(relay.filtering(losing_one_acknowledgement(set())))
        assert rows_of(ask(servers, dataset).json()) == single["P4"]
    messages = [message for record in records for message in record]
    runs = {m.json()["run"] for m in filter(is_task, messages) if m.json()["task"] == 0}
    [named] = [m.json()["runs"] for m in messages if m.has_field("runs")]
    assert len(named) == TASKS
    assert len(runs) == 2
    assert runs - {named[0]} == runs & {run for (run,) in lost}
    rounds = [m.body for m in messages if len(m.body) > 4096 and m.body[:1] != b"{"]
    assert len({body[:32] for body in rounds}) == len(rounds) > 100


def test_a_lost_scheduler_costs_nothing_and_totals_need_none(servers, dataset, single):
    spent = dataset.budget().spent
    with in_mid_scan(servers, lambda: ask(servers, dataset, id="patient")) as reply:
        for node in (servers.scheduler, *servers.workers):
            node.kill()
    assert "cluster failed" in problem_of(reply.result(), 503)["detail"]
    assert dataset.budget().spent == spent
    assert ask(servers, dataset, "P1").json()["rows"][-1][-1] == len(ROWS)
    servers.start()
    assert rows_of(ask(servers, dataset, id="patient").json()) == single["P4"]


@pytest.fixture
def fail_to_reconnect(monkeypatch):
    """Dask reconnects by itself. Tornado raises this if a dying scheduler takes the call."""
    clients = []

    def reset_at_once(*_, **__):
        raise ValueError("IOStream is not idle; cannot convert to SSL")

    async def fail(client):
        clients.append(client)
        with monkeypatch.context() as patch:
            patch.setattr(IOStream, "start_tls", reset_at_once)
            client.scheduler_comm.comm.abort()
            await asyncio.wait([client._handle_report_task])

    yield fail
    for client in clients:
        client.status = "closed"  # or its finaliser would call a loop that has ended


def test_a_failed_reconnection_does_not_hide_why_the_scan_ended(servers, fail_to_reconnect):
    async def lose_the_link():
        async with cluster_of(servers)._client() as client:
            await fail_to_reconnect(client)
            raise crypte.Unavailable("The link is lost.")

    with pytest.raises(crypte.Unavailable, match="link is lost"):
        asyncio.run(lose_the_link())


def test_a_scan_does_not_wait_on_a_client_that_failed_to_reconnect(servers, fail_to_reconnect):
    """Its calls are answered again, but it would never submit a task."""

    async def ask_after_losing_the_link():
        async with cluster_of(servers)._client() as client:
            assert await scans._slots(client)
            await fail_to_reconnect(client)
            await scans._slots(client)

    with pytest.raises(crypte.Unavailable, match="cluster failed"):
        asyncio.run(ask_after_losing_the_link())


def test_without_workers_only_the_first_scan_waits(servers, monkeypatch):
    clock, polls = itertools.count(1, 10), []

    async def no_slots(_):
        polls.append(None)
        return 0

    monkeypatch.setattr(scans, "_slots", no_slots)
    monkeypatch.setattr(scans, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    cluster = cluster_of(servers)
    for expected in (4, 5):
        with pytest.raises(crypte.Unavailable, match="no worker"):
            asyncio.run(cluster._wait_for_slots(None))
        assert len(polls) == expected


def test_a_cancelled_scan_is_free(servers, dataset):
    spent = dataset.budget().spent
    with in_mid_scan(servers, lambda: ask(servers, dataset, id="regretted")) as reply:
        servers.client.cancel("regretted")
    assert problem_of(reply.result(), 409)["type"].endswith("cancelled")
    assert dataset.budget().spent == spent


def test_a_repeat_of_a_charged_query_gets_its_noise_and_no_scan(servers, dataset):
    query = {"sql": PROGRAMS["P5"].format(dataset.name), "epsilon": "0.001", "id": "lost-reply"}
    spent = dataset.budget().spent
    with watching(servers, lambda message: not is_release(message)):
        problem_of(post(servers, **query), 503)
    forget_cells(dataset)
    dataset.count().explain(epsilon=1)
    with task_orders(servers) as orders:
        assert post(servers, **query).status_code == 200
    assert not any(orders)
    assert str(dataset.budget().spent - spent) == "0.001"


def test_newer_rows_and_an_index_are_scanned_on_the_cluster(servers):
    older, newer, client = ROWS[:3000], ROWS[3000 : BLOCK + 5000], servers.client
    dataset, truth = filled(client, older, delta="0.01"), plaintext("t", SIZES, older.to_pylist())
    dataset.cache("age", "country")
    dataset.create_index("country", epsilon=20, delta="0.001")
    for start, stop in itertools.pairwise([0, 1, 40_000, 40_007, len(newer)]):
        dataset.upload(newer[start:stop])
    add_rows(truth, "t", SIZES, newer.to_pylist())
    cached = "SELECT country, SUM(age) FROM {} WHERE age > 9 GROUP BY country"
    indexed = "SELECT sex, SUM(age) FROM {} WHERE country = 7 GROUP BY sex"
    assert client.explain(indexed.format(dataset.name), epsilon=1).indexes == ("country",)
    for query, source, spread in [(cached, "cache", 1), (cached, "cache", 0), (indexed, "scan", 1)]:
        with task_orders(servers) as orders:
            assert check(client, dataset, truth, query, 1) == source
        assert any(orders) == spread


def test_a_withdrawal_under_the_workers_restarts_the_scan(servers, dataset, single):
    extra = dataset.upload(ROWS[:9])
    dataset.count().explain(epsilon=1)
    held, go_on = threading.Event(), threading.Event()

    def hold(message):
        if is_task(message):
            held.set()
            go_on.wait(PATIENCE)
        return True

    with watching(servers, hold), ThreadPoolExecutor() as pool:
        reply = pool.submit(ask, servers, dataset)
        assert held.wait(PATIENCE)
        dataset.withdraw(extra)
        go_on.set()
    assert rows_of(reply.result().json()) == single["P4"]


def test_the_cluster_admits_only_its_own_key(servers, tmp_path):
    def settings(folder):
        return ClusterSettings(scheduler=servers.scheduler.address, cluster_dir=folder)

    async def identity(address, timeout=1, **arguments):
        link = await connect(address, timeout=timeout, **arguments)
        await link.write({"op": "identity"})
        try:
            return await link.read()
        finally:
            link.abort()

    renew(settings(tmp_path))
    own, stranger = (
        security(settings(folder)).get_connection_args("client")
        for folder in (servers.root / "cluster", tmp_path)
    )
    stranger["ssl_context"].load_verify_locations(servers.root / "cluster" / "cluster.crt")

    async def try_each(address):
        return await asyncio.gather(
            # In one thread, the reset of a refused TLS link can be raised on this one.
            asyncio.to_thread(asyncio.run, identity(address, PATIENCE, **own)),
            identity(address, **stranger),
            identity(address.replace("tls", "tcp")),
            return_exceptions=True,
        )

    async def try_all():
        return await asyncio.gather(*(try_each(n.address) for n in nodes))

    nodes = servers.scheduler, servers.workers[0]
    for admitted, *refused in asyncio.run(try_all()):
        assert admitted["type"] in ("Scheduler", "Worker")
        assert all(isinstance(each, OSError) for each in refused)


def test_a_node_serves_nothing_over_plain_http(servers):
    for node in (servers.scheduler, *servers.workers):
        sockets = psutil.Process(node.process.pid).net_connections()
        listening = {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}
        [plain] = [each for each in listening if not node.address.endswith(f":{each.port}")]
        assert {each.ip for each in listening} == {"127.0.0.1"}
        for path in ("", "health", "metrics", "info/main/logs.html", "json/identity.json"):
            url = f"http://127.0.0.1:{plain.port}/{path}"
            assert httpx.get(url, trust_env=False).status_code == 404


def test_the_nodes_keep_no_share_or_secret(servers, dataset):
    assert ask(servers, dataset, "P5").is_success
    files = {p: p.read_bytes() for p in (servers.root / "scratch").rglob("*") if p.is_file()}
    assert not any(files.values())
    logs = {n: each.logged() for n, each in enumerate((servers.scheduler, servers.workers[0]))}
    credential = (servers.analytics.pairing / "credential").read_bytes()
    [(key,), *_] = servers.analytics.select("SELECT planes FROM parts")
    assert not places_of(credential, logs) | places_of(key, logs)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT COUNT(*) FROM {} WHERE ward = 1", 1100),
        ("SELECT COUNT(DISTINCT id) FROM {} WHERE ward = 1", 1100),
        ("SELECT COUNT(*) FROM {} a JOIN {} b USING (id) WHERE a.ward = b.ward", 100),
        ("SELECT SUM(n) FROM (SELECT id, COUNT(*) AS n FROM {} GROUP BY id)", 2200),
    ],
)
def test_linked_rows_are_scanned_on_the_cluster(servers, linked, query, expected):
    with task_orders(servers) as seen:
        assert servers.client.sql(query.format(*linked), epsilon=EXACT).value == expected
    assert any(seen)


@pytest.fixture(scope="module")
def linked(started):
    """Padding takes the first past one block."""
    uploads = {
        32: [[(n, 0) for n in range(1100)], [(n, 1) for n in range(1100)]],
        1: [[(n, 0) for n in range(1000, 1200)]],
    }
    names = []
    for cap, own in uploads.items():
        person = {"id": "id", "max_rows": cap, "register": "health"}
        schema = {"person": person, "columns": {"ward": {"range": [0, 1]}}}
        dataset = started.client.create_dataset(
            next(_names), schema, budget=AMPLE_BUDGET, key_bits=2048
        )
        for rows in own:
            dataset.upload([{"id": n, "ward": ward} for n, ward in rows])
        names.append(dataset.name)
    return names
