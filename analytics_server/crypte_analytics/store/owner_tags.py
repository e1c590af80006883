"""How a restored AS learns whose an upload was, from a journal that must not tell the CSP.

A tag is a digest of the owner's name, under a pad that comes from the upload's id and a secret of
the AS's store. The secret is made at the first start, so every later backup has it.
"""

import secrets

from sqlalchemy import Connection, insert, select

from crypte_common.model import digest
from crypte_common.server.database import Database

UNKNOWN_OWNER = "(unknown owner)"  # the store that made the tag had another secret
_STAND_IN = "(owner without a token) "
_DIGITS = 32


def stand_in(owner: str) -> str:
    """What an upload has for an owner whose token was lost with it."""
    return owner if owner.startswith(_STAND_IN) else _STAND_IN + digest("owner", owner)[:_DIGITS]


class OwnerTags:
    def __init__(self, database: Database) -> None:
        table, self._tokens = database.tables["owner_secret"], database.tables["tokens"]
        with database.writing() as connection:
            if (secret := connection.scalar(select(table.c.secret))) is None:
                connection.execute(insert(table).values(secret=(secret := secrets.token_hex(32))))
        self._secret: str = secret
        self._prefix = digest("crypte owner secret", secret)[:8]

    def tag(self, dataset_id: str, upload_id: str, owner: str) -> str | None:
        if owner == UNKNOWN_OWNER:
            return None
        return self._prefix + self._padded(dataset_id, upload_id, stand_in(owner)[-_DIGITS:])

    def names(self, connection: Connection) -> dict[str, str]:
        """By their stand-ins."""
        return {stand_in(name): name for name in connection.scalars(select(self._tokens.c.name))}

    def stand_in_of(self, dataset_id: str, upload_id: str, tag: str | None) -> str:
        if not (tag and tag.startswith(self._prefix)):
            return UNKNOWN_OWNER
        return _STAND_IN + self._padded(dataset_id, upload_id, tag[-_DIGITS:])

    def _padded(self, dataset_id: str, upload_id: str, digits: str) -> str:
        pad = digest("crypte owner tag", self._secret, dataset_id, upload_id)[:_DIGITS]
        return f"{int(pad, 16) ^ int(digits, 16):0{_DIGITS}x}"
