"""What a server holds for linking, and how a result is stored.

Only the AS stores it. The CSP swaps its share for a pad that it can derive again, by sending the
XOR of the two. So the servers cannot come to hold shares of different runs.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from crypte_common.encoding.masked_rows import Ids, Planes
from crypte_common.mpc.linking.census import Census, ListedBlock, PeriodOf
from crypte_common.mpc.protocols.row_blocks import Block


@dataclass(frozen=True)
class Item:
    """A stored result. Its key is a digest of all that it was worked out from."""

    key: str
    periods: frozenset[PeriodOf]  # its pad needs the keys of all, and a withdrawal from any ends it
    shapes: Sequence[tuple[int, int]]  # the planes and the rows of each block

    @classmethod
    def of(cls, key: str, sources: Iterable[Census], shapes: Sequence[tuple[int, int]]) -> Self:
        return cls(key, frozenset(each.period for each in sources), shapes)


class Holdings(Protocol):
    """Both servers make the same calls in the same order."""

    async def rows(self, block: ListedBlock) -> Block: ...

    async def ids(self, block: ListedBlock) -> Ids: ...

    async def recall(self, item: Item) -> list[Planes] | None:
        """None at both servers, or at neither."""

    async def keep(self, item: Item, shares: Sequence[Planes]) -> None: ...
