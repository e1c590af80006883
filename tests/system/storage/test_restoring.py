"""Real servers: the mirror keeps up, and a restored CSP answers nothing until it has recovered."""

import json
from contextlib import closing
from decimal import Decimal

import pytest

import crypte
import crypte_analytics.app
from crypte_analytics.store.ledger_mirror import Mirror
from crypte_common.accounting.chain import PAGE_ENTRIES
from tests.support.cli import run_cli
from tests.support.csp_store import CspStore, order_for
from tests.support.data import EXACT, PEOPLE, people
from tests.support.problems import problem_of
from tests.support.servers.deployment import Deployment
from tests.support.servers.restoring import analytics_settings, restore, run
from tests.support.wire import is_release


@pytest.fixture(scope="module")
def servers(new_database, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("restoring"), new_database) as deployment:
        yield deployment


def count_of(dataset):
    return f"SELECT COUNT(*) FROM {dataset.name} WHERE age < 25"


def mirrored(servers, dataset):
    query = "SELECT hash FROM ledger WHERE dataset_id = ? ORDER BY number"
    return [found for (found,) in servers.analytics.select(query, dataset.info().id)]


def test_the_next_release_fills_the_gap_of_a_lost_reply(servers):
    dataset = servers.new_dataset(PEOPLE, people(5))
    with servers.analytics_to_csp.dropping(is_release):
        problem_of(servers.ask(count_of(dataset), 1), 503)
    assert mirrored(servers, dataset) == []
    with servers.analytics_to_csp.recording() as messages:
        assert servers.ask(count_of(dataset), 1, noise="independent").is_success
    assert [message.line for message in messages] == ["POST /v1/releases", "200"]
    assert mirrored(servers, dataset) == [entry.hash for entry in dataset.ledger().entries]
    assert len(mirrored(servers, dataset)) == 2


def test_a_mirror_that_is_pages_behind_catches_up(servers):
    dataset, csp = servers.new_dataset(PEOPLE, people(5)), servers.csp
    info = dataset.info()
    with closing(CspStore(csp.folder, csp.database_url)) as store:
        for _ in range(PAGE_ENTRIES + 1):
            store.release(order_for(info).model_copy(update={"delta": Decimal()}))
    servers.client.sql(count_of(dataset), epsilon=1)
    assert mirrored(servers, dataset) == [entry.hash for entry in dataset.ledger().entries]
    assert len(mirrored(servers, dataset)) == PAGE_ENTRIES + 2


def test_the_mirror_refuses_a_fork(store, new_database, tmp_path):
    first, second = (store.release(order_for(store.info)).entries[-1] for _ in range(2))
    forked = first.model_copy(update={"analyst": "bob"}).chained_to(first.head)
    settings = analytics_settings(tmp_path, new_database())
    with closing(crypte_analytics.app.open_database(settings)) as database:
        mirror = Mirror(database)
        for entries in ([first], [first, second], [first]):
            mirror.keep(store.info.id, entries)
        for entries in ([forked], [second.chained_to(forked.head)]):
            with pytest.raises(crypte.Conflict, match="restored from a backup"):
                mirror.keep(store.info.id, entries)
        assert mirror.head(store.info.id) == second.head


def test_a_restored_csp_cannot_hand_budget_back(servers, new_database, tmp_path):
    client, csp = servers.client, servers.csp
    dataset = servers.new_dataset(PEOPLE, people(5), budget=3)
    run(csp, "backup", tmp_path / "backup")
    owner = servers.connect(client.create_token("olga", "owner", [dataset.name]).token)
    answer = client.sql(count_of(dataset), epsilon=2, query_id="paid")
    ledger = owner.dataset(dataset.name).ledger()

    restore(csp, tmp_path / "backup", new_database)
    servers.start()
    for noise in ("joint", "independent"):
        with pytest.raises(crypte.Conflict, match="crypte-csp recover"):
            client.sql(count_of(dataset), epsilon=1, noise=noise)
    with pytest.raises(crypte.Conflict, match="restored from a backup"):
        dataset.ledger()

    recovered = run(csp, "recover", "-", stdin=servers.analytics.run("mirror").stdout)
    assert f"{dataset.name}: 1 entries" in recovered
    servers.start()  # waits until the CSP has been sent the passes
    printed = run_cli(owner.profile, "ledger", dataset.name, "--format", "json").stdout
    assert json.loads(printed) == ledger.model_dump(mode="json")
    assert client.sql(count_of(dataset), epsilon=2, query_id="paid").rows == answer.rows
    with pytest.raises(crypte.BudgetExceeded):
        client.sql(count_of(dataset), epsilon=2)
    client.sql(count_of(dataset), epsilon=1)
    assert dataset.ledger().budget.remaining == 0


def test_a_restored_analytics_server_has_its_uploads_and_buys_no_second_draw(
    servers, new_database, tmp_path
):
    dataset, analytics = servers.new_dataset(PEOPLE, people(5)), servers.analytics
    run(analytics, "backup", tmp_path / "backup")
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o600
    answer = servers.client.sql(count_of(dataset), epsilon=EXACT, query_id="forgotten")

    restore(analytics, tmp_path / "backup", new_database)
    servers.start()
    problem_of(servers.ask(count_of(dataset), EXACT, id="forgotten"), 409)
    dataset.upload(people(5))
    assert servers.client.sql(count_of(dataset), epsilon=EXACT).value == 2 * answer.value
    assert len(mirrored(servers, dataset)) == len(servers.charges(dataset)) == 2
