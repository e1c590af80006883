"""Receipts, and the owner's own memory of which file went up under which id.

That memory is how a file is recognised when it comes again. The AS never gets a hash of it.
"""

import secrets
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from crypte.files import using_file
from crypte.owner.report import Report
from crypte_common.model import digest
from crypte_common.wire.datasets import StoredUpload


class Receipt(StoredUpload):
    """A stored upload, with the report on reading its table."""

    duplicate: bool  # the file had been uploaded before, and this is the earlier receipt
    report: Report


class FileHistory:
    """The ids that one owner has tried for one file in one dataset: a text file, one a line."""

    def __init__(self, folder: Path | None, dataset_id: str, owner: str, file_digest: str) -> None:
        root = folder or user_state_path("crypte") / "receipts"
        self._path = root / "v1" / digest(dataset_id, owner, file_digest)

    def ids(self) -> list[str]:
        with using_file(self._path):
            return self._path.read_text().split() if self._path.exists() else []

    def add_id(self) -> None:
        """Written before anything is sent, so that even a lost reply is remembered."""
        with using_file(self._path):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._path.open("a") as file:
                file.write(secrets.token_hex(16) + "\n")


class Withdrawals:
    """What this user has withdrawn from datasets of one name, should both servers forget it."""

    def __init__(self, dataset: str) -> None:
        self._path = user_state_path("crypte") / "withdrawals" / "v1" / dataset
        self._marks: set[str] = set()
        with suppress(OSError):
            self._marks.update(self._path.read_text(errors="replace").split())

    def __bool__(self) -> bool:
        return bool(self._marks)

    def __contains__(self, upload: StoredUpload) -> bool:
        return _mark(upload) in self._marks

    def add(self, upload: StoredUpload) -> None:
        if upload not in self:
            with suppress(OSError):  # the withdrawal has succeeded all the same
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with self._path.open("a") as file:
                    file.write(_mark(upload) + "\n")


def _mark(upload: StoredUpload) -> str:
    """The time tells it from any other upload under the same id."""
    return digest(upload.id, upload.owner, upload.received.isoformat())
