"""The AS's own command on its store: `mirror`."""

from collections.abc import Callable
from contextlib import closing

import typer

from crypte_analytics.app import open_database
from crypte_analytics.mirror import Mirror
from crypte_analytics.passes import PassStore
from crypte_analytics.settings import Settings


def add_store_commands(cli: typer.Typer, load: Callable[[], Settings]) -> None:
    @cli.command()
    def mirror() -> None:
        """For a restored CSP: print the mirror of its ledgers, and send it every pass again."""
        with closing(open_database(load())) as database:
            PassStore(database).publish_again()
            for chain in Mirror(database).chains():
                print(chain.model_dump_json())
