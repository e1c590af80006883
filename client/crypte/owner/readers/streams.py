"""A file's bytes, unpacked in memory as they are read if the file is compressed."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, ZipInfo

from crypte_common.errors import InvalidInput

_ALWAYS_UNPACKED = 2**28
_MOST_EXPANSION = 200
_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": lambda file: (archive := ZipFile(file)).open(_only_file(archive)),
}
# zipfile raises RuntimeError for a password, or for a method that it lacks.
_DAMAGE = (OSError, EOFError, RuntimeError, BadZipFile, lzma.LZMAError, zlib.error)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _UNPACKERS


def inner_suffix(path: Path) -> str:
    """`.csv` for `a.csv`, for `a.csv.gz`, and for an archive that holds `a.csv`."""
    name = path.stem if is_compressed(path) else path.name
    if path.suffix.lower() == ".zip":
        with _unpacking(path), ZipFile(path) as archive:
            name = _only_file(archive).filename
    return PurePosixPath(name).suffix.lower()


def check_expansion(path: Path, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(_ALWAYS_UNPACKED, _MOST_EXPANSION * path.stat().st_size):
        raise InvalidInput(
            f"{path} unpacks to over {_MOST_EXPANSION} times its size. If you trust it, give its "
            "table as a file that is not compressed."
        )


@contextmanager
def open_bytes(path: Path) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
    """The bytes, and a function that tells how much of the file has been read."""
    size = max(path.stat().st_size, 1)
    with path.open("rb") as file:
        stream: IO[bytes] = file
        if is_compressed(path):
            with _unpacking(path):
                stream = io.BufferedReader(_Limited(path, _UNPACKERS[path.suffix.lower()](file)))
        yield stream, lambda: file.tell() / size


class _Limited(io.RawIOBase):
    def __init__(self, path: Path, unpacked: io.BufferedIOBase) -> None:
        self._path, self._unpacked = path, unpacked

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _unpacking(self._path):
            count = self._unpacked.readinto(buffer)
        check_expansion(self._path, self._unpacked.tell())
        return count


@contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InvalidInput(f"{path} cannot be unpacked: {error}.") from None


def _only_file(archive: ZipFile) -> ZipInfo:
    files = [
        entry
        for entry in archive.infolist()
        if not entry.is_dir() and not PurePosixPath(entry.filename).name.startswith(("._", ".DS_"))
    ]
    if len(files) != 1:
        raise InvalidInput(
            f"{archive.filename} holds {len(files)} files. Unpack it, and give the table itself."
        )
    return files[0]
