"""A snapshot's uploads, as they are listed to the CSP for linking."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from crypte_analytics.store.snapshots import AddedPlanes, BlockPlan, SegmentSnapshot, Snapshot
from crypte_common.model import digest
from crypte_common.mpc.linking.census import Census, ListedBlock, PeriodOf
from crypte_common.mpc.linking.linkage import Linkage
from crypte_common.wire.orders import Listing
from crypte_common.wire.periods import Segment


class Censuses:
    """Each period's latest is kept."""

    def __init__(self) -> None:
        self._latest: dict[PeriodOf, tuple[list[str], Census]] = {}

    def of(self, snapshot: Snapshot) -> dict[str, Census]:
        """For each period with rows, unless the dataset has no ids."""
        found = {}
        able = (each for each in snapshot.segments if each.segment.definition.has_ids)
        for name, group in groupby(able, lambda each: each.segment.period):
            segments = list(group)
            ids = [each.id for each in segments]
            period = PeriodOf.holding(segments[0].segment)
            if (latest := self._latest.get(period)) is None or latest[0] != ids:
                census = Census(period, _in_order_of_arrival(segments, snapshot.secret))
                latest = self._latest[period] = ids, census
            found[name] = latest[1]
        return found


def listed(
    segment: Segment, plan: BlockPlan, arrivals: Iterable[tuple[str, int]] = ()
) -> ListedBlock:
    listing = Listing(
        **dict(segment.name), dataset_id=segment.dataset_id, seals=plan.seals, arrivals=arrivals
    )
    return ListedBlock(segment, listing, plan.numbers)


def as_linked(snapshot: SegmentSnapshot, linkage: Linkage) -> SegmentSnapshot:
    """With the planes that its rows need, if any."""
    segment, recipe = snapshot.segment, linkage.recipe
    census = next(each for each in linkage.left if each.period.period == segment.period)
    if (run := linkage.run_for(census)) is None:
        return snapshot
    covered = [x for each in (linkage.left if recipe.stages else [census]) for x in each.blocks]
    start = next(n for n, block in enumerate(covered) if block.segment.id == segment.id)
    key, blocks = recipe.key(run), enumerate(snapshot.blocks, start)
    plans = [replace(plan, added=AddedPlanes(key, n, recipe.makes_new_rows)) for n, plan in blocks]
    return replace(snapshot, blocks=plans, link=run, linked=key)


def _in_order_of_arrival(segments: Sequence[SegmentSnapshot], secret: bytes) -> list[ListedBlock]:
    person = segments[0].segment.definition.person
    plans = [(each.segment, plan) for each in segments for plan in each.blocks]
    arrivals = sorted({arrival for _, plan in plans for arrival in plan.arrivals})
    is_one_list = bool(person and person.register_name)
    told = {
        each: ("" if is_one_list else digest("crypte owner", secret, each.owner)[:32], rank)
        for rank, each in enumerate(arrivals)
    }
    return [listed(segment, plan, map(told.__getitem__, plan.arrivals)) for segment, plan in plans]
