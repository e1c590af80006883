"""Real servers go back to before a period, a revision or a drop."""

import pytest

import crypte
from tests.support.cli import run_cli
from tests.support.searching import places_of
from tests.support.servers.deployment import Deployment
from tests.support.servers.restoring import back_up, mirror_of, recover, restore, run
from tests.system.periods.hospital import SECOND, THIRD
from tests.system.periods.network import EXACT, SCAN, TOTALS, Network

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def started(new_database, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("restores"), new_database) as deployment:
        yield deployment


@pytest.fixture
def servers(started):
    """/ready speaks of all datasets, so a test leaves none behind."""
    started.start()
    yield started
    started.start()
    for info in started.client.datasets():
        started.client.dataset(info.name).delete()
    assert b"Traceback" not in started.analytics.logged() + started.csp.logged()


@pytest.fixture
def snap(servers, new_database, tmp_path_factory):
    """Backs a server up, and gives the call that restores and starts it."""

    def take(server):
        backup = back_up(server, tmp_path_factory.mktemp("backups"))
        return lambda: (restore(server, backup, new_database), servers.start())

    return take


@pytest.fixture
def network(servers):
    network = Network(servers.client, budget=9 * EXACT, delta="0.01", lifetime_budget=20 * EXACT)
    network.upload("Q1")
    return network


@pytest.fixture(params=["mirror", "export"])
def recovery(request, servers, network):
    """Call it before the restore. It gives the call that recovers, and returns what that says."""

    def prepare():
        export = network.dataset.ledger().model_dump_json()
        if request.param == "export":
            return lambda: recover(servers.csp, export)
        return lambda: recover(servers.csp, mirror_of(servers.analytics))

    return prepare


def is_ready(server):
    return server.request("GET", "/ready", token=None).is_success


def assert_stopped(servers, network, lost, cause):
    assert not is_ready(servers.analytics)
    assert {each.id for each in network.dataset.lost_uploads()} == lost
    with pytest.raises(crypte.Conflict, match=cause):
        network.ask()


def assert_whole(servers, network):
    network.ask(SCAN)
    network.ask(TOTALS)
    assert not network.dataset.lost_uploads()
    assert is_ready(servers.analytics)
    assert is_ready(servers.csp)
    assert network.dataset.info().lifetime.spent == network.model.spent.total()


def traces_of(servers, network, period):
    """What the stores hold of a period: its keys, totals and parts."""
    own, place = "dataset_id = ? AND period = ?", (network.dataset.info().id, period)
    parts = "parts JOIN uploads USING (dataset_id) WHERE upload_id = uploads.id AND"
    found = servers.csp.select("SELECT keys FROM periods WHERE dataset_id = ? AND name = ?", *place)
    found += servers.csp.select(f"SELECT share FROM index_blocks WHERE {own}", *place)
    for source in (
        "totals FROM segments WHERE",
        "totals FROM uploads WHERE",
        f"planes FROM {parts}",
        f"sealed_seed FROM {parts}",
    ):
        found += servers.analytics.select(f"SELECT {source} {own}", *place)
    return [bytes(value)[-32:] for (value,) in found if value]


def assert_erased(servers, network, period, traces):
    assert not traces_of(servers, network, period)
    for server in (servers.analytics, servers.csp):
        stored = {} if server.database_url else server.stored()
        assert not any(places_of(trace, stored) for trace in traces)


def test_the_as_erases_a_dropped_period_again(servers, snap, network):
    network.open("Q2")
    network.upload("Q2")
    network.ask()
    traces, go_back = traces_of(servers, network, "Q1"), snap(servers.analytics)
    assert len(traces) == 5
    network.upload("Q1")  # it need not be sent again
    network.drop("Q1")
    assert_erased(servers, network, "Q1", traces)

    go_back()
    assert_whole(servers, network)
    assert_erased(servers, network, "Q1", traces)


def test_the_as_takes_lost_uploads_of_a_later_period_and_revision(servers, snap, network):
    go_back = snap(servers.analytics)
    network.open("Q2")
    network.revise(SECOND)
    lost = {network.upload("Q1"), in_q2 := network.upload("Q2")}
    network.ask()

    go_back()
    assert_stopped(servers, network, lost, "lacks 2 of the uploads")
    with pytest.raises(crypte.Conflict, match="upload to the period 'Q2'"):
        network.dataset.upload(network.model.uploads[in_q2].rows, period="Q1", upload_id=in_q2)
    for upload_id in lost:
        network.send_again(upload_id)
    assert_whole(servers, network)


