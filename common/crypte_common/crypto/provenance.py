"""Whose an upload is, and where it belongs."""

from collections.abc import Sequence
from dataclasses import dataclass

from crypte_common.model import digest

SALT_BYTES = 16


def sender_tag(owner: str, salt: bytes) -> str:
    """Stands for an owner's name in seals and proofs. Without the salt, the CSP cannot guess it."""
    return digest("crypte sender", owner, salt)


@dataclass(frozen=True)
class Provenance:
    """What an upload's seals and proof are bound to, so that no copy serves anyone else.

    The AS derives `sender` from the token that sent the upload. Uploads of format 1 have none.
    """

    dataset_id: str
    upload_id: str
    sender: str | None

    def digest(self, purpose: str, *more: str | bytes, before: Sequence[bytes] = ()) -> str:
        version, sender = (2, [self.sender]) if self.sender else (1, [])
        place = self.dataset_id, self.upload_id, *sender
        return digest(f"crypte {purpose} {version}", *before, *place, *more)

    def part_label(self, index: int, rows: int) -> bytes:
        return self.digest("rows", str(index), str(rows)).encode()
