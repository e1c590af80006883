"""A link or a server fails at the worst moment: charged, but not yet answered."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from decimal import Decimal

import httpx
import pytest

from tests.support.captures import ciphertexts_sent
from tests.support.data import EXACT, PEOPLE, people
from tests.support.opened_keys import OpenedKeys
from tests.support.problems import problem_of
from tests.support.wire import is_order, is_release

BY_SEX = "SELECT sex, COUNT(*) FROM {} GROUP BY sex"
NOISES = ["independent", "joint"]


@pytest.mark.parametrize("victim", ["csp", "analytics"])
def test_a_server_that_dies_after_the_charge_costs_one_charge(servers, victim):
    """One crash catches four queries: both kinds of noise, each exact and noisy."""
    queries = {
        f"{victim}-{noise}-{epsilon}": {"noise": noise, "epsilon": epsilon}
        for noise in NOISES
        for epsilon in (EXACT, Decimal("0.000001"))
    }
    budget = sum(query["epsilon"] for query in queries.values())
    dataset = servers.new_dataset(PEOPLE, people(30), budget=budget)

    def ask(query_id):
        return servers.ask(BY_SEX.format(dataset.name), id=query_id, **queries[query_id])

    releases = {}
    with ThreadPoolExecutor(len(queries)) as pool, ExitStack() as stack:
        traps, asked = [], []
        for query_id in queries:
            traps.append(stack.enter_context(servers.analytics_to_csp.holding(is_release)))
            asked.append(pool.submit(ask, query_id))
            releases[query_id] = traps[-1].wait().json()
            assert query_id in servers.charges(dataset)  # on disk before the share leaves
        getattr(servers, victim).kill()
        for trap in traps:
            trap.drop()
        for request in asked:
            with suppress(httpx.TransportError):
                problem_of(request.result(), 503)
    servers.start()
    assert dataset.budget().remaining == 0

    dataset.upload(people(3))  # the answer must stay that of the snapshot that was charged
    for query_id, query in queries.items():
        with servers.analytics_to_csp.recording() as messages:
            first, second = ask(query_id).json(), ask(query_id).json()
        assert first == second
        [again] = (m.json() for m in messages if is_release(m))
        assert again | {"entries": []} == releases[query_id] | {"entries": []}
        assert first["dataset_rows"] == 30
        assert (first["rows"] == [["Female", 10], ["Male", 20]]) == (query["epsilon"] == EXACT)
    assert sorted(servers.charges(dataset)) == sorted(queries)


@pytest.mark.parametrize("noise", NOISES)
def test_the_sdk_rides_out_a_lost_release(servers, noise):
    dataset = servers.new_dataset(PEOPLE, people(30), budget=EXACT)
    with servers.analytics_to_csp.dropping(is_release):
        answer = servers.client.sql(BY_SEX.format(dataset.name), epsilon=EXACT, noise=noise)
    assert answer.rows == (("Female", 10), ("Male", 20))
    assert servers.charges(dataset) == [answer.id]


def test_an_attempt_after_a_lost_order_has_new_masks_and_a_new_snapshot(servers):
    dataset = servers.new_dataset(PEOPLE, people(30))

    def ask():
        return servers.ask(BY_SEX.format(dataset.name), EXACT, noise="independent", id=dataset.name)

    with servers.analytics_to_csp.dropping(is_order) as lost:
        problem_of(ask(), 503)
    assert dataset.budget().spent == 0
    dataset.upload(people(3))
    with servers.analytics_to_csp.recording() as messages:
        assert ask().json()["rows"] == [["Female", 11], ["Male", 22]]

    keys = OpenedKeys(servers.csp, dataset)
    [first], [second] = ciphertexts_sent([lost.message]), ciphertexts_sent(messages)
    pairs = zip(keys.slots(first), keys.slots(second), strict=True)
    assert min(abs(one - other) for one, other in pairs) > 33


def test_a_refusal_in_the_rounds_discards_the_connection(servers):
    dataset, doomed = (servers.new_dataset(PEOPLE, people(30)) for _ in range(2))
    relay = servers.analytics_to_csp

    def connection_used():
        with relay.recording() as messages:
            assert servers.ask(BY_SEX.format(dataset.name), 1).is_success
        return next(filter(is_order, messages)).connection

    assert connection_used() == connection_used()
    with ThreadPoolExecutor(1) as pool, relay.holding(is_order) as trap:
        asked = pool.submit(servers.ask, BY_SEX.format(doomed.name), 1)
        failed = trap.wait().connection
        doomed.delete()
    problem_of(asked.result(), 404)
    assert connection_used() != failed
