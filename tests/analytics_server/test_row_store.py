"""Blocks of rows as objects, with a folder for each server."""

from contextlib import closing

import pytest

import crypte
from crypte_common.server.objects import BlockRef, objects_at, read_blocks
from crypte_common.server.row_store import RowStore
from tests.support.captures import unsent_upload
from tests.support.csp_store import CspStore
from tests.support.data import AMPLE_BUDGET, EXACT, PEOPLE, people
from tests.support.plaintext import plaintext
from tests.support.problems import problem_of
from tests.support.servers.deployment import Deployment
from tests.system.test_against_sqlite import check

SCAN = "SELECT age, COUNT(*) FROM {} WHERE country = 'Peru' GROUP BY age"


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """The AS has an upload from before it got a row store."""
    deployment = Deployment(root := tmp_path_factory.mktemp("row-store"))
    deployment.csp.settings["rows_url"] = str(root / "csp rows [1]")
    with deployment:
        deployment.earlier = deployment.new_dataset(PEOPLE, people(40))
        deployment.analytics.kill()
        deployment.analytics.settings["rows_url"] = f"file://{root}/analytics-rows"
        deployment.start()
        deployment.folders = root / "analytics-rows", root / "csp rows [1]"
        yield deployment


def objects(folder):
    return {path for path in folder.iterdir() if path.name != "crypte-rows"}


def truth(*counts):
    return plaintext("t", PEOPLE["columns"], [row for count in counts for row in people(count)])


def test_rows_in_the_database_and_in_the_store_are_scanned_together(servers):
    before = objects(servers.folders[0])
    servers.earlier.upload(people(25))
    [added] = objects(servers.folders[0]) - before
    assert added.stat().st_mode & 0o777 == 0o600
    assert check(servers.client, servers.earlier, truth(40, 25), SCAN, 1) == "scan"


def test_each_server_keeps_its_own_half_of_an_index_and_erases_it(servers):
    servers.new_dataset(PEOPLE, people(1)).delete()  # sweeps up what earlier tests have dropped
    client, before = servers.client, list(map(objects, servers.folders))
    dataset = client.create_dataset("own", PEOPLE, budget=AMPLE_BUDGET, delta="0.01", key_bits=2048)
    receipt = dataset.upload(people(700))
    dataset.create_index("country", epsilon=20, delta="0.001")
    assert [len(objects(f) - old) for f, old in zip(servers.folders, before, strict=True)] == [2, 1]
    assert servers.csp.run("rotate").returncode == 0
    assert client.explain(SCAN.format("own"), epsilon=1).indexes == ("country",)
    assert check(client, dataset, truth(700), SCAN, 1) == "scan"
    dataset.withdraw(receipt)
    assert objects(servers.folders[0]) == before[0]
    dataset.delete()
    assert objects(servers.folders[1]) == before[1]


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[::-1], None])
def test_a_damaged_object_is_an_error_and_never_a_wrong_answer(servers, damage):
    before = objects(servers.folders[0])
    dataset = servers.new_dataset(PEOPLE)
    receipt = dataset.upload(people(30))
    [path] = objects(servers.folders[0]) - before
    whole = path.read_bytes()
    for _ in ("its check", "a scan"):
        path.write_bytes(damage(whole)) if damage else path.unlink()
        problem = problem_of(servers.ask(SCAN.format(dataset.name), 1), 500)
        assert path.name in problem["detail"]
        assert receipt.id in problem["detail"]
        path.write_bytes(whole)
        assert dataset.count().explain(epsilon=1).dataset_rows == 30
    assert dataset.budget().spent == 0
    assert check(servers.client, dataset, truth(30), SCAN, 1) == "scan"


def test_a_repeated_upload_counts_once(servers):
    dataset, analytics = servers.new_dataset(PEOPLE), servers.analytics
    (path, body), before = unsent_upload(dataset, people(14)), objects(servers.folders[0])
    for _ in range(2):
        analytics.request("PUT", path, token=analytics.token, json=body).raise_for_status()
    answer = servers.client.sql(SCAN.format(dataset.name), epsilon=EXACT)
    assert sum(count for _, count in answer.rows) == 2
    assert len(objects(servers.folders[0]) - before) == 1


@pytest.mark.parametrize("side", [0, 1], ids=["AS", "CSP"])
def test_an_index_that_lost_an_object_gives_way_to_a_full_scan(servers, side):
    client, name = servers.client, f"lossy{side}"
    dataset = client.create_dataset(name, PEOPLE, budget=AMPLE_BUDGET, delta="0.01", key_bits=2048)
    dataset.upload(people(700))
    before = objects(servers.folders[side])
    dataset.create_index("country", epsilon=20, delta="0.001")
    (objects(servers.folders[side]) - before).pop().unlink()
    assert check(client, dataset, truth(700), SCAN, 1) == "scan"
    assert not client.explain(SCAN.format(name).replace("Peru", "Cuba"), epsilon=1).indexes


@pytest.fixture
def store(tmp_path):
    with closing(CspStore(tmp_path / "csp", None, rows_url=str(tmp_path / "rows"))) as store:
        yield store


def opened(store, rows_url):
    settings = type(store.settings)(**dict(store.settings) | {"rows_url": rows_url})
    return RowStore(store.database, settings)


def test_the_two_servers_cannot_share_a_store(servers, store):
    with pytest.raises(crypte.InvalidInput, match="other server's"):
        opened(store, str(servers.folders[0]))


def test_a_server_does_not_start_without_its_own_store(store, tmp_path):
    opened(store, str(tmp_path / "rows"))
    with closing(CspStore(tmp_path / "stranger", None)) as stranger:
        opened(stranger, str(tmp_path / "another's"))
    for wrong in (None, str(tmp_path / "not mounted"), str(tmp_path / "another's")):
        with pytest.raises(crypte.InvalidInput, match="Set ROWS_URL"):
            opened(store, wrong)
    opened(store, str((tmp_path / "rows").rename(tmp_path / "moved")))


def test_a_sweep_removes_only_its_own_objects_and_none_in_the_writing(store, tmp_path):
    rows = RowStore(store.database, store.settings)
    (foreign := tmp_path / "rows" / "notes.txt").write_text("the operator's")
    with rows.putting(b"one", "a test") as writing, rows.putting(b"two", "a test") as stranded:
        store.execute(f"UPDATE objects SET until = '2001' WHERE name = '{stranded.name}'")
        with pytest.raises(crypte.Unavailable), store.database.writing() as connection:
            rows.attach(connection, stranded)
        rows.erase_deleted()
        assert objects(tmp_path / "rows") == {foreign, tmp_path / "rows" / writing.name}
    assert {path.name for path in (tmp_path / "rows").iterdir()} == {"crypte-rows", "notes.txt"}


def test_an_object_store_gets_only_ciphertext(store):
    url, block = "memory://bucket/prefix", b"a share of some rows"
    with opened(store, url).putting(block, "a test") as stored:
        assert block not in objects_at(url).find(stored.name)
        assert read_blocks(url, [stored]) == [block]


def test_a_store_that_is_not_mounted_has_lost_nothing(tmp_path):
    with pytest.raises(crypte.Unavailable, match="cannot use its row store"):
        read_blocks(str(tmp_path), [BlockRef(bytes(32), "name")])


def test_an_unknown_kind_of_store_is_named(store):
    with pytest.raises(crypte.InvalidInput, match="Protocol not known: nosuch"):
        opened(store, "nosuch://bucket")
