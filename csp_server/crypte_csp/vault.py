"""Encryption at rest for the CSP's keys and shares, each bound to its row."""

import secrets
from collections.abc import Iterable
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import Connection, insert, select, update

from crypte_common.errors import CrypteError, InvalidInput, Unavailable
from crypte_common.model import digest
from crypte_common.server.database import Database
from crypte_common.server.durable_files import move_durably

_NONCE_BYTES = 12
# Each table's encrypted column, and the columns that its value is bound to.
_ENCRYPTED = {
    "periods": ("keys", ("id",)),
    "ledger": ("share", ("dataset_id", "query_id")),  # of an index, it is the key to the labels
    "index_blocks": ("share", ("dataset_id", "index_id", "number")),
    "task_shares": ("share", ("attempt", "run")),
}


class Vault:
    """The store names its one secret by a fingerprint, so every process follows a rotation."""

    def __init__(self, database: Database, file: Path) -> None:
        self._database, self._file, self._table = database, file, database.tables["vault"]
        self._in_use = select(self._table.c.fingerprint)
        self._ciphers: dict[str, AESGCM] = {}
        with database.writing() as connection:
            if connection.scalar(self._in_use) is None:
                if not read_secrets(file):
                    write_secrets(file, [new_secret()])
                connection.execute(insert(self._table).values(fingerprint=self._newest()))
            if (fingerprint := connection.scalar(self._in_use)) not in read_secrets(file):
                raise InvalidInput(
                    f"The store is encrypted under the secret with the fingerprint {fingerprint}, "
                    f"which is not in {file}. Put it back there, or set CRYPTE_CSP_SECRET_FILE."
                )
            self._cipher(fingerprint)

    def encrypt(self, writing: Connection, value: bytes, table: str, *row: object) -> bytes:
        fingerprint: str = writing.execute(self._in_use).scalar_one()
        nonce = secrets.token_bytes(_NONCE_BYTES)
        encrypted = self._cipher(fingerprint).encrypt(nonce, value, _binding(table, row))
        return fingerprint.encode() + nonce + encrypted

    def decrypt(self, stored: bytes, table: str, *row: object) -> bytes:
        cipher = self._cipher(stored[:FINGERPRINT_LENGTH].decode(errors="replace"))
        rest = memoryview(stored)[FINGERPRINT_LENGTH:]
        try:
            return cipher.decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], _binding(table, row))
        except InvalidTag:
            raise CrypteError(f"A row of the CSP's table {table} has been altered.") from None

    def rotate(self, keep_file: bool) -> str:
        """Returns the new fingerprint. At every step, the file has the secret that is in use."""
        with self._database.writing() as connection:
            if not keep_file:
                write_secrets(self._file, [*read_secrets(self._file).values(), new_secret()])
            if (fingerprint := self._newest()) == connection.scalar(self._in_use):
                raise InvalidInput(
                    f"Add the new secret to {self._file} first: its last line is already in use."
                )
            connection.execute(update(self._table).values(fingerprint=fingerprint))
            for table in _ENCRYPTED:
                self._encrypt_anew(connection, table)
        if not keep_file:
            with self._database.writing() as connection:
                in_use = connection.execute(self._in_use).scalar_one()
                write_secrets(self._file, [read_secrets(self._file)[in_use]])
        self._database.erase_deleted()
        return fingerprint

    def _encrypt_anew(self, connection: Connection, name: str) -> None:
        table, (column, bound_to) = self._database.tables[name], _ENCRYPTED[name]
        rows = select(*{*table.primary_key, *table.c[bound_to]}).where(table.c[column].is_not(None))
        # A value at a time: index blocks are large.
        for own in connection.execute(rows).mappings().all():
            row = [own[each] for each in bound_to]
            stored = connection.execute(select(table.c[column]).filter_by(**own)).scalar_one()
            fresh = self.encrypt(connection, self.decrypt(stored, name, *row), name, *row)
            connection.execute(update(table).filter_by(**own).values({column: fresh}))

    def _newest(self) -> str:
        return list(read_secrets(self._file))[-1]

    def _cipher(self, fingerprint: str) -> AESGCM:
        if fingerprint not in self._ciphers:
            if (secret := read_secrets(self._file).get(fingerprint)) is None:
                raise Unavailable("The CSP's secret file lacks the secret that its store needs.")
            self._ciphers[fingerprint] = AESGCM(bytes.fromhex(digest("crypte store key", secret)))
        return self._ciphers[fingerprint]


def _binding(table: str, row: tuple[object, ...]) -> bytes:
    label = "datasets" if table == "periods" else table  # where the keys were first kept
    return digest(label, *map(str, row)).encode()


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
