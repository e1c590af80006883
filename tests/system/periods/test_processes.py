"""Periods and revisions on a cluster, and with two processes of each server."""

import pytest

import crypte
from tests.support.servers.relay import Relay
from tests.support.servers.scaled_out import ScaledOut
from tests.support.waiting import eventually
from tests.system.periods.hospital import SECOND, THIRD
from tests.system.periods.model import Question
from tests.system.periods.network import EXACT, SCAN, TOTALS, Network

pytestmark = pytest.mark.slow

FOR_THE_CLUSTER = 2**16 + 1000  # rows; a smaller segment is scanned by the AS itself
LATER = Question(
    ("period", "ward"),
    ("SUM(cost)", "SUM(LEAST(cost, 500) * days)"),
    "icu OR dose < 500",
    ("icu", "dose"),
)


@pytest.fixture(scope="module")
def servers(shared_database, tmp_path_factory):
    def relayed(replica):
        servers.relays.append(servers.own(Relay(replica)))
        return servers.relays[-1].url

    servers = ScaledOut(tmp_path_factory.mktemp("processes"), shared_database, relayed)
    servers.relays = []
    with servers:
        yield servers
        assert b"Traceback" not in servers.analytics.logged() + servers.replicas[0].logged()


def client_of(servers, analytics, csp):
    urls = {"analytics_url": url_of(analytics), "csp_url": url_of(csp)}
    return servers.own(crypte.connect(crypte.Profile(**dict(servers.client.profile) | urls)))


def url_of(server):
    return f"http://127.0.0.1:{server.port}"


def objects_of(servers):
    return {
        name: {path for path in (servers.root / f"{name}-rows").rglob("*") if path.is_file()}
        for name in ("analytics", "csp")
    }


def test_a_cluster_scans_several_periods_and_revisions(servers):
    network = Network(servers.client)
    network.open("Q2")
    network.upload("Q1", FOR_THE_CLUSTER)
    network.revise(THIRD)
    network.upload("Q1")
    network.upload("Q2", FOR_THE_CLUSTER)
    with servers.relays[0].recording() as first, servers.relays[1].recording() as second:
        network.ask(LATER)
    tasks = [each.json() for each in first + second if each.to_server and each.has_field("run")]
    assert len({task["segment"] for task in tasks}) == 2
    network.drop("Q1")
    network.ask(LATER)
    network.ask(SCAN)


def test_a_drop_empties_both_row_stores_of_the_period(servers):
    network = Network(servers.client, delta="0.01")
    network.open("Q2")
    network.upload("Q2")
    before = objects_of(servers)
    network.upload("Q1", 500)
    index = {"column": "site", "period": "Q1", "epsilon": str(EXACT), "delta": "1e-6"}
    analytics, path = servers.analytics, f"/v1/datasets/{network.name}/indexes"
    analytics.request("POST", path, token=analytics.token, json=index).raise_for_status()
    network.model.charge(["Q1"], "", EXACT)
    assert all(found > before[name] for name, found in objects_of(servers).items())
    network.drop("Q1")
    assert objects_of(servers) == before
    network.ask()


def test_second_processes_follow_what_is_changed_through_the_first(servers):
    twin, (first_csp, second_csp) = servers.own(servers.analytics.twin()), servers.replicas
    twin.settings |= {"csp_url": url_of(second_csp), "watch_csp": False}
    twin.launch()
    assert twin.configure()
    network = Network(client_of(servers, servers.analytics, first_csp))
    second = client_of(servers, twin, second_csp)

    def follows():
        for question in (SCAN, TOTALS):
            network.ask(question, second)
        assert second.dataset(network.name).info() == network.dataset.info()

    network.upload("Q1")
    follows()
    network.open("Q2")
    network.upload("Q2")
    follows()
    network.revise(SECOND)
    network.upload("Q2")
    follows()
    network.drop("Q1")
    follows()


def test_the_as_erases_unasked_what_the_csp_has_dropped(servers):
    network, csp = Network(servers.client), servers.replicas[0]
    upload_id = network.upload("Q1")
    path = f"/v1/datasets/{network.name}/periods/Q1"
    csp.request("DELETE", path, token=csp.token).raise_for_status()
    parts = "SELECT 1 FROM parts WHERE upload_id = ?"
    assert eventually(lambda: not servers.analytics.select(parts, upload_id))
