"""The public facts that linking starts from: a period's uploads, their sizes and their order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, zip_longest
from typing import NamedTuple

from crypte_common.errors import InvalidInput
from crypte_common.model import digest
from crypte_common.mpc.protocols.cached_cells import Parts
from crypte_common.wire.orders import Listing
from crypte_common.wire.periods import Segment


class PeriodOf(NamedTuple):
    dataset_id: str
    period: str
    period_id: str  # changes with its keys

    @classmethod
    def holding(cls, segment: Segment) -> PeriodOf:
        return cls(segment.dataset_id, segment.period, segment.period_id)


@dataclass(frozen=True, eq=False)
class ListedBlock:
    segment: Segment
    listing: Listing
    parts: Parts = ()

    @cached_property
    def rows(self) -> int:
        return sum(seal.rows for seal in self.listing.seals)


@dataclass(frozen=True)
class Entries:
    """Those of one upload. An entry is one person's run of `max_rows` rows in it."""

    upload_id: str
    key: str
    start: int  # among the entries of its period, as they are stored
    count: int
    has_ids: bool  # uploads before release 0.5.0 have none
    owner: str  # stands for a name; under a register, all have the same
    arrival: int


@dataclass(frozen=True, eq=False)
class Census:
    period: PeriodOf
    blocks: Sequence[ListedBlock]

    @cached_property
    def key(self) -> str:
        listed = (x.segment.id + x.listing.model_dump_json() for x in self.blocks)
        return digest("crypte census", *self.period, *listed)

    @cached_property
    def uploads(self) -> list[Entries]:
        found: list[Entries] = []
        parts = (
            (block.segment, seal, arrival)
            for block in self.blocks
            for seal, arrival in zip_longest(block.listing.seals, block.listing.arrivals)
        )
        for upload_id, group in groupby(parts, lambda part: part[1].upload_id):
            (segment, first, arrival), *_ = own = list(group)
            rows, ids = (sum(getattr(x, size) for _, x, _ in own) for size in ("rows", "ids"))
            count, rest = divmod(rows, segment.definition.rows_per_person)
            if rest or ids not in (0, count):
                raise InvalidInput(f"The ids of the upload {upload_id!r} do not fit its rows.")
            key = digest(segment.id, upload_id, first.sealed_seed, str(count))
            start = found[-1].start + found[-1].count if found else 0
            found.append(Entries(upload_id, key, start, count, bool(ids), *(arrival or ("", 0))))
        return found

    @cached_property
    def entries(self) -> int:
        return sum(each.count for each in self.uploads)

    @cached_property
    def may_repeat_people(self) -> bool:
        """If not, each upload's own cap is the whole cap, and the totals are right."""
        owners = [each.owner for each in self.uploads if each.has_ids]
        return len(set(owners)) < len(owners)

    @cached_property
    def without_ids(self) -> list[str]:
        return [each.upload_id for each in self.uploads if not each.has_ids]
