"""The CSP's judgement of an order. It takes nothing in one on trust."""

from collections.abc import Mapping

from crypte_common.accounting.renyi import OPENING_ID
from crypte_common.errors import Conflict, InvalidInput
from crypte_common.mpc.mechanisms.own_noise import draw_for
from crypte_common.mpc.protocols.query import Cells, Program
from crypte_common.mpc.protocols.traffic import check_size
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.gathers import Gather, ciphertexts_of
from crypte_common.planner.measures import Tally
from crypte_common.query.picks import AboveThreshold
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.orders import IndexOrder, Order, Release, TotalsOrder
from crypte_csp.datasets import Dataset, Datasets
from crypte_csp.keys import Keys
from crypte_csp.ledger import LedgerStore

UNFIT = "The order's routes do not fit its plan."


def shares_from_totals(keys: Keys, gathers: Mapping[Tally, Gather], masked: bytes) -> Cells:
    """Decrypt what the AS has masked, and add up the slots of each cell."""
    slots = Numbers(keys.decrypt(masked, ciphertexts_of(gathers)), first=False)
    parts = slots.split([len(gather.products) for gather in gathers.values()])
    return {t: part.map(gathers[t].add_up) for t, part in zip(gathers, parts, strict=False)}


class Admission:
    def __init__(self, datasets: Datasets, ledger: LedgerStore, scan_bytes: int | None) -> None:
        self.datasets, self.ledger, self._scan_bytes = datasets, ledger, scan_bytes

    def admit(self, order: Order | IndexOrder) -> Dataset | Release:
        """Its dataset if the budget allows it, or its earlier answer. Nothing is charged here."""
        dataset = self.datasets.identified(order.dataset, order.dataset_id)
        if order.query_id == OPENING_ID:
            raise InvalidInput(f"The id {OPENING_ID!r} is the ledger's own.")
        return (order.kind != "cache" and self.ledger.admit(order)) or dataset

    def plan(self, order: Order, info: DatasetInfo) -> Program:
        if order.renyi_order not in (None, info.gaussian and info.gaussian.order):
            raise InvalidInput("The order's Gaussian terms are not the dataset's.")
        physical = order.planned(info.definition)
        if not physical.steps or (physical.epsilon, physical.delta) != (order.epsilon, order.delta):
            raise InvalidInput("The order's charge is not what its plan costs.")
        if question := order.plans.sparse_vector:
            self._require_session(order, question)
        check_size(physical, self._scan_bytes, "csp")
        passes = {route.scan for route in order.routes} - {None}
        if len(order.routes) != len(physical.scanned) or passes != set(range(len(order.pieces))):
            raise InvalidInput(UNFIT)
        return Program(physical, order.routes)

    def answer_from_totals(self, request: TotalsOrder) -> Release:
        """The paper's protocol: one masked decryption, and a full draw of the CSP's own noise."""
        if isinstance(dataset := self.admit(order := request.order), Release):
            return dataset
        program = self.plan(order, dataset.info)
        if program.physical.needs_rounds or order.kind != "query":
            raise InvalidInput("This plan needs the two-party engine.")
        gathers = program.gathers(dataset.info.layout)
        shares = shares_from_totals(dataset.keys, gathers, request.ciphertexts)
        noisy = [
            shares[tally] + Numbers(draw_for(step, tally.cells), first=False)
            for step in program.physical.steps
            for tally in step.tallies
        ]
        return self.ledger.release(order, Numbers.concatenate(noisy))

    def _require_session(self, order: Order, question: AboveThreshold) -> None:
        """Each question has one id, and a free one follows from a question that was paid for."""
        if order.query_id != question.query_id():
            raise InvalidInput(f"This question must have the id {question.query_id()!r}.")
        threshold_id: str | None = order.attempt
        if question.number:
            last = question.query_id(back=1)
            earlier = self.ledger.charged_order(order.dataset_id, order.analyst, last)
            if not (isinstance(earlier, Order) and question.follows(earlier.plans.sparse_vector)):
                raise Conflict("The session has no earlier question that this one follows.")
            threshold_id = earlier.threshold_id
        if order.threshold_id != threshold_id:
            raise InvalidInput("The order names another threshold than its session paid for.")
