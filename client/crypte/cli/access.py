"""The commands on tokens, and on what a profile trusts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer

import crypte
from crypte.cli.common import (
    DatasetArgument,
    Format,
    FormatOption,
    new_app,
    note,
    show,
    show_models,
)
lazy from crypte.connection.profile import Profile, load_profile
lazy from crypte_common.wire.certificates import fingerprints

token = new_app("Issue, widen and revoke tokens at the Analytics Server.")


@token.command("create")
def create_token(
    name: Annotated[str, typer.Argument(help="Who holds it. Uploads belong to this name.")],
    role: Annotated[Literal["owner", "analyst", "operator"], typer.Option()],
    datasets: Annotated[
        list[str] | None, typer.Option("--dataset", help="Repeat it for several.")
    ] = None,
    invitation: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a profile that holds the token.")
    ] = None,
    ahead: Annotated[bool, typer.Option("--ahead", help="A dataset does not exist yet.")] = False,
) -> None:
    """Print a new token, or write an invitation. The token cannot be shown again."""
    if invitation and invitation.exists():
        raise crypte.InvalidInput(f"{invitation} exists already.")
    with crypte.connect() as client:
        issued = client.create_token(name, role, datasets, ahead=ahead)
        if invitation is None:
            print(issued.token)
        else:
            try:
                client.profile.invitation(issued.token).save(invitation)
            except crypte.CrypteError:
                client.revoke_token(issued.id)  # nobody would ever hold it
                raise
            note(f"Wrote {invitation}. It holds the token, so send it privately.")
    note(f"Its id is {issued.id}.")


@token.command("list")
def list_tokens(form: FormatOption = Format.table) -> None:
    """List the tokens, without their secrets."""
    with crypte.connect() as client:
        show_models(client.tokens(), ["id", "name", "role", "datasets", "revoked"], form)


@token.command()
def add_dataset(token_id: str, dataset: DatasetArgument) -> None:
    """Let a live token use one more dataset."""
    with crypte.connect() as client:
        widened = client.add_to_token(token_id, dataset)
    note(f"The token of {widened.name} is now for: {', '.join(widened.datasets or ())}.")


@token.command()
def revoke(token_id: str) -> None:
    """Revoke a token at once."""
    with crypte.connect() as client:
        client.revoke_token(token_id)
    note(f"Revoked {token_id}.")


def trust(form: FormatOption = Format.table) -> None:
    """Show the addresses and certificates that the profile trusts. Nothing is sent."""
    show(["server", "address", "sha256"], list(_trusted(load_profile(None, {}))), form)
    note("These come from your profile. Confirm the CSP with its own operator's fingerprint.")


def _trusted(profile: Profile) -> Iterator[tuple[str, str, str]]:
    for server, url, roots in (
        ("AS", profile.analytics_url, profile.analytics_roots),
        ("CSP", profile.csp_url, profile.csp_roots),
    ):
        if url and url.lower().startswith("https:"):
            for fingerprint in fingerprints(roots) if roots else ["the system's roots"]:
                yield server, url, fingerprint
        elif url:
            yield server, url, "none: plain HTTP"
