"""A query that is ready to run: its plan and snapshot, what it costs, and its notes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from crypte_analytics.query.joins import RightSide
from crypte_analytics.query.routing import Routing
from crypte_analytics.services import Services
from crypte_analytics.store.indexes import Index
from crypte_analytics.store.snapshots import Snapshot
from crypte_common.accounting.accounts import Charge
from crypte_common.accounting.books import paid_by_joined
from crypte_common.estimation.history import listed, notes_on_drops, notes_on_revisions
from crypte_common.estimation.notes import notes_of, notes_on_rounding
from crypte_common.model import UNNAMED
from crypte_common.mpc.linking.linkage import Cost, Linkage
from crypte_common.mpc.protocols.query import Program
from crypte_common.mpc.protocols.traffic import traffic
from crypte_common.planner.linked_rows import View
from crypte_common.planner.physical import PhysicalPlan, Source, Step
from crypte_common.schema import Schema
from crypte_common.wire.datasets import DatasetInfo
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
    view: View
    right: RightSide | None
    linkage: Linkage
    link_cost: Cost  # of what is not stored yet

    def check_size(self, services: Services) -> None:
        services.check_size(self.program)
        services.linking.check_size(self.link_cost)

    def require_budget(self, charge: Charge) -> None:
        self.info.books.after(charge)
        if self.right and charge.periods:
            with paid_by_joined(self.right.info.name):
                self.right.info.books.after(self.right.part_of(charge))

    @property
    def generations(self) -> dict[str, int]:
        """Of each dataset that it reads, by its id."""
        joined = {self.right.info.id: self.right.snapshot.generation} if self.right else {}
        return {self.info.id: self.snapshot.generation} | joined

    @property
    def cap_holds_across_uploads(self) -> bool:
        return self.info.definition.has_ids and not any(x.without_ids for x in self.linkage.left)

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
        physical, view = self.physical, self.view
        notes = [*notes_of(physical), *notes_on_drops(physical)]
        notes += _on_revisions(physical, self.info, self.snapshot, str)
        if view.join and (right := self.right):
            notes += _on_revisions(physical, right.info, right.snapshot, view.join.name_of)
        if view.table:
            notes += notes_on_rounding(view.table.row_values)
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


def _on_revisions(
    physical: PhysicalPlan, info: DatasetInfo, snapshot: Snapshot, name_of: Callable[[str], str]
) -> Iterable[str]:
    older: dict[Schema, list[str]] = defaultdict(list)
    for segment in (each.segment for each in snapshot.segments):
        if segment.revision < len(info.earlier_schemas):
            older[segment.definition].append(segment.period)
    return notes_on_revisions(physical, info.asked_schema(), older, name_of) if older else ()
