"""The file of secrets under which the CSP's store is encrypted: one a line, the newest last."""

import secrets
from collections.abc import Iterable
from pathlib import Path

from crypte_common.errors import InvalidInput
from crypte_common.model import digest
from crypte_common.server.durable_files import move_durably

FINGERPRINT_LENGTH = 16
_SHORTEST = 32


def new_secret() -> bytes:
    return secrets.token_hex(32).encode()


def read_secrets(path: Path) -> dict[str, bytes]:
    """By their fingerprints."""
    lines = [line.strip() for line in path.read_bytes().splitlines()] if path.exists() else []
    if any(0 < len(line) < _SHORTEST for line in lines):
        raise InvalidInput(f"Each line of {path} must be {_SHORTEST} or more random characters.")
    return {digest("crypte secret", line)[:FINGERPRINT_LENGTH]: line for line in lines if line}


def write_secrets(path: Path, lines: Iterable[bytes]) -> None:
    """Call it in a write transaction, which keeps other processes from doing the same."""
    path = path.resolve()  # a link's target is what the operator keeps safe
    draft = path.with_name(f"{path.name}.draft")
    draft.touch(mode=0o600)
    draft.write_bytes(b"".join(line + b"\n" for line in lines))
    move_durably(draft, path)
