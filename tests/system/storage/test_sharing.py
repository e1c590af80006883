"""Two processes of each server on one store, behind balancers."""

import itertools
import secrets
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

import crypte
from tests.support.captures import unsent_upload
from tests.support.data import AMPLE_BUDGET, EXACT, PEOPLE, people
from tests.support.problems import problem_of
from tests.support.servers.relay import Relay
from tests.support.servers.server_process import ServerProcess
from tests.support.waiting import PATIENCE
from tests.support.wire import starts_block

pytestmark = pytest.mark.slow

OWNERS = ANALYSTS = 25
COUNT = "SELECT COUNT(*) FROM {} WHERE age <> 22"  # every row, but not publicly so
SCAN = "SELECT country, sex, COUNT(*) FROM {} GROUP BY country, sex"


class InTurn:
    """To a relay, one server whose processes take connections in turn."""

    def __init__(self, processes):
        self._processes = itertools.cycle(processes)

    @property
    def port(self):
        return next(self._processes).port


@pytest.fixture(scope="module")
def servers(new_database, tmp_path_factory):
    """Each pair starts at once on an empty store, and so races for its migration and secrets."""
    root, pairs, relays, urls = tmp_path_factory.mktemp("sharing"), {}, {}, {}
    with ExitStack() as stack:
        for name in ("csp", "analytics"):
            first = ServerProcess(name, root, new_database())
            pairs[name] = [stack.enter_context(closing(each)) for each in (first, first.twin())]
            relays[f"to_{name}"] = relay = stack.enter_context(closing(Relay(InTurn(pairs[name]))))
            urls[name] = relay.url
            for process in pairs[name]:
                process.launch()
        for name, pair in pairs.items():
            for process in pair:
                process.settings |= {"csp_url": urls["csp"]} if name == "analytics" else {}
                process.send_settings()
            assert all(process.came_up() for process in pair), pair[0].logged().decode()
        profile = crypte.Profile(
            analytics_url=urls["analytics"],
            csp_url=urls["csp"],
            token=pairs["analytics"][0].token,
            csp_token=pairs["csp"][0].token,
            receipts_dir=root / "receipts",
        )
        yield SimpleNamespace(
            client=stack.enter_context(crypte.connect(profile)), **pairs, **relays
        )
        assert not any(b"Traceback" in pair[0].logged() for pair in pairs.values())


def new_dataset(servers, budget=AMPLE_BUDGET, **options):
    name = f"d{secrets.token_hex(4)}"
    return servers.client.create_dataset(name, PEOPLE, budget=budget, key_bits=2048, **options)


def at_once(*actions):
    start = threading.Barrier(len(actions))
    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(lambda action: (start.wait(), action())[1], actions))


def to_both(servers, method, path, token=None, **options):
    return at_once(
        *(
            lambda each=each: each.request(method, path, token=token or each.token, **options)
            for each in servers.analytics
        )
    )


def total_at(process, sql):
    body = {"sql": sql, "epsilon": EXACT}
    answer = process.request("POST", "/v1/queries", token=process.token, json=body).json()
    return sum(row[-1] for row in answer["rows"])


def test_fifty_owners_and_analysts(servers):
    """Every request goes to both processes at once, with no retry that could hide a failure."""
    client, dataset = servers.client, new_dataset(servers, budget=4 * EXACT + 30)
    dataset.upload(people(100))  # or the first queries would find it empty, and be free
    dataset.set_allowance("analysts", 30, ahead=True)
    abandoned = set(servers.analytics[0].select("SELECT id FROM attempts"))

    def owner(number):
        token = client.create_token(f"owner {number}", "owner", [dataset.name]).token
        with crypte.connect(client.profile, token=token) as own:
            path, body = unsent_upload(own.dataset(dataset.name), people(number + 1))

        def work():
            replies = to_both(servers, "PUT", path, token, json=body)
            return replies + (to_both(servers, "DELETE", path, token) if number < 2 else [])

        return work

    def analyst(number):
        token = client.create_token("analysts", "analyst", [dataset.name]).token
        sql, noise = [(COUNT, "independent"), (COUNT, "joint"), (SCAN, "joint")][number % 3]
        query = {"sql": sql.format(dataset.name), "noise": noise, "epsilon": 1}
        return lambda: [
            to_both(servers, "POST", "/v1/queries", token, json=query | {"id": f"q{number}.{turn}"})
            for turn in range(2)
        ]

    results = at_once(*map(owner, range(OWNERS)), *map(analyst, range(ANALYSTS)))
    assert {reply.status_code for replies in results[:OWNERS] for reply in replies} == {200}
    pairs = [pair for turns in results[OWNERS:] for pair in turns]
    statuses = Counter(tuple(reply.status_code for reply in pair) for pair in pairs)
    assert statuses == {(200, 200): 30, (403, 403): 20}
    answers = [[reply.json() for reply in pair] for pair in pairs if pair[0].is_success]
    assert all(one == other for one, other in answers)
    charged = [entry.query_id for entry in dataset.ledger().entries if entry.kind == "query"]
    assert sorted(charged) == sorted(answer["id"] for answer, _ in answers)

    for process, sql in itertools.product(servers.analytics, (COUNT, SCAN)):
        assert total_at(process, sql.format(dataset.name)) == 100 + sum(range(3, OWNERS + 1))
    assert dataset.budget().remaining == 0
    assert set(servers.analytics[0].select("SELECT id FROM attempts")) <= abandoned


