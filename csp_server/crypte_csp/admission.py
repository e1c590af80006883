"""The CSP's judgement of an order. It takes nothing in one on trust."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from crypte_common.accounting.renyi import OPENING_ID
from crypte_common.errors import Conflict, InvalidInput
from crypte_common.mpc.linking.census import PeriodOf
from crypte_common.mpc.linking.linkage import Recipe
from crypte_common.mpc.protocols.query import Program
from crypte_common.mpc.protocols.segment_cells import Cells, SegmentProgram
from crypte_common.mpc.protocols.traffic import check_size
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.gathers import ciphertexts_of
from crypte_common.planner.linked_rows import View
from crypte_common.planner.segments import SegmentPlan
from crypte_common.query.picks import AboveThreshold
from crypte_common.wire.orders import IndexOrder, Order, Release, TotalsOrder
from crypte_common.wire.periods import SegmentName
from crypte_csp.datasets import Dataset, Datasets, Unlocked, stale
from crypte_csp.keys import Keys
from crypte_csp.ledger import LedgerStore
from crypte_csp.link_pads import AddedPlanes, LinkPad

UNFIT = "The order's routes do not fit its plan."


@dataclass(frozen=True)
class Admitted:
    dataset: Dataset
    program: Program
    unlocked: Sequence[Unlocked]  # for each segment of the program
    joined: Dataset | None
    recipe: Recipe

    def shares_from_totals(self, masked: bytes) -> list[Cells]:
        """Decrypt what the AS has masked, and add up the slots of each cell."""
        ends = list(accumulate(self.program.ciphertext_sizes, initial=0))
        if len(masked) != ends[-1]:
            raise InvalidInput(f"The plan needs {ends[-1]:,} bytes of ciphertexts.")
        found = []
        for gathers, own, start, end in zip(
            self.program.gathers, self.unlocked, ends, ends[1:], strict=False
        ):
            slots = Numbers(own.keys.decrypt(masked[start:end], ciphertexts_of(gathers)), False)
            parts = slots.split([len(gather.products) for gather in gathers.values()])
            pairs = zip(gathers.items(), parts, strict=False)
            found.append({tally: part.map(gather.add_up) for (tally, gather), part in pairs})
        return found


class Admission:
    def __init__(self, datasets: Datasets, ledger: LedgerStore, scan_bytes: int | None) -> None:
        self.datasets, self.ledger, self.scan_bytes = datasets, ledger, scan_bytes

    def admit(self, order: Order | IndexOrder) -> Dataset | Release:
        """Its dataset if the budget allows it, or its earlier answer. Nothing is charged here."""
        dataset = self.datasets.identified(order.dataset, order.dataset_id)
        if order.query_id.startswith(OPENING_ID):
            raise InvalidInput(f"The id {OPENING_ID!r} is the ledger's own.")
        if order.kind != "cache" and (earlier := self.ledger.admit(order)):
            return earlier
        if order.edition != dataset.edition:
            raise stale(dataset)
        return dataset

    def earlier(self, order: Order) -> Release | None:
        self.datasets.identified(order.dataset, order.dataset_id)
        return self.ledger.earlier(order)

    def unlock(
        self, dataset: Dataset, order: Order | IndexOrder, names: Sequence[SegmentName]
    ) -> list[Unlocked]:
        """No row is read twice, or without its period paying."""
        if len({(name.period, name.revision) for name in names}) < len(names):
            raise InvalidInput("The order names the same rows twice.")
        if not {name.period for name in names}.issubset(order.periods):
            raise InvalidInput("The order reads a period that does not pay for it.")
        return self.datasets.unlock(dataset, names)

    def plan(self, order: Order, dataset: Dataset) -> Admitted:
        joined = self._joined(order)
        for each in filter(None, (dataset, joined)):
            if order.renyi_order not in (None, each.gaussian and each.gaussian.order):
                raise InvalidInput("The order's Gaussian terms are not the dataset's.")
        plans = [table.plan for table in order.plans.tables.values()]
        right = joined.asked_schema(()) if joined else None
        view = View.of(plans, dataset.asked_schema(order.empty), right)
        physical = order.planned(view.schema)
        if not physical.steps or (physical.epsilon, physical.delta) != (order.epsilon, order.delta):
            raise InvalidInput("The order's charge is not what its plan costs.")
        if question := order.plans.sparse_vector:
            self._require_session(order, question)
        if physical.needs_linking and not physical.periods_read.issuperset(order.periods):
            raise InvalidInput("The order links more periods than its plan allows for.")
        unlocked, segments = self.unlock(dataset, order, order.segments), []
        recipe = Recipe.of(view, physical)
        sources = self.period_keys(order, dataset, joined) if recipe.stages else {}
        for place, (own, routes) in enumerate(zip(unlocked, order.segments, strict=True)):
            plan = SegmentPlan(physical, own.segment.definition, routes.period, bool(routes.link))
            passes = {route.scan for route in routes.routes} - {None}
            if len(routes.routes) != len(plan.scanned) or passes != set(range(len(routes.pieces))):
                raise InvalidInput(UNFIT)
            if key := routes.link and recipe.key(routes.link):
                pad = LinkPad.of(key, [sources[x] for x in sorted(sources)] or [own.keys])
                added = AddedPlanes(pad, recipe.planes, recipe.makes_new_rows)
                unlocked[place] = replace(own, added=added)
            elif plan.is_linked:
                raise InvalidInput(UNFIT)
            segments.append(SegmentProgram(plan, routes, own.segment, key))
        check_size(
            program := Program(physical, segments), order.has_cluster, self.scan_bytes, "csp"
        )
        return Admitted(dataset, program, unlocked, joined, recipe)

    def period_keys(
        self, order: Order, dataset: Dataset, joined: Dataset | None
    ) -> dict[PeriodOf, Keys]:
        """Of the periods that pay."""
        keys = self.datasets.period_keys(dataset, order.periods)
        if joined and order.joined:
            keys |= self.datasets.period_keys(joined, order.joined.periods)
        return keys

    def session_secret(self, order: Order, dataset: Dataset) -> bytes:
        """Of a sparse vector: the same for each question, as the periods that paid for it are."""
        if not order.plans.sparse_vector:
            return b""
        [first] = self.datasets.unlock(dataset, [SegmentName(period=min(order.periods))])
        return first.keys.unsealing

    def answer_from_totals(self, request: TotalsOrder) -> Release:
        """The paper's protocol: masked decryptions, and a full draw of the CSP's own noise."""
        if isinstance(dataset := self.admit(order := request.order), Release):
            return dataset
        admitted = self.plan(order, dataset)
        if admitted.program.needs_rounds or order.kind != "query":
            raise InvalidInput("This plan needs the two-party engine.")
        shares = admitted.shares_from_totals(request.ciphertexts)
        return self.ledger.release(order, admitted.program.with_own_noise(shares, first=False))

    def _joined(self, order: Order) -> Dataset | None:
        """The dataset that its plan joins must be the one that pays with it."""
        join, named = order.plans.join, order.joined
        if not (join or named):
            return None
        if not (join and named and join.dataset == named.dataset != order.dataset):
            raise InvalidInput("The order does not name the dataset that its plan joins.")
        if join.period not in (None, *named.periods):
            raise InvalidInput("The order does not name the period that its plan joins.")
        joined = self.datasets.identified(named.dataset, named.dataset_id)
        if named.edition != joined.edition:
            raise stale(joined)
        return joined

    def _require_session(self, order: Order, question: AboveThreshold) -> None:
        """Each question has one id, and a free one follows from a question that was paid for."""
        if order.query_id != question.query_id():
            raise InvalidInput(f"This question must have the id {question.query_id()!r}.")
        paid: tuple[str | None, tuple[str, ...]] = order.attempt, order.periods
        if question.number:
            last = question.query_id(back=1)
            earlier = self.ledger.charged_order(order.dataset_id, order.analyst, last)
            if not (isinstance(earlier, Order) and question.follows(earlier.plans.sparse_vector)):
                raise Conflict("The session has no earlier question that this one follows.")
            paid = earlier.threshold_id, earlier.periods
        if (order.threshold_id, order.periods) != paid:
            raise InvalidInput(
                "The order names another threshold, or other periods, than its session paid for."
            )
