"""A seeded sample of the faults that `python -m tests.faults` goes through."""

import pytest

import crypte
from tests.support.data import EXACT, PEOPLE, people
from tests.support.servers.deployment import Deployment
from tests.system.faults.faults import KILLS, OF_A_REQUEST, OF_ANY_MESSAGE
from tests.system.faults.simulation import Simulation


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("faults")) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def simulation(servers):
    return Simulation(servers, seed=0)


@pytest.mark.parametrize("kind", [*OF_ANY_MESSAGE, *OF_A_REQUEST, *KILLS])
def test_a_fault_loses_nothing(simulation, kind):
    planned = simulation.kills() if kind in KILLS else simulation.link_faults()
    for fault in [fault for fault in planned if fault.kind == kind][: 1 if kind in KILLS else 6]:
        simulation.run(fault)
    assert simulation.survived[kind]


@pytest.mark.parametrize(("victim", "title"), [("csp", "CSP"), ("analytics", "Analytics Server")])
def test_the_sdk_names_a_server_that_stays_down(servers, monkeypatch, victim, title):
    servers.start()
    dataset, pauses = servers.new_dataset(PEOPLE, people(3)), []

    async def note_pause(_, seconds):
        pauses.append(seconds)

    monkeypatch.setattr("crypte.connection.modes.Blocking.sleep", note_pause)
    getattr(servers, victim).kill()
    with pytest.raises(crypte.Unavailable, match=f"Cannot reach the {title} .* query id"):
        dataset.count().laplace(epsilon=EXACT)
    assert 0 < sum(pauses) < 5
    with pytest.raises(crypte.Unavailable, match=f"Cannot reach the {title}"):
        dataset.upload(people(1))
