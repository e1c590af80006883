"""A full disk gives true replies and charges nothing, and room comes back by itself."""

import resource
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

import crypte
from benchmarks.harness import schema_of, table
from crypte_common.server.disk_space import stored_bytes
from tests.support.csp_store import CspStore
from tests.support.data import EXACT, PEOPLE, people, private_count
from tests.support.problems import problem_of
from tests.support.servers.deployment import Deployment
from tests.support.waiting import eventually

MB = 2**20
WIDE = {"a": 100, "b": 100, "c": 100}  # 600,000 rows take 22 MB


def ready(server):
    return server.request("GET", "/ready", token=None)


def count(servers, dataset):
    return servers.client.sql(private_count(dataset), epsilon=EXACT).value


def wide_count(dataset):
    """From the totals, since the number of rows is public and would read none of them."""
    return sum(number for _, number in dataset.group_by_count("a").laplace(EXACT).rows)


@pytest.fixture(params=["database", "folder"])
def cramped(request, tmp_path):
    deployment = Deployment(tmp_path)
    deployment.analytics.use_small_disk(12)
    if request.param == "folder":
        deployment.analytics.settings["rows_url"] = str(deployment.analytics.folder / "rows")
    with deployment:
        yield deployment


@pytest.mark.slow
def test_an_upload_that_does_not_fit_leaves_nothing_behind(cramped):
    dataset, disk = cramped.new_dataset(schema_of(WIDE)), cramped.analytics.disk
    kept = dataset.upload(table(1000, WIDE))
    with pytest.raises(crypte.Unavailable, match="Analytics Server's disk is full"):
        dataset.upload(table(600_000, WIDE))
    assert disk.used < MB
    assert ready(cramped.analytics).is_success
    assert wide_count(dataset) == 1000

    large = dataset.upload(table(150_000, WIDE))  # more than the room that it leaves
    later = dataset.upload(table(2000, WIDE))
    assert wide_count(dataset) == 153_000
    assert disk.used > 5 * MB
    (disk.view / "filler").write_bytes(bytes(11 * MB - disk.used))
    dataset.withdraw(large.id)
    disk.free()
    assert disk.used < MB
    dataset.withdraw(kept.id)
    assert wide_count(dataset) == later.rows


@pytest.mark.slow
def test_the_parts_of_a_killed_sender_go(cramped):
    dataset, analytics = cramped.new_dataset(schema_of(WIDE)), cramped.analytics
    with (
        cramped.client_to_analytics.filtering(lambda message: "DELETE" not in message.line),
        pytest.raises(crypte.Unavailable),
    ):
        dataset.upload(table(600_000, WIDE))
    assert analytics.disk.used > 4 * MB
    assert wide_count(dataset) == 0
    analytics.kill()
    earlier = (datetime.now(UTC) - timedelta(minutes=3)).isoformat()
    analytics.disk.execute(
        analytics.database.as_uri(), "UPDATE uploads SET received = ?", [earlier]
    )
    cramped.start()
    assert eventually(lambda: analytics.disk.used < MB)


@pytest.mark.parametrize("name", ["analytics", "csp"])
@pytest.mark.parametrize("kind", ["quota", pytest.param("tmpfs", marks=pytest.mark.slow)])
def test_a_full_disk_is_named_charges_nothing_and_passes(request, tmp_path, name, kind):
    if kind == "quota":
        servers = request.getfixturevalue("servers")
    else:
        servers = Deployment(tmp_path)
        getattr(servers, name).use_small_disk(12)
        request.addfinalizer(servers.__exit__)
        servers.start()
    server, dataset = getattr(servers, name), servers.new_dataset(PEOPLE, people(5))
    cause = {"analytics": "Analytics Server", "csp": "CSP"}[name] + "'s disk is full"
    assert count(servers, dataset) == 5
    with server.full_disk():
        refusal = servers.ask(private_count(dataset), 1)
        for reply in (refusal, ready(server), ready(servers.analytics)):
            assert cause in problem_of(reply, 503)["detail"]
    assert len(servers.charges(dataset)) == 1
    assert ready(server).is_success
    assert ready(servers.analytics).is_success
    assert count(servers, dataset) == 5


def test_the_reply_to_a_withdrawal_on_a_full_disk_is_true(servers):
    dataset, analytics = servers.new_dataset(PEOPLE), servers.analytics
    path = f"/v1/datasets/{dataset.name}/uploads/{dataset.upload(people(5)).id}"
    with analytics.full_disk():
        refusal = analytics.request("DELETE", path, token=analytics.token)
    assert "disk is full" in problem_of(refusal, 503)["detail"]
    assert count(servers, dataset) == 5


def test_an_erasure_that_fails_is_owed_and_not_raised(tmp_path):
    with closing(CspStore(tmp_path, None)) as store:
        store.execute("CREATE TABLE notes AS SELECT zeroblob(4000000) AS note")
        store.execute("DELETE FROM notes")
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
        try:
            store.database.erase_deleted()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert store.database.owes_erasure
        store.database.erase_deleted()
        assert not store.database.owes_erasure
        assert stored_bytes(store.settings.sqlite_file) < MB


def test_deleted_rows_leave_the_files_even_without_room_to_zero_them(tmp_path, monkeypatch):
    monkeypatch.setattr("crypte_common.server.disk_space.free_bytes", lambda _: MB)

    def copies(word):
        return sum(file.read_bytes().count(word) for file in tmp_path.glob("csp.db*"))

    with closing(CspStore(tmp_path, None)) as store:
        store.execute("CREATE TABLE notes (note TEXT)")
        for word in ("forget", "remain") * 3:
            store.execute(f"INSERT INTO notes SELECT replace(hex(zeroblob(99999)), '00', '{word}')")
        assert copies(b"forget")
        store.execute("DELETE FROM notes WHERE note LIKE 'forget%'")
        store.database.erase_deleted()
        assert not copies(b"forget")
        assert store.execute("SELECT note FROM notes") == [("remain" * 99999,)] * 3


def test_the_store_of_an_earlier_release_gives_its_free_pages_back(tmp_path):
    with closing(sqlite3.connect(tmp_path / "csp.db")) as old:
        old.executescript("CREATE TABLE t AS SELECT zeroblob(4000000); DROP TABLE t")
    with closing(CspStore(tmp_path, None)) as store:
        store.database.erase_deleted()
        assert stored_bytes(store.settings.sqlite_file) < MB
