"""The CSP's own commands on its store: `rotate` and `recover`."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Annotated

import typer

from crypte_common.accounting.chain import Chain, Ledger
from crypte_common.errors import InvalidInput
from crypte_common.model import validating
from crypte_csp.app import Settings, open_database, open_vault
from crypte_csp.recovery import Recovery

_KEEP_FILE = "Move to the secret on the file's last line, and leave the file as it is."
_MIRROR = "What `crypte-analytics mirror` or `crypte ledger --format json` printed; - for stdin."


def add_store_commands(cli: typer.Typer, load: Callable[[], Settings]) -> None:
    @cli.command()
    def rotate(
        keep_file: Annotated[bool, typer.Option("--keep-file", help=_KEEP_FILE)] = False,
    ) -> None:
        """Encrypt the store under a new secret. The server may be running."""
        with closing(open_database(settings := load())) as database:
            fingerprint = open_vault(settings, database).rotate(keep_file)
        print(f"The store is now under the secret with the fingerprint {fingerprint}.")
        print("Save that secret and take a backup: earlier backups need the earlier secret.")

    @cli.command()
    def recover(mirror: Annotated[typer.FileBinaryRead, typer.Argument(help=_MIRROR)]) -> None:
        """After a restore: take the missing ledger entries from the AS's mirror, or an export."""
        with validating("mirror or export"):
            chains = list(_chains_in(mirror.read()))
        with closing(open_database(load())) as database:
            for chain in chains:
                print(Recovery(database).take(chain))
        if not chains:
            print("The mirror is empty.")


def _chains_in(content: bytes) -> Iterator[Chain]:
    """JSON documents, one after another. An export may have been indented, or saved as UTF-16."""
    try:
        text = content.decode(json.detect_encoding(content))
        while text := text.lstrip():
            fields, end = json.JSONDecoder().raw_decode(text)
            kind = Ledger if isinstance(fields, dict) and "budget" in fields else Chain
            yield kind.model_validate_json(text[:end])
            text = text[end:]
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInput(f"Invalid mirror or export: it is not JSON ({error}).") from None
