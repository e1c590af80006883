"""What linking stores: it is made once, outlasts restarts and restores, and goes with its rows."""

import sqlite3
from contextlib import closing

import pytest

import crypte
from tests.support.data import AMPLE_BUDGET, EXACT
from tests.support.servers.deployment import Deployment
from tests.support.servers.restoring import back_up, restore
from tests.support.waiting import eventually

COLUMNS = {"ward": {"range": [0, 3]}}
VISITS = {"person": {"id": "patient", "max_rows": 2, "register": "health"}, "columns": COLUMNS}
DEATHS = {"person": {"id": "patient", "max_rows": 1, "register": "health"}, "columns": COLUMNS}
ROWS = "SELECT COUNT(*) FROM {}"
JOINED = "SELECT COUNT(*) FROM {} JOIN {} USING (patient)"


@pytest.fixture(scope="module")
def started(new_database, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("links"), new_database) as deployment:
        yield deployment


@pytest.fixture
def servers(started):
    yield started
    started.start()


def people(start, stop):
    return [{"patient": f"p{number}", "ward": number % 4} for number in range(start, stop)]


def filled(servers, schema, *stretches):
    dataset = servers.new_dataset(schema)
    return dataset, [dataset.upload(people(*each), again=True) for each in stretches]


def count(servers, query, *datasets):
    return servers.client.sql(query.format(*(x.name for x in datasets)), epsilon=EXACT).value


def left_to_link(servers, query, *datasets):
    return servers.client.explain(query.format(*(x.name for x in datasets)), epsilon=1).linking


def links_of(servers, dataset, period=""):
    own = "SELECT link_id FROM link_sources WHERE dataset_id = ? AND period = ?"
    return {key for (key,) in servers.analytics.select(own, dataset.info().id, period)}


def test_a_link_is_made_once_and_outlasts_a_restart_of_both_servers(servers):
    visits, _ = filled(servers, VISITS, (0, 30), (10, 40), (20, 50))
    deaths, _ = filled(servers, DEATHS, (25, 35))
    assert left_to_link(servers, JOINED, visits, deaths) > left_to_link(servers, ROWS, visits) > 0
    assert count(servers, JOINED, visits, deaths) == 20
    stored = servers.analytics.select("SELECT id, nonce FROM links ORDER BY id")
    servers.analytics.kill()
    servers.csp.kill()
    servers.start()
    assert left_to_link(servers, JOINED, visits, deaths) == left_to_link(servers, ROWS, visits) == 0
    assert (count(servers, JOINED, visits, deaths), count(servers, ROWS, visits)) == (20, 80)
    assert servers.analytics.select("SELECT id, nonce FROM links ORDER BY id") == stored


def test_a_new_upload_is_merged_into_the_stored_link(servers):
    visits, _ = filled(servers, VISITS, (0, 2100), (1000, 3100))
    first = left_to_link(servers, ROWS, visits)
    assert count(servers, ROWS, visits) == 4200
    visits.upload([*people(1500, 1501), *people(5000, 9100)])
    fresh, _ = filled(servers, VISITS, (0, 2100), (1000, 3100), (5000, 9101))
    saved = left_to_link(servers, ROWS, fresh) - left_to_link(servers, ROWS, visits)
    assert saved > first / 2
    assert count(servers, ROWS, visits) == 4200 + 4100


def test_a_withdrawal_from_either_side_erases_what_came_of_it(servers):
    visits, [first, *_] = filled(servers, VISITS, (0, 30), (10, 40), (20, 50))
    deaths, [registered, _] = filled(servers, DEATHS, (25, 35), (0, 1))
    assert count(servers, JOINED, visits, deaths) == 21
    own = links_of(servers, visits) - links_of(servers, deaths)
    deaths.withdraw(registered)
    assert own
    assert (links_of(servers, visits), links_of(servers, deaths)) == (own, set())
    assert count(servers, JOINED, visits, deaths) == 1
    visits.withdraw(first)
    assert not links_of(servers, visits)
    assert (count(servers, JOINED, visits, deaths), count(servers, ROWS, visits)) == (0, 60)


def test_links_go_with_a_dropped_period_and_a_deleted_dataset(servers):
    visits = servers.client.create_dataset(
        "quarters", VISITS, budget=AMPLE_BUDGET, key_bits=2048, period="Q1"
    )
    visits.open_period("Q2")
    for period, start in (("Q1", 0), ("Q1", 1), ("Q2", 2), ("Q2", 3)):
        visits.upload(people(start, start + 4), period=period)
    assert count(servers, "SELECT COUNT(DISTINCT patient) FROM {}", visits) == 7
    own = links_of(servers, visits, "Q2") - links_of(servers, visits, "Q1")
    visits.drop_period("Q1")
    assert own
    assert (links_of(servers, visits, "Q1"), links_of(servers, visits, "Q2")) == (set(), own)
    assert count(servers, "SELECT COUNT(DISTINCT patient) FROM {}", visits) == 5
    own = links_of(servers, visits, "Q2")
    visits.delete()
    assert own.isdisjoint(
        key for (key,) in servers.analytics.select("SELECT link_id FROM link_blocks")
    )


def test_a_csp_that_goes_back_to_before_a_link_can_still_use_it(servers, new_database, tmp_path):
    visits, _ = filled(servers, VISITS, (0, 30), (10, 40), (20, 50))
    left_to_link(servers, ROWS, visits)
    backup = back_up(servers.csp, tmp_path)
    visits.cache("ward")  # links, and charges nothing
    restore(servers.csp, backup, new_database)
    servers.start()
    assert (left_to_link(servers, ROWS, visits), count(servers, ROWS, visits)) == (0, 80)


def test_the_cap_is_applied_while_the_servers_are_idle(client, new_dataset):
    visits = new_dataset(VISITS, people(0, 30))
    visits.upload(people(10, 40))
    assert eventually(lambda: not client.explain(ROWS.format(visits.name), epsilon=1).linking)
    assert client.sql(ROWS.format(visits.name), epsilon=EXACT).value == 60


def test_a_link_past_the_operators_limit_is_refused_before_any_charge(servers):
    visits, _ = filled(servers, VISITS, (0, 300), (100, 400))
    for server in (servers.analytics, servers.csp):
        server.kill()
        server.settings["scan_bytes"] = 10**5
        servers.start()
        with pytest.raises(crypte.LimitExceeded, match=f"Linking.*CRYPTE_{server.name.upper()}_"):
            count(servers, ROWS, visits)
        server.kill()
        del server.settings["scan_bytes"]
    servers.start()
    assert servers.charges(visits) == []


def test_a_result_that_is_filed_under_another_key_is_refused(servers):
    if servers.analytics.database_url:
        pytest.skip("It edits SQLite's file.")
    first, second = (filled(servers, VISITS, (0, 30), (10, 40))[0] for _ in range(2))
    assert count(servers, ROWS, first) == count(servers, ROWS, second) == 60
    second.clear_cache()
    [[nonce]] = servers.analytics.select(
        "SELECT nonce FROM links WHERE id = ?", min(links_of(servers, first))
    )
    with closing(sqlite3.connect(servers.analytics.database)) as database, database:
        for key in links_of(servers, second):
            database.execute("UPDATE links SET nonce = ? WHERE id = ?", (nonce, key))
    with pytest.raises(crypte.InvalidInput, match="made for other rows"):
        count(servers, ROWS, second)
    assert len(servers.charges(second)) == 1
