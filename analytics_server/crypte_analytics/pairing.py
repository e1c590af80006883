"""The command with which the AS's operator takes in what the CSP's operator has sent."""

import sys
from collections.abc import Callable

import typer

from crypte_analytics.settings import Settings
from crypte_common.certificates import as_text, fingerprints
from crypte_common.errors import InvalidInput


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
