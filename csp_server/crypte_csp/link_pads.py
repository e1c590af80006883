"""The pad under which the AS stores a result of linking."""

import hmac
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from crypte_common.encoding.masked_rows import Planes, pad
from crypte_common.errors import InvalidInput
from crypte_common.model import digest
from crypte_common.wire.orders import Stored
from crypte_csp.keys import Keys

_RANDOM_BYTES = 16


@dataclass(frozen=True, repr=False)
class LinkPad:
    seed: bytes

    @classmethod
    def of(cls, key: str, of_periods: Iterable[Keys]) -> Self:
        """Once any of the periods is dropped, no copy of the result can be read."""
        return cls(digest("crypte link pad", key, *(x.unsealing for x in of_periods)).encode())

    def new_nonce(self) -> bytes:
        return self._tagged(secrets.token_bytes(_RANDOM_BYTES))

    def of_block(self, stored: Stored, planes: int, rows: int) -> Planes:
        """Under another result's pad, shares would be random rows, and nothing would show it."""
        if not hmac.compare_digest(stored.nonce, self._tagged(stored.nonce[:_RANDOM_BYTES])):
            raise InvalidInput("The order names a link that was made for other rows or keys.")
        return pad(self.seed, stored.block.to_bytes(8) + stored.nonce, planes, rows)

    def _tagged(self, random: bytes) -> bytes:
        return random + hmac.digest(self.seed, random, "sha256")[:_RANDOM_BYTES]


@dataclass(frozen=True, repr=False)
class AddedPlanes:
    """Those that linking has given to each block of a scan."""

    pad: LinkPad
    count: int
    are_all: bool  # a table of people has no use for the rows' own planes
