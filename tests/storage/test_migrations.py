"""Stores that an earlier release wrote open whole.

`format_1/` holds dumps of both, from revisions analytics_1 and csp_1: two uploads of made-up rows
and a withdrawn one, an index, an answer and an allowance.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import crypte
import crypte_analytics.app
import crypte_csp.app
from tests.queries.test_against_sqlite import check
from tests.storage.csp_store import command
from tests.support.data import PEOPLE, people
from tests.support.deployment import Deployment
from tests.support.plaintext import plaintext

APPS = {"analytics": crypte_analytics.app, "csp": crypte_csp.app}


@pytest.fixture
def format_1(tmp_path):
    for name in APPS:
        (tmp_path / name).mkdir()
        with closing(sqlite3.connect(tmp_path / name / f"{name}.db")) as database:
            database.executescript(
                (Path(__file__).with_name("format_1") / f"{name}.sql").read_text()
            )
    (tmp_path / "csp" / "store.secret").write_text("this secret protects made-up rows only\n")
    return tmp_path


def assert_whole(client):
    dataset = client.dataset("people")
    assert client.answer("stored").rows == (("Female", -367), ("Male", 211))
    assert str(dataset.budget().spent) == "20.01"
    assert [entry.kind for entry in dataset.ledger().entries] == ["index", "query", "allowance"]
    assert [upload.withdrawn for upload in dataset.uploads()] == [False, True, False]
    dataset.upload(people(9))
    dataset.set_allowance("newcomer", 1)
    truth = plaintext("t", PEOPLE["columns"], people(70) + people(7) + people(9))
    indexed = "SELECT age, COUNT(*) FROM {} WHERE country = 'Peru' GROUP BY age"
    assert client.explain(indexed.format("people"), epsilon=1).indexes == ("country",)
    scan = "SELECT sex, country, COUNT(*) FROM {} GROUP BY sex, country"
    assert [check(client, dataset, truth, *q) for q in [(indexed, 1), (scan, 2)]] == ["scan"] * 2
    assert check(client, dataset, truth, "SELECT age, COUNT(*) FROM {} GROUP BY age", 1)


def test_format_1(format_1):
    with crypte.local(format_1) as client:
        assert_whole(client)


def test_format_1_moves_to_postgres_and_is_not_hidden_by_it(format_1, postgres):
    servers = Deployment(format_1, postgres.new_database)
    for server in (servers.analytics, servers.csp):
        app, backup = APPS[server.name], format_1 / f"{server.name}.backup"
        own = {"csp_url": ""} if server is servers.analytics else {}
        before, after = (
            app.Settings(state_dir=server.folder, pairing_dir=format_1, database_url=url, **own)
            for url in (None, server.database_url)
        )
        with pytest.raises(crypte.InvalidInput, match="would hide"):
            app.open_database(after)
        command(before, "backup", backup)
        with pytest.raises(crypte.Conflict, match="Move it away"):
            command(after, "restore", backup, open_database=app.open_database)
        server.database.unlink()
        command(after, "restore", backup, open_database=app.open_database)
        assert not list(server.folder.glob("*.db*")) + list(server.folder.glob(".draft*"))
    with servers:
        assert_whole(servers.client)
