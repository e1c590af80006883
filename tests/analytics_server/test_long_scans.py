"""A scan that the relay holds still between two blocks, while other things happen."""

from contextlib import contextmanager

import pytest

from tests.support.data import EXACT, PEOPLE, people
from tests.support.problems import problem_of
from tests.support.waiting import PATIENCE
from tests.support.wire import is_order, is_release, starts_block

FULL_BLOCK = 2**16
SCAN = "SELECT COUNT(*) FROM {} WHERE sex = 'Male' AND country = 'Mexico'"


def matches(count):
    return sum(row["sex"] == "Male" and row["country"] == "Mexico" for row in people(count))


@pytest.fixture(scope="module")
def one_block(shared_servers):
    return shared_servers.new_dataset(PEOPLE, people(FULL_BLOCK))


@pytest.fixture
def dataset(one_block):
    """A full block, and a second one of 100 rows."""
    one_block.upload(people(100))
    one_block.count().explain(epsilon=1)  # has the uploads checked, which is a scan of its own
    yield one_block
    for upload in one_block.uploads()[1:]:
        one_block.withdraw(upload)


@pytest.fixture
def query_id(request):
    return request.node.name[:64]


@pytest.fixture
def scan_held_at(servers, dataset, query_id):
    @contextmanager
    def hold(matching, nth=1):
        with servers.analytics_to_csp.holding(matching, nth) as trap:
            reply = servers.ask(SCAN.format(dataset.name), EXACT, wait=0, id=query_id)
            assert reply.status_code == 202
            yield trap.wait()

    return hold


@pytest.fixture
def call(servers, query_id):
    def request(method, token=servers.analytics.token, **params):
        path = f"/v1/queries/{query_id}"
        return servers.analytics.request(method, path, token=token, params=params)

    return request


def counted(reply):
    answer = reply.json()
    return answer["dataset_rows"], answer["rows"][0][0]


def test_a_scan_reports_progress_while_both_servers_answer(servers, dataset, scan_held_at, call):
    with scan_held_at(starts_block, 2):
        assert 0.5 < call("GET").json()["done"] < 1
        assert dataset.budget().remaining > 0
        for noise in ("independent", "joint"):
            sql = f"SELECT COUNT(*) FROM {dataset.name} WHERE age >= 20"
            assert servers.client.sql(sql, epsilon=EXACT, noise=noise).value == FULL_BLOCK + 100
        assert call("GET").status_code == 202
    expected = FULL_BLOCK + 100, matches(FULL_BLOCK) + matches(100)
    assert counted(call("GET", wait=PATIENCE)) == expected


def test_the_sdk_passes_progress_on(servers, dataset):
    reports = []
    with servers.analytics_to_csp.holding(starts_block, 2) as trap:

        def report(done):
            reports.append(done)
            if done > 0.5:
                trap.let_go()

        servers.client.sql(SCAN.format(dataset.name), epsilon=1, progress=report)
    assert reports == sorted(reports)
    assert 0.5 < reports[-1] <= 1


def test_an_upload_during_a_scan_waits_for_the_next_query(servers, dataset, scan_held_at, call):
    with scan_held_at(starts_block):
        dataset.upload(people(50))
    before = matches(FULL_BLOCK) + matches(100)
    assert counted(call("GET", wait=PATIENCE)) == (FULL_BLOCK + 100, before)
    after = servers.ask(SCAN.format(dataset.name), EXACT)
    assert counted(after) == (FULL_BLOCK + 150, before + matches(50))


def test_a_withdrawal_ahead_of_a_scan_restarts_it(dataset, scan_held_at, call):
    spent = dataset.budget().spent
    with scan_held_at(starts_block):
        dataset.withdraw(dataset.uploads()[-1])
        dataset.upload(people(50))
    expected = FULL_BLOCK + 50, matches(FULL_BLOCK) + matches(50)
    assert counted(call("GET", wait=PATIENCE)) == expected
    assert dataset.budget().spent == spent + EXACT


def test_a_withdrawal_behind_a_scan_leaves_its_snapshot_whole(dataset, scan_held_at, call):
    with scan_held_at(is_release):
        dataset.withdraw(dataset.uploads()[-1])
    expected = FULL_BLOCK + 100, matches(FULL_BLOCK) + matches(100)
    assert counted(call("GET", wait=PATIENCE)) == expected


def test_a_cancelled_scan_is_free_and_its_connection_gone(servers, dataset, scan_held_at, call):
    before = dataset.budget()
    stranger = servers.client.create_token("stranger", "analyst", [dataset.name]).token
    with scan_held_at(starts_block, 2) as held:
        problem_of(call("DELETE", token=stranger), 404)
        assert call("DELETE").status_code == 204
    assert problem_of(call("GET"), 409)["type"].endswith("cancelled")

    with servers.analytics_to_csp.recording() as messages:
        again = servers.ask(SCAN.format(dataset.name), EXACT)
    assert counted(again) == (FULL_BLOCK + 100, matches(FULL_BLOCK) + matches(100))
    assert next(filter(is_order, messages)).connection != held.connection
    assert dataset.budget().spent == before.spent + EXACT


def test_a_scan_that_was_charged_cannot_be_cancelled(scan_held_at, call):
    with scan_held_at(is_release):
        assert "too late" in problem_of(call("DELETE"), 409)["detail"]
    assert call("GET", wait=PATIENCE).status_code == 200
