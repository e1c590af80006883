"""Everything about a query that is free: its plan, its snapshot, and the way to each cell."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from crypte_analytics.query.compiling import Forms, joined_by, parse, physical_plan
from crypte_analytics.query.joins import RightSide, period_joined
from crypte_analytics.query.prepared import Prepared
from crypte_analytics.query.routing import Routing
from crypte_analytics.restarts import History, Reason
from crypte_analytics.services import Services
from crypte_analytics.store.censuses import as_linked
from crypte_analytics.store.indexes import Index
from crypte_analytics.store.snapshots import SegmentSnapshot, Snapshot
from crypte_common.errors import Conflict, InvalidInput
from crypte_common.estimation.history import listed
from crypte_common.model import UNNAMED
from crypte_common.mpc.linking.census import Census, PeriodOf
from crypte_common.mpc.linking.linkage import CAP, Linkage, Recipe
from crypte_common.mpc.protocols.cached_cells import Cached
from crypte_common.mpc.protocols.query import Program
from crypte_common.mpc.protocols.segment_cells import rows_id
from crypte_common.planner.linked_rows import View
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.planner.segments import SegmentPlan
from crypte_common.server.access import Principal
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.periods import Segment
from crypte_common.wire.queries import Query, SetAnswer


async def prepare(
    question: Query,
    analyst: Principal,
    services: Services,
    history: History,
    fresh: bool = True,
    is_old: bool = False,
    session: SetAnswer | None = None,
) -> Prepared:
    """Unless `fresh`, it spares a request by trusting what the CSP last said of the dataset.

    If `is_old`, an earlier release made an attempt at it, which the CSP may have charged.
    """
    forms = await services.scheduler.compute(partial(parse, question))
    (dataset, right), *others = {(form.dataset, joined_by(form)) for form in forms.values()}
    if others:
        raise InvalidInput("The tables of a set must all be of one dataset, with the same join.")
    joined = await services.csp.dataset(right, analyst, fresh) if right else None
    info = await services.csp.dataset(dataset, analyst, fresh)
    if not fresh and question.tables and info.unopened:  # it may have been opened since
        info = await services.csp.dataset(dataset, analyst)
    if session and not info.by_period.keys() >= set(session.periods or [UNNAMED]):
        raise Conflict("The session has no earlier question that this one follows.")
    # Other jobs could keep replacing the entries that this one chose.
    cached = (
        {} if history.restarts[Reason.LOST_CELLS] > 2 else services.snapshots.cells.entries(info.id)
    )
    planning = _Planning(question, forms, info, services, is_old, session, joined)
    prepared = await services.scheduler.compute(partial(planning.prepare, cached))
    for dataset_id, generation in prepared.generations.items():
        await services.snapshots.note_generation(dataset_id, generation)
    await services.require_checked(info, prepared.snapshot, history)
    if side := prepared.right:
        await services.require_checked(side.info, side.snapshot, history)
    if not is_old:
        _require_rows(prepared)
    return prepared


@dataclass(frozen=True)
class _Planning:
    question: Query
    forms: Forms
    info: DatasetInfo
    services: Services
    is_old: bool
    session: SetAnswer | None
    joined: DatasetInfo | None

    def prepare(self, cached: Mapping[str, Cached]) -> Prepared:
        """Groups follow from which periods have rows, so it starts from a guess at those."""
        guesses, snapshots = self.services.snapshots.empty, self.services.snapshots
        while True:
            guess = guesses.get(self.info.id, ())
            physical, view, snapshot, plans = self._plan(guess)
            if snapshot.empty == guess:
                break
            guesses[self.info.id] = snapshot.empty
        if not plans and not self.is_old and not any(x.pick for x in physical.bindings.values()):
            physical = physical.of_no_rows()
        physical = replace(physical, rows=snapshot.rows, period_rows=snapshot.period_rows)
        right = None
        if self.joined and view.join:
            period = period_joined(self.joined, view.join)
            right = RightSide(
                self.joined, period, snapshots.take(self.joined, [period], lambda _: True)
            )
        read = [each for each in snapshot.segments if each.segment.id in plans]
        linkage = self._linkage(Recipe.of(view, physical) if read else CAP, snapshot, read, right)
        read = [as_linked(x, linkage) if plans[x.segment.id].is_linked else x for x in read]
        routings = self._route(snapshot.generation, read, plans, cached)
        program = Program(physical, [routing.program for routing in routings])
        assert len(program.gathers) == len(routings)  # worked out here, where it can be stopped
        linking = view, right, linkage, linkage.cost(snapshots.links.stored)
        return Prepared(
            self.question, self.info, snapshot, program, routings, self.session, *linking
        )

    def _plan(
        self, empty: tuple[str, ...]
    ) -> tuple[PhysicalPlan, View, Snapshot, dict[str, SegmentPlan]]:
        """With a plan for each segment that some measure can read."""
        info = self.info
        if self.session:
            paid = set(self.session.periods).difference(empty)
            empty = tuple(period.name for period in info.periods if period.name not in paid)
        physical, view = physical_plan(
            self.question, self.forms, info, info.asked_schema(empty), self.joined, self.is_old
        )

        @cache
        def plan_for(segment: Segment, is_linked: bool) -> SegmentPlan:
            return SegmentPlan(physical, segment.definition, segment.period, is_linked)

        def needs_rows(segment: Segment) -> bool:
            return segment.definition.has_ids or plan_for(segment, False).reads_rows

        snapshot = self.services.snapshots.take(info, physical.periods_read, needs_rows)
        if not snapshot.segments:  # so that a query which no upload could answer is refused early
            SegmentPlan(physical, info.definition, max(physical.named_periods or info.by_period))
        censuses = self.services.linking.censuses.of(snapshot)
        linked = {period for period, census in censuses.items() if census.may_repeat_people}
        segments = (each.segment for each in snapshot.segments)
        plans = {each.id: plan_for(each, each.period in linked) for each in segments}
        return physical, view, snapshot, {key: plan for key, plan in plans.items() if plan.placed}

    def _linkage(
        self,
        recipe: Recipe,
        snapshot: Snapshot,
        read: Sequence[SegmentSnapshot],
        right: RightSide | None,
    ) -> Linkage:
        """All uploads of a period use up the cap, even those of a revision that is not read."""
        censuses, periods = self.services.linking.censuses, {x.segment.period for x in read}
        left = [census for period, census in censuses.of(snapshot).items() if period in periods]
        if not (right and recipe.stages):
            return Linkage(recipe, left)
        empty = Census(PeriodOf.holding(right.info.segment(right.period)), [])
        return Linkage(recipe, left, censuses.of(right.snapshot).get(right.period, empty))

    def _route(
        self,
        generation: int,
        read: Sequence[SegmentSnapshot],
        plans: Mapping[str, SegmentPlan],
        cached: Mapping[str, Cached],
    ) -> list[Routing]:
        entries: dict[str, dict[str, Cached]] = defaultdict(dict)
        for key, entry in cached.items():
            entries[entry.rows_id][key] = entry
        indexes: dict[str, list[Index]] = defaultdict(list)
        if self.info.delta.total and any(plan.scanned for plan in plans.values()):
            for index in self.services.indexes.usable(self.info.id, generation):
                indexes[index.segment_id].append(index)
        return [
            Routing(
                plans[key := each.segment.id],
                each,
                entries[rows_id(each.segment, each.linked)],
                indexes[key],
                bool(self.services.cluster),
            )
            for each in read
        ]


def _require_rows(prepared: Prepared) -> None:
    """Where an exact zero would mislead, or a selection would buy noise alone."""
    physical, info = prepared.physical, prepared.info
    for binding in physical.bindings.values():
        if (named := binding.named_periods) and set(named) <= set(info.dropped_periods):
            raise InvalidInput(
                f"The query reads only periods that were dropped, with their rows: {listed(named)}."
            )
    if physical.plans.sparse_vector:
        if not prepared.snapshot.secret:
            raise InvalidInput("A sparse vector needs a dataset that has had an upload.")
        if info.periods and not physical.rows:
            which = "that paid for this session" if prepared.session else "with rows"
            raise InvalidInput(f"The filter allows no period {which}. Nothing was charged.")
        return
    for binding in physical.bindings.values():
        if binding.pick and (binding.is_void or not prepared.routings):
            has_rows = physical.rows or info.periods
            cause = "No row can meet the filter" if has_rows else "The dataset has no rows"
            raise InvalidInput(f"{cause}, so there is nothing to choose from. Nothing was charged.")
