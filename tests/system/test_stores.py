"""A server opens only a store that it understands, and erases from it what it is told to."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.captures import unsent_upload
from tests.support.data import PEOPLE, people
from tests.support.opened_keys import OpenedKeys, from_base64
from tests.support.searching import places_of
from tests.support.servers.server_process import ServerProcess


@pytest.fixture
def spare(servers, tmp_path):
    """Makes a further server, on a copy of a running server's store."""
    shutil.copytree(servers.csp.pairing, tmp_path / "pairing")
    made = []

    def make(name, store_of):
        made.append(server := ServerProcess(name, tmp_path))
        server.settings = getattr(servers, name).settings
        server.folder.mkdir()
        change(getattr(servers, store_of).database, "VACUUM INTO ?", str(server.database))
        return server

    yield make
    for server in made:
        server.close()


def change(path, statement, *parameters):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(statement, parameters)


def assert_refuses_its_store(server):
    before = server.stored()["dump"]
    server.launch()
    assert not server.configure()
    assert server.process.returncode == 1
    assert str(server.database).encode() in server.logged()
    assert b"Traceback" not in server.logged()
    assert server.stored()["dump"] == before


@pytest.mark.parametrize("name", ["analytics", "csp"])
def test_a_store_with_an_unknown_migration_is_refused(spare, name):
    server = spare(name, store_of=name)
    change(server.database, "UPDATE alembic_version SET version_num = 'from_the_future'")
    assert_refuses_its_store(server)
    assert b"newer release" in server.logged()


def test_the_analytics_server_refuses_the_csps_store(spare):
    assert_refuses_its_store(spare("analytics", store_of="csp"))


def test_a_file_that_is_no_store_is_refused(spare):
    server = spare("csp", store_of="csp")
    server.database.write_bytes(content := b"not a database, " * 100)
    server.launch()
    assert not server.configure()
    assert str(server.database).encode() in server.logged()
    assert b"Traceback" not in server.logged()
    assert server.database.read_bytes() == content


@pytest.mark.parametrize("replaced", [False, True], ids=["withdrawn", "replaced"])
def test_an_upload_that_no_longer_counts_leaves_the_disk(servers, replaced):
    analytics, dataset = servers.analytics, servers.new_dataset(PEOPLE, people(5))
    path, body = unsent_upload(dataset, people(64))
    upload_id = analytics.request("PUT", path, token=analytics.token, json=body).json()["id"]
    traces = [from_base64(text)[:32] for text in (body["totals"], body["last_part"]["planes"])]
    assert all(places_of(trace, analytics.stored()) for trace in traces)
    if replaced:
        dataset.upload(people(3), replace=upload_id)
    else:
        dataset.withdraw(upload_id)
    assert not any(places_of(trace, analytics.stored()) for trace in traces)


def test_the_keys_of_a_deleted_dataset_leave_the_disk(servers):
    dataset = servers.new_dataset(PEOPLE, people(5))
    keys = OpenedKeys(servers.csp, dataset)
    traces = keys.stored[16:48], keys.stored[-32:]
    assert all(places_of(trace, servers.csp.stored()) for trace in traces)
    dataset.delete()
    assert not any(places_of(trace, servers.csp.stored()) for trace in traces)
