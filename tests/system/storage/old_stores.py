"""Loads the dumps of an earlier release's stores, and moves them as an operator would."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import crypte
import crypte_analytics.app
import crypte_csp.app
from tests.support.csp_store import command
from tests.support.servers.deployment import Deployment

APPS = {"analytics": crypte_analytics.app, "csp": crypte_csp.app}


def load_dumps(dumps, root):
    """Makes `root` the state of both servers, from the folder of that name beside this file."""
    for name in APPS:
        (root / name).mkdir()
        with closing(sqlite3.connect(root / name / f"{name}.db")) as database:
            database.executescript((Path(__file__).with_name(dumps) / f"{name}.sql").read_text())
    (root / "csp" / "store.secret").write_text("this secret protects made-up rows only\n")
    return root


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
