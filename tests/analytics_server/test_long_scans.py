"""A scan that the relay holds still between two blocks, while other things happen."""

import secrets
from collections import Counter
from contextlib import contextmanager

import pytest

from tests.support.data import EXACT, PEOPLE, people, private_count
from tests.support.problems import problem_of
from tests.support.waiting import PATIENCE
from tests.support.wire import is_order, is_release, starts_block

FULL_BLOCK = 2**16
SCAN = "SELECT COUNT(*) FROM {} WHERE sex = 'Male' AND country = 'Mexico'"


def cell_of(row):
    return row["sex"], None if row["country"] == "?" else row["country"]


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
        if not upload.withdrawn:
            one_block.withdraw(upload)
    one_block.clear_cache()


@pytest.fixture
def query_id():
    return secrets.token_hex(8)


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
            sql = private_count(dataset)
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


def rows_named(messages):
    return [sum(seal["rows"] for seal in m.json()["seals"]) for m in filter(starts_block, messages)]


@pytest.mark.parametrize("nth", [1, 2], ids=["ahead of the scan", "behind it"])
def test_a_withdrawal_costs_a_scan_only_its_own_block(servers, dataset, scan_held_at, call, nth):
    spent = dataset.budget().spent
    with servers.analytics_to_csp.recording() as messages:
        with scan_held_at(starts_block, nth):
            dataset.upload(people(50), replace=dataset.uploads()[-1])
        expected = FULL_BLOCK + 50, matches(FULL_BLOCK) + matches(50)
        assert counted(call("GET", wait=PATIENCE)) == expected
    assert rows_named(messages).count(FULL_BLOCK) == 1
    assert dataset.budget().spent == spent + EXACT


def test_a_withdrawal_costs_the_cache_only_its_own_block(servers, dataset):
    def rows_scanned_for(expected):
        dataset.count().explain(epsilon=1)
        with servers.analytics_to_csp.recording() as messages:
            assert counted(servers.ask(SCAN.format(dataset.name), EXACT))[1] == expected
        return rows_named(messages)

    dataset.count().explain(epsilon=1)
    restless, steady = dataset.upload(people(7)), matches(FULL_BLOCK) + matches(100)
    assert rows_scanned_for(steady + matches(7)) == [FULL_BLOCK, 107]
    restless = dataset.upload(people(8), replace=restless)
    assert rows_scanned_for(steady + matches(8)) == [100, 8]
    restless = dataset.upload(people(9), replace=restless)
    assert rows_scanned_for(steady + matches(9)) == [9]
    dataset.withdraw(restless)
    assert rows_scanned_for(steady) == []


def test_a_half_scan_and_many_small_pieces_stay_right(servers, dataset):
    """The totals hold `country`, so one sex is scanned. Past 64 pieces, small ones merge."""
    sql = f"SELECT sex, country, COUNT(*) FROM {dataset.name} GROUP BY sex, country"
    truth, receipts = Counter(map(cell_of, people(FULL_BLOCK) + people(100))), {}
    for size in range(1, 75):
        receipts[size] = dataset.upload(people(size))
        truth.update(map(cell_of, people(size)))
        if size in (3, 72, 73):
            dataset.withdraw(receipts[size - 2])
            truth.subtract(map(cell_of, people(size - 2)))
        found = servers.client.sql(sql, epsilon=EXACT).rows
        assert {(sex, country): count for sex, country, count in found} == truth


def test_a_withdrawal_after_the_charge_leaves_the_answer_whole(dataset, scan_held_at, call):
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
