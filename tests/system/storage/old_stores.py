"""Loads the dumps of an earlier release's stores, and moves them as an operator would."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import crypte
import crypte_analytics.app
import crypte_csp.app
from tests.support.csp_store import command
from tests.support.plaintext import plaintext
from tests.support.servers.deployment import Deployment
from tests.system.test_against_sqlite import check

APPS = {"analytics": crypte_analytics.app, "csp": crypte_csp.app}


def load_dumps(dumps, root):
    """Makes `root` the state of both servers, from the folder of that name beside this file."""
    for name in APPS:
        (root / name).mkdir()
        with closing(sqlite3.connect(root / name / f"{name}.db")) as database:
            database.executescript((Path(__file__).with_name(dumps) / f"{name}.sql").read_text())
    (root / "csp" / "store.secret").write_text("this secret protects made-up rows only\n")
    return root


def assert_is_one_period_and_can_be_revised(client, name, rows, new_row):
    """`rows` are those that it holds. They get NULL in a column that `new_row` is first to have."""
    dataset = client.dataset(name)
    before, ledger = dataset.info(), dataset.ledger()
    assert (before.periods, before.earlier_schemas, before.segment().id) == ((), (), before.id)
    with pytest.raises(crypte.InvalidInput, match="made without periods"):
        dataset.open_period("next")

    schema = json.loads(before.definition.canonical())
    schema["columns"]["grade"] = {"range": [1, 3]}
    dataset.revise(schema)
    dataset.upload([added := new_row | {"grade": 2}])
    after, longer = dataset.info(), dataset.ledger()
    assert (after.budget, after.key_fingerprint) == (before.budget, before.key_fingerprint)
    assert longer.entries[:-1] == ledger.entries
    assert longer.entries[-1].kind == "revision"
    longer.verify(ledger.entries[-1].head)

    truth = plaintext("t", schema["columns"], [*(row | {"grade": None} for row in rows), added])
    for columns in (["grade"], ["sex", "age"], ["sex", "country", "grade"]):
        query = "SELECT {0}, COUNT(*) FROM {{}} GROUP BY {0}".format(", ".join(columns))
        check(client, dataset, truth, query, len(columns))


def moved_to_postgres(root, postgres):
    """Servers that are yet to be started. On the way, no database may hide the other."""
    servers = Deployment(root, postgres.new_database)
    for server in (servers.analytics, servers.csp):
        app, backup = APPS[server.name], root / f"{server.name}.backup"
        own = {"csp_url": ""} if server is servers.analytics else {}
        before, after = (
            app.Settings(state_dir=server.folder, pairing_dir=root, database_url=url, **own)
            for url in (None, server.database_url)
        )
        with pytest.raises(crypte.InvalidInput, match="would hide"):
            app.open_database(after)
        command(before, "backup", backup)
        with pytest.raises(crypte.Conflict, match="Move it away"):
            command(after, "restore", backup, open_database=app.open_database)
        server.database.unlink()
        command(after, "restore", backup, open_database=app.open_database)
        assert not list(server.folder.glob("*.db*")) + list(server.folder.glob(".*draft*"))
    return servers
