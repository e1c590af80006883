"""A seeded sample of the faults that `python -m tests.system.faults` goes through."""

import pytest

import crypte
from tests.support.data import EVERYONE, EXACT, PEOPLE, people
from tests.support.servers.deployment import Deployment
from tests.system.faults.changes import ChangingWorld
from tests.system.faults.faults import KILLS, OF_A_REQUEST, OF_ANY_MESSAGE
from tests.system.faults.simulation import OF_A_STORE, Simulation

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("faults")) as deployment:
        yield deployment


@pytest.fixture
def servers(started):
    yield started
    started.start()


@pytest.fixture(scope="module")
def simulation(started):
    return Simulation(started, seed=0)


@pytest.fixture(scope="module")
def planned(simulation):
    """Drawn before any is run, so that the order of the tests does not change them."""
    return simulation.kills() + simulation.link_faults() + simulation.store_faults()


@pytest.mark.parametrize("kind", [*OF_ANY_MESSAGE, *OF_A_REQUEST, *KILLS, *OF_A_STORE])
def test_a_fault_loses_nothing(servers, simulation, planned, kind):
    for fault in [fault for fault in planned if fault.kind == kind][: 1 if kind in KILLS else 6]:
        simulation.run(fault)
    assert simulation.survived[kind]


@pytest.fixture(scope="module")
def changes(started):
    simulation = Simulation(started, seed=0, world=ChangingWorld)
    return simulation, simulation.kills(), simulation.link_faults()


@pytest.mark.parametrize("operation", ChangingWorld.OPERATIONS)
def test_a_change_is_made_once_despite_a_fault(servers, changes, operation):
    simulation, *planned = changes
    before = simulation.survived.total()
    for faults, count in zip(planned, (1, 4), strict=True):
        for fault in [fault for fault in faults if fault.operation == operation][:count]:
            simulation.run(fault)
    assert simulation.survived.total() > before


@pytest.mark.parametrize(("victim", "title"), [("csp", "CSP"), ("analytics", "Analytics Server")])
def test_the_sdk_names_a_server_that_stays_down(servers, monkeypatch, victim, title):
    dataset, pauses = servers.new_dataset(PEOPLE, people(3)), []

    async def note_pause(_, seconds):
        pauses.append(seconds)

    monkeypatch.setattr("crypte.connection.modes.Blocking.sleep", note_pause)
    getattr(servers, victim).kill()
    with pytest.raises(crypte.Unavailable, match=f"Cannot reach the {title} .* query id"):
        dataset.filter(EVERYONE).count().laplace(epsilon=EXACT)
    assert 0 < sum(pauses) < 5
    with pytest.raises(crypte.Unavailable, match=f"Cannot reach the {title}"):
        dataset.upload(people(1))
