"""The AS's own commands: `pair` and `mirror`."""

import sys
from collections.abc import Callable
from contextlib import closing

import typer

from crypte_analytics.app import open_database
from crypte_analytics.csp.passes import PassStore
from crypte_analytics.settings import Settings
from crypte_analytics.store.ledger_mirror import Mirror
from crypte_common.errors import InvalidInput
from crypte_common.wire.certificates import as_text, fingerprints


def add_pair_command(cli: typer.Typer, load: Callable[[], Settings]) -> None:
    @cli.command()
    def pair() -> None:
        """Read the credential and then the CSP's certificate from stdin; print its fingerprint."""
        settings = load()
        credential, begin, rest = sys.stdin.read().partition("-----BEGIN")
        if len(credential.split()) != 1 or not begin:
            raise InvalidInput("Give the credential on stdin, followed by the CSP's certificate.")
        certificate = as_text(begin + rest)
        settings.pairing_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        settings.csp_certificate_file.write_text(certificate)
        settings.credential_file.write_text(credential.strip())
        print(*fingerprints(certificate), sep="\n")


def add_store_commands(cli: typer.Typer, load: Callable[[], Settings]) -> None:
    @cli.command()
    def mirror() -> None:
        """For a restored CSP: print the mirror of its ledgers, and send it every pass again."""
        with closing(open_database(load())) as database:
            PassStore(database).publish_again()
            for chain in Mirror(database).chains():
                print(chain.model_dump_json())
