"""Receipts, and the owner's own memory of what went up under which id.

That memory is how a file or its rows are recognised when they come again. No server gets any of it.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from crypte.files import FilePath, using_file
from crypte.owner.report import Report
from crypte_common.model import digest
from crypte_common.wire.datasets import StoredUpload


class ListedUpload(StoredUpload):
    """A stored upload, with the name of its file if it was sent from this machine."""

    file: str | None = None


class Receipt(ListedUpload):
    """A stored upload, with the report on reading its table."""

    duplicate: bool  # it had been uploaded before, and this is the earlier receipt
    report: Report


class History:
    """One owner's tries in one dataset. Each is written before anything is sent, so that even a
    lost reply is remembered."""

    def __init__(self, folder: Path | None, dataset_id: str, owner: str) -> None:
        self._folder, self._scope = _root(folder) / "v1", (dataset_id, owner)

    def ids(self, table_digest: str) -> list[str]:
        """Those that were tried for a file, or for its rows."""
        return self._read(table_digest).split()

    def add_id(self, table_digest: str, upload_id: str) -> None:
        self._write("a", upload_id + "\n", table_digest)

    def content(self, upload_id: str) -> list[str]:
        """The digests of the rows that were last tried under an id, one for each revision."""
        return self._read("content", upload_id).split()

    def set_content(self, upload_id: str, digests: Sequence[str]) -> None:
        self._write("w", " ".join(digests), "content", upload_id)

    def _read(self, *key: str) -> str:
        with using_file(path := self._folder / digest(*self._scope, *key)):
            return path.read_text() if path.exists() else ""

    def _write(self, mode: str, text: str, *key: str) -> None:
        with using_file(path := self._folder / digest(*self._scope, *key)):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with path.open(mode) as file:
                file.write(text)


class FileNames:
    def __init__(self, folder: Path | None) -> None:
        self._folder = _root(folder) / "names"

    def add(self, upload: StoredUpload, path: FilePath) -> None:
        """An upload keeps its first name."""
        with suppress(OSError):  # the upload has succeeded all the same
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (self._folder / _mark(upload)).open("xb") as file:
                file.write(os.fsencode(Path(path).name))

    def listed(self, upload: StoredUpload) -> ListedUpload:
        name = None
        with suppress(OSError):
            name = (self._folder / _mark(upload)).read_text("utf-8", errors="replace")
        return ListedUpload(**dict(upload), file=name)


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


def _root(folder: Path | None) -> Path:
    return folder or user_state_path("crypte") / "receipts"


def _mark(upload: StoredUpload) -> str:
    """The time tells it from any other upload under the same id."""
    return digest(upload.id, upload.owner, upload.received.isoformat())
