"""Blocks as objects in a folder or an object store, through fsspec.

Each object is encrypted under a key of its own, which stays in the database. So the store can
neither read nor alter a block, and whatever copies it keeps are useless once the key is deleted.
"""

import errno
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from crypte_common.errors import InvalidInput, Unavailable, missing_extra
from crypte_common.server.durable_files import flush

MARKER = "crypte-rows"
"""The object that says whose store this is."""

_NONCE = bytes(12)  # a key encrypts one block only
_FORMAT = b"crypte object 1"
_REMOVALS_AT_ONCE = 16


@dataclass(frozen=True, repr=False)
class BlockRef:
    """What the database holds of a block: the block itself, or the key and name of its object."""

    value: bytes
    name: str | None = None


class LostObject(Exception):
    """Its argument names an object that is missing or altered."""


class Objects:
    def __init__(self, url: str) -> None:
        try:
            from fsspec import url_to_fs
            from fsspec.implementations.local import LocalFileSystem
        except ImportError:
            raise missing_extra("ROWS_URL", "dask") from None
        try:
            self._files, self._root = url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise InvalidInput(f"Cannot open ROWS_URL: {error}") from None
        self.folder = Path(self._root) if isinstance(self._files, LocalFileSystem) else None
        self.url: str = self._root if self.folder else url  # the same from any directory

    def find(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return bytes(self._files.cat_file(self._path(name)))
        return None

    def write(self, name: str, data: bytes) -> None:
        if self.folder:  # fsspec would not wait for the disk
            (path := Path(self._path(name))).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_bytes(data)
            flush(path)
        else:
            self._files.pipe_file(self._path(name), data)

    def encrypt(self, name: str, block: bytes) -> BlockRef:
        key = AESGCM.generate_key(256)
        with _reaching_the_store():
            self.write(name, AESGCM(key).encrypt(_NONCE, block, _FORMAT))
        return BlockRef(key, name)

    def decrypt(self, keys: dict[str, bytes]) -> dict[str, bytes]:
        with _reaching_the_store():
            # Unlike `cat`, this expands no pattern in a path.
            paths = list(map(self._path, keys))
            found = self._files.cat_ranges(paths, None, None, on_error="return")
            for data in found:
                if isinstance(data, Exception) and not isinstance(data, FileNotFoundError):
                    raise data
            if any(isinstance(data, Exception) for data in found) and not self.find(MARKER):
                raise FileNotFoundError(f"{MARKER} is not there: is the store mounted?")
        return {name: _open(name, keys[name], data) for name, data in zip(keys, found, strict=True)}

    def remove(self, names: Sequence[str]) -> None:
        def remove_one(name: str) -> None:
            with suppress(FileNotFoundError):
                self._files.rm_file(self._path(name))

        with ThreadPoolExecutor(_REMOVALS_AT_ONCE) as pool:
            list(pool.map(remove_one, names))

    def _path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}"


def _open(name: str, key: bytes, data: bytes | FileNotFoundError) -> bytes:
    if not isinstance(data, FileNotFoundError):
        with suppress(InvalidTag):
            return AESGCM(key).decrypt(_NONCE, data, _FORMAT)
    raise LostObject(name)


@contextmanager
def _reaching_the_store() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each of fsspec's backends has errors of its own
        logging.getLogger("crypte.store").error("The row store failed: %r", error)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise Unavailable("The disk of the server's row store is full.") from None
        raise Unavailable("The server cannot use its row store; its log has the cause.") from None


objects_at = cache(Objects)


def read_blocks(url: str | None, stored: Sequence[BlockRef]) -> list[bytes]:
    keys = {each.name: each.value for each in stored if each.name}
    blocks = objects_at(url).decrypt(keys) if url and keys else {}
    return [blocks[each.name] if each.name else each.value for each in stored]
