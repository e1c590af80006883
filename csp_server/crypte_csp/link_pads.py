"""The pad under which the AS stores a result of linking."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from crypte_common.encoding.masked_rows import Planes, pad
from crypte_common.model import digest
from crypte_common.wire.orders import Stored
from crypte_csp.keys import Keys


@dataclass(frozen=True, repr=False)
class LinkPad:
    seed: bytes

    @classmethod
    def of(cls, key: str, of_periods: Iterable[Keys]) -> Self:
        """Once any of the periods is dropped, no copy of the result can be read."""
        return cls(digest("crypte link pad", key, *(x.unsealing for x in of_periods)).encode())

    def of_block(self, stored: Stored, planes: int, rows: int) -> Planes:
        return pad(self.seed, stored.block.to_bytes(8) + stored.nonce, planes, rows)


@dataclass(frozen=True, repr=False)
class AddedPlanes:
    """Those that linking has given to each block of a scan."""

    pad: LinkPad
    count: int
    are_all: bool  # a table of people has no use for the rows' own planes