def test_a_period_that_the_csp_has_lost_keeps_its_spending(servers, snap, network, recovery):
    go_back = snap(servers.csp)
    network.open("Q2")
    sent_again, given_up = network.upload("Q2"), network.upload("Q2")
    network.ask()
    recover_now = recovery()

    go_back()
    assert_stopped(servers, network, {sent_again, given_up}, "crypte-csp recover")
    assert not is_ready(servers.csp)
    assert "keys of the period Q2 are newer than the backup" in recover_now()
    network.check_books()
    with pytest.raises(crypte.NotFound, match="can open it again"):
        network.send_again(sent_again)
    network.dataset.open_period("Q2")
    assert network.dataset.budget("Q2").spent == EXACT
    assert_stopped(servers, network, {sent_again, given_up}, "period or the revision of 2 ")

    network.send_again(sent_again)
    assert_stopped(servers, network, {given_up}, "period or the revision of 1 ")
    listed = run_cli(servers.client.profile, "lost", network.name, "--accept").stdout
    assert given_up in listed
    assert sent_again not in listed
    del network.model.uploads[given_up]
    assert_whole(servers, network)


def test_a_period_that_is_opened_again_before_the_recovery_brings_no_budget(servers, snap, network):
    go_back = snap(servers.csp)
    network.open("Q2")
    lost = network.upload("Q2")
    network.ask()

    go_back()
    network.dataset.open_period("Q2")
    network.send_again(lost)
    assert_stopped(servers, network, set(), "crypte-csp recover")
    recover(servers.csp, mirror_of(servers.analytics))
    assert_whole(servers, network)


def test_recovery_destroys_the_keys_of_a_dropped_period_again(servers, snap, network, recovery):
    network.open("Q2")
    network.upload("Q2")
    network.ask()
    traces, go_back = traces_of(servers, network, "Q1"), snap(servers.csp)
    network.open("Q3")
    network.upload("Q3")
    network.ask()
    network.drop("Q1")
    network.drop("Q3")
    recover_now = recovery()

    go_back()
    assert_stopped(servers, network, set(), "crypte-csp recover")
    assert "Open it again" not in recover_now()
    assert_erased(servers, network, "Q1", traces)
    for period in ("Q1", "Q3"):
        with pytest.raises(crypte.Conflict, match="never brings a fresh budget"):
            network.dataset.open_period(period)
    assert_whole(servers, network)


def test_revising_again_brings_the_rows_back(servers, snap, network, recovery):
    go_back, lost = snap(servers.csp), []
    for schema in (SECOND, THIRD):
        network.revise(schema)
        lost.append(network.upload("Q1"))
    network.ask()
    recover_now = recovery()

    go_back()
    assert_stopped(servers, network, set(lost), "crypte-csp recover")
    assert recover_now().count("Revise the dataset to it again") == 2
    network.dataset.revise(SECOND)
    assert_stopped(servers, network, {lost[1]}, "period or the revision of 1 ")
    network.dataset.revise(THIRD)
    assert_whole(servers, network)
    assert "newer than the backup" not in recover_now()


def test_a_newer_backup_brings_back_what_an_older_one_lost(servers, snap, network):
    too_far = snap(servers.csp)
    network.open("Q2")
    lost = network.upload("Q2")
    network.ask()
    far_enough = snap(servers.csp)
    too_far()
    assert_stopped(servers, network, {lost}, "period or the revision of 1 ")
    far_enough()
    assert_whole(servers, network)


def test_a_rotation_takes_the_keys_of_every_period_along(servers, snap, network):
    for period in ("Q2", "Q3"):
        network.open(period)
        network.upload(period)
    network.drop("Q2")
    run(servers.csp, "rotate")
    snap(servers.csp)()  # with no secret but the new one
    assert_whole(servers, network)


def test_periods_move_from_sqlite_to_postgresql(postgres, tmp_path):
    (backups := tmp_path / "backups").mkdir()
    with Deployment(tmp_path) as servers:
        network = Network(servers.client, lifetime_budget=20 * EXACT)
        for period, schema in (("Q2", SECOND), ("Q3", THIRD)):
            network.upload("Q1")
            network.open(period)
            network.upload(period)
            network.revise(schema)
        network.ask()
        network.drop("Q2")
        for server in (servers.analytics, servers.csp):
            restore(server, back_up(server, backups), postgres.new_database)
        servers.start()
        assert_whole(servers, network)