def test_an_id_that_takes_the_last_of_the_budget_is_answered_by_both(servers):
    dataset = new_dataset(servers, budget=1)
    dataset.upload(people(3))
    query = {"id": "last", "sql": COUNT.format(dataset.name), "epsilon": 1}
    one, other = to_both(servers, "POST", "/v1/queries", json=query)
    assert one.status_code == other.status_code == 200
    assert one.json() == other.json()


@pytest.mark.parametrize("kind", ["query", "index"])
def test_cancelling_at_one_process_bars_the_copy_at_the_other(servers, kind):
    dataset, copies = new_dataset(servers, delta="0.01"), threading.Semaphore(0)
    dataset.upload(people(9))
    total_at(servers.analytics[0], COUNT.format(dataset.name))
    path, query = "/v1/queries", {"sql": SCAN.format(dataset.name)}
    if kind == "index":
        path, query = f"/v1/datasets/{dataset.name}/indexes", {"column": "sex", "delta": "0.001"}
    query, go_on = query | {"id": kind + "-twice", "epsilon": 20}, threading.Event()

    def hold(message):
        if starts_block(message):
            copies.release()
            go_on.wait(PATIENCE)
        return True

    one, other = servers.analytics
    dataset.allow_delta("operator", query["id"], "0.001")
    with servers.to_csp.filtering(hold):
        for process in (one, other):
            process.request("POST", f"{path}?wait=0", token=process.token, json=query)
            assert copies.acquire(timeout=PATIENCE)
        assert (
            one.request("DELETE", f"/v1/queries/{kind}-twice", token=one.token).status_code == 204
        )
        go_on.set()
    ended = other.request("GET", f"/v1/queries/{kind}-twice?wait={PATIENCE}", token=other.token)
    assert problem_of(ended, 409)["type"].endswith("cancelled")
    assert dataset.budget().spent == EXACT
    assert other.request("POST", path, token=other.token, json=query).status_code == 200


def test_cached_cells_follow_what_the_other_process_stored(servers):
    dataset, (one, other) = new_dataset(servers), servers.analytics
    scan = SCAN.format(dataset.name)
    uploads = [unsent_upload(dataset, people(rows)) for rows in (7, 20)]
    for (path, body), total in zip(uploads, (7, 27), strict=True):
        other.request("PUT", path, token=other.token, json=body).raise_for_status()
        assert total_at(one, scan) == total
    other.request("DELETE", uploads[0][0], token=other.token).raise_for_status()
    assert total_at(one, scan) == 20


def test_an_index_asked_of_both_is_charged_and_kept_once(servers):
    dataset = new_dataset(servers, delta="0.01")
    dataset.upload(people(700))
    request = {"id": "index", "column": "country", "epsilon": 20, "delta": "0.001"}
    dataset.allow_delta("operator", "index", "0.001")
    replies = to_both(servers, "POST", f"/v1/datasets/{dataset.name}/indexes", json=request)
    assert [reply.status_code for reply in replies] == [200, 200]
    assert [entry.kind for entry in dataset.ledger().entries] == ["index"]
    assert len(servers.analytics[0].select("SELECT id FROM indexes WHERE query_id = 'index'")) == 1
    sql = f"SELECT age, COUNT(*) FROM {dataset.name} WHERE country = 'Peru' GROUP BY age"
    assert servers.client.explain(sql, epsilon=1).indexes == ("country",)
    assert [total_at(process, sql) for process in servers.analytics] == [100, 100]
