"""Backing up and restoring the servers of a deployment, with their own commands."""

from contextlib import closing

import crypte_analytics.app
from crypte_analytics.store.ledger_mirror import Mirror
from tests.support.csp_store import command, settings_for


def analytics_settings(folder, url):
    return crypte_analytics.app.Settings(
        state_dir=folder, pairing_dir=folder, csp_url="", database_url=url
    )


def run(server, *arguments, stdin=None):
    """In this process, which spares the start of another."""
    if server.name == "csp":
        return command(settings_for(server.folder, server.database_url), *arguments, stdin=stdin)
    settings = analytics_settings(server.folder, server.database_url)
    return command(settings, *arguments, open_database=crypte_analytics.app.open_database)


def back_up(server, folder):
    run(server, "backup", file := folder / f"{server.name}-{len(list(folder.iterdir()))}")
    return file


def restore(server, backup, new_database=lambda: None):
    """It leaves the server down."""
    server.kill()
    server.database_url = new_database()
    for file in server.folder.glob("*.db*"):
        file.unlink()
    run(server, "restore", backup)


def mirror_of(analytics):
    settings = analytics_settings(analytics.folder, analytics.database_url)
    with closing(crypte_analytics.app.open_database(settings)) as database:
        return "\n".join(chain.model_dump_json() for chain in Mirror(database).chains())


def recover(csp, text):
    return run(csp, "recover", "-", stdin=text)
