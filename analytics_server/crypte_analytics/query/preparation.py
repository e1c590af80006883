"""Everything about a query that is free: its plan, its snapshot, and the way to each cell."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from crypte_analytics.query.compiling import Forms, parse, physical_plan
from crypte_analytics.query.routing import Routing
from crypte_analytics.restarts import History, Reason
from crypte_analytics.services import Services
from crypte_analytics.store.indexes import Index
from crypte_analytics.store.snapshots import Snapshot
from crypte_common.errors import Conflict, InvalidInput
from crypte_common.estimation.history import listed, notes_on_history
from crypte_common.estimation.notes import notes_of
from crypte_common.model import UNNAMED
from crypte_common.mpc.protocols.cached_cells import Cached
from crypte_common.mpc.protocols.query import Program
from crypte_common.mpc.protocols.traffic import traffic
from crypte_common.planner.physical import PhysicalPlan, Source, Step
from crypte_common.planner.segments import SegmentPlan
from crypte_common.schema import Schema
from crypte_common.server.access import Principal
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.periods import Segment
from crypte_common.wire.queries import Query, SetAnswer

_PAILLIER_WEIGHT = 256


@dataclass(frozen=True)
class Prepared:
    question: Query
    info: DatasetInfo
    snapshot: Snapshot
    program: Program
    routings: Sequence[Routing]  # for each segment of the program
    session: SetAnswer | None  # the last answer of the sparse vector that it goes on with

    @property
    def physical(self) -> PhysicalPlan:
        return self.program.physical

    @property
    def periods(self) -> tuple[str, ...]:
        """Those that pay. Later questions of a sparse vector may read more than its first does."""
        if self.session:
            return self.session.periods or (UNNAMED,)
        if self.physical.plans.sparse_vector:
            return tuple(self.physical.period_rows) or (UNNAMED,)
        return tuple(dict.fromkeys(each.segment.period for each in self.program.segments))

    @property
    def source(self) -> Source:
        return self.source_of(self.physical.steps)

    def source_of(self, steps: Sequence[Step]) -> Source:
        found = {routing.source_of(step) for routing in self.routings for step in steps}
        costliest: tuple[Source, ...] = "scan", "cache"
        return next((each for each in costliest if each in found), "totals") if steps else "public"

    @property
    def notes(self) -> tuple[str, ...]:
        older: dict[Schema, list[str]] = defaultdict(list)
        for segment in (each.segment for each in self.snapshot.segments):
            if segment.revision < len(self.info.earlier_schemas):
                older[segment.definition].append(segment.period)
        notes = [*notes_of(self.physical), *notes_on_history(self.physical, older)]
        if self.session and (unpaid := self._unpaid_periods):
            notes.append(f"These periods did not pay for the session, and are left out: {unpaid}.")
        return tuple(notes)

    @property
    def _unpaid_periods(self) -> str:
        with_rows = self.physical.named_periods.difference(self.snapshot.empty)
        return listed(sorted(with_rows.difference(self.periods)))

    @property
    def indexes(self) -> list[Index]:
        return [index for routing in self.routings for index in routing.indexes.values()]

    @property
    def uses_cluster(self) -> bool:
        return any(routing.on_cluster for routing in self.routings)

    @property
    def rows_to_read(self) -> int:
        return sum(routing.rows_to_read for routing in self.routings)

    @property
    def traffic(self) -> int:
        scanning = sum(routing.traffic() for routing in self.routings)
        return traffic(self.program, sum(self.program.ciphertext_sizes), scanning)

    @property
    def effort(self) -> int:
        """What this process has to do, as the bytes of a scan that would take as long."""
        scanning = sum(routing.traffic(at_home=True) for routing in self.routings)
        return traffic(
            self.program, _PAILLIER_WEIGHT * sum(self.program.ciphertext_sizes), scanning
        )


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
    dataset, *others = {form.dataset for form in forms.values()}
    if others:
        raise InvalidInput("The tables of a set must all be of one dataset.")
    info = await services.csp.dataset(dataset, analyst, fresh)
    if not fresh and question.tables and info.unopened:  # it may have been opened since
        info = await services.csp.dataset(dataset, analyst)
    if session and not info.by_period.keys() >= set(session.periods or [UNNAMED]):
        raise Conflict("The session has no earlier question that this one follows.")
    # Other jobs could keep replacing the entries that this one chose.
    cached = (
        {} if history.restarts[Reason.LOST_CELLS] > 2 else services.snapshots.cells.entries(info.id)
    )
    planning = _Planning(question, forms, info, services, is_old, session)
    prepared = await services.scheduler.compute(partial(planning.prepare, cached))
    await services.snapshots.note_generation(info.id, prepared.snapshot.generation)
    await services.require_checked(info, prepared.snapshot, history)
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

    def prepare(self, cached: Mapping[str, Cached]) -> Prepared:
        """Groups follow from which periods have rows, so it starts from a guess at those."""
        guesses = self.services.snapshots.empty
        while True:
            guess = guesses.get(self.info.id, ())
            physical, snapshot, plans = self._plan(guess)
            if snapshot.empty == guess:
                break
            guesses[self.info.id] = snapshot.empty
        if not plans and not self.is_old and not any(x.pick for x in physical.bindings.values()):
            physical = physical.of_no_rows()
        physical = replace(physical, rows=snapshot.rows, period_rows=snapshot.period_rows)
        routings = self._route(snapshot, plans, cached)
        program = Program(physical, [routing.program for routing in routings])
        assert len(program.gathers) == len(routings)  # worked out here, where it can be stopped
        return Prepared(self.question, self.info, snapshot, program, routings, self.session)

    def _plan(
        self, empty: tuple[str, ...]
    ) -> tuple[PhysicalPlan, Snapshot, dict[str, SegmentPlan]]:
        """With a plan for each segment that some measure can read."""
        info = self.info
        if self.session:
            paid = set(self.session.periods).difference(empty)
            empty = tuple(period.name for period in info.periods if period.name not in paid)
        physical = physical_plan(
            self.question, self.forms, info, info.asked_schema(empty), self.is_old
        )

        @cache
        def plan_for(segment: Segment) -> SegmentPlan:
            return SegmentPlan(physical, segment.definition, segment.period)

        wanted = physical.named_periods.difference(empty)
        snapshot = self.services.snapshots.take(info, wanted, lambda x: plan_for(x).reads_rows)
        if not snapshot.segments:  # so that a query which no upload could answer is refused early
            SegmentPlan(physical, info.definition, max(physical.named_periods or info.by_period))
        plans = {each.segment.id: plan_for(each.segment) for each in snapshot.segments}
        return physical, snapshot, {key: plan for key, plan in plans.items() if plan.placed}

    def _route(
        self, snapshot: Snapshot, plans: Mapping[str, SegmentPlan], cached: Mapping[str, Cached]
    ) -> list[Routing]:
        entries: dict[str, dict[str, Cached]] = defaultdict(dict)
        for key, entry in cached.items():
            entries[entry.segment_id][key] = entry
        indexes: dict[str, list[Index]] = defaultdict(list)
        if self.info.delta.total and any(plan.scanned for plan in plans.values()):
            for index in self.services.indexes.usable(self.info.id, snapshot.generation):
                indexes[index.segment_id].append(index)
        return [
            Routing(plans[key], each, entries[key], indexes[key], bool(self.services.cluster))
            for each in snapshot.segments
            if (key := each.segment.id) in plans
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
