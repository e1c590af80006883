"""A server that is told to stop lets a query finish, or leaves it uncharged."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.data import EXACT, PEOPLE, people, private_count
from tests.support.problems import problem_of
from tests.support.waiting import PATIENCE, eventually
from tests.support.wire import is_order, is_release, says
from tests.system.operations.stalling import stalled


@pytest.fixture
def dataset(servers):
    dataset = servers.new_dataset(PEOPLE, people(3))
    servers.client.explain(private_count(dataset), epsilon=1)  # checks the upload
    return dataset


def count(servers, dataset, suffix=""):
    return servers.ask(private_count(dataset), EXACT, id=dataset.name + suffix)


def wait_for_exit(server):
    server.process.wait(PATIENCE)
    assert server.process.returncode is not None
    assert b"Finished server process" in server.logged().splitlines()[-1]
    server.kill()


def test_the_as_finishes_a_running_query_and_takes_no_new_one(servers, dataset):
    analytics = servers.analytics
    with ThreadPoolExecutor(1) as pool, stalled(servers) as caught:
        asked = pool.submit(count, servers, dataset)
        assert caught.wait(PATIENCE)
        analytics.process.terminate()
        assert eventually(lambda: analytics.request("GET", "/ready", token=None).is_error)
        assert "shutting down" in problem_of(count(servers, dataset, "-late"), 503)["detail"]
    assert asked.result().json()["rows"] == [[3]]
    wait_for_exit(analytics)
    assert servers.charges(dataset) == [dataset.name]


def test_out_of_time_the_as_stops_only_what_is_uncharged(servers, dataset, monkeypatch):
    analytics = servers.analytics
    monkeypatch.setitem(analytics.settings, "shutdown_seconds", 0)
    analytics.kill()
    servers.start()
    with ThreadPoolExecutor(2) as pool, stalled(servers, is_release) as released:
        charged = pool.submit(count, servers, dataset)
        assert released.wait(PATIENCE)
        with stalled(servers, is_order) as ordered:
            uncharged = pool.submit(count, servers, dataset, "-slow")
            assert ordered.wait(PATIENCE)
            analytics.process.terminate()
            assert "not charged" in problem_of(uncharged.result(), 503)["detail"]
    assert charged.result().json()["rows"] == [[3]]
    wait_for_exit(analytics)
    assert servers.charges(dataset) == [dataset.name]


def test_the_csp_leaves_a_running_query_uncharged(servers, dataset):
    def is_accepted(message):
        return not message.to_server and says("accepted")(message)

    with ThreadPoolExecutor(1) as pool, stalled(servers, is_accepted) as caught:
        asked = pool.submit(count, servers, dataset)
        assert caught.wait(PATIENCE)
        servers.csp.process.terminate()
        wait_for_exit(servers.csp)
    problem_of(asked.result(), 503)
    servers.start()
    assert servers.charges(dataset) == []
    assert count(servers, dataset).json()["rows"] == [[3]]
