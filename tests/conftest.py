import gc
import itertools
import os
from contextlib import closing

import pytest

import crypte
from crypte_common.server.commands import keep_freed_memory
from tests.support.csp_store import CspStore
from tests.support.data import AMPLE_BUDGET
from tests.support.engine import Pair
from tests.support.programs import are_required, lacking
from tests.support.servers.deployment import Deployment
from tests.support.servers.logs import last_errors
from tests.support.servers.postgres import Postgres, installed_programs

SLOW = (
    "tests/privacy/test_noise.py::test_joint_noise_has_a_trusted_curators_variance",
    "tests/system/operations/test_fuzzing.py",
)
_numbers = itertools.count()


@pytest.fixture(scope="session")
def state_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("servers")


@pytest.fixture(scope="session")
def client(state_folder):
    """The operator of two real servers, which the tests of one worker share."""
    with crypte.local(state_folder) as client:
        yield client


@pytest.fixture(scope="session")
def new_dataset(client):
    """Creates a dataset under a fresh name, with the smallest keys, and uploads `rows` to it."""

    def create(schema, rows=None, budget=AMPLE_BUDGET, key_bits=2048):
        name = f"d{next(_numbers)}"
        dataset = client.create_dataset(name, schema, budget=budget, key_bits=key_bits)
        if rows:
            dataset.upload(rows)
        return dataset

    return create


@pytest.fixture(scope="session")
def shared_servers(tmp_path_factory):
    """Two more, with a relay on every link, for tests that watch, cut or kill."""
    with Deployment(tmp_path_factory.mktemp("deployment")) as deployment:
        yield deployment


@pytest.fixture
def servers(shared_servers):
    """Left running for the next test, even if this one fails while a server is down."""
    yield shared_servers
    shared_servers.start()


@pytest.fixture(scope="session")
def postgres():
    if not (programs := installed_programs()):
        lacking("PostgreSQL")
    with pytest.MonkeyPatch.context() as patch, Postgres(programs) as server:
        patch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{programs}")
        yield server


@pytest.fixture(scope="session")
def shared_database(request):
    """Gives the `database_url` of an empty store: PostgreSQL's, or without it SQLite's."""
    if installed_programs() or are_required():
        return request.getfixturevalue("postgres").new_database
    return lambda: None


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def new_database(request):
    """Gives the `database_url` of an empty store."""
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("postgres").new_database


@pytest.fixture
def store(new_database, tmp_path):
    with closing(CspStore(tmp_path / "csp", new_database())) as store:
        yield store


@pytest.fixture(scope="module", autouse=True)
def _no_ambient_state(tmp_path_factory):
    """For fixtures that outlast a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def _no_ambient_profile(monkeypatch, tmp_path):
    for key in ("profile", *crypte.Profile.model_fields):
        monkeypatch.delenv(f"CRYPTE_{key.upper()}", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def shared_pair():
    with closing(Pair()) as pair:
        yield pair


@pytest.fixture
def pair(shared_pair):
    shared_pair.empty_the_stock()
    return shared_pair


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A server tells its client only that it failed, so a failed test shows the logged cause."""
    report = yield
    if report.failed and (folders := item.funcargs.get("tmp_path_factory")):
        for log in folders.getbasetemp().glob("*/*.log"):
            if log.stat().st_mtime >= call.start and (errors := last_errors(log)):
                report.sections.append((f"Errors in {log.name}", errors))
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """The engine runs in this process too, so give it a server's treatment of memory."""
    gc.freeze()
    keep_freed_memory()
