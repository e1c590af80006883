"""The CSP's side of a query, up to its share of the noisy answer."""

from dataclasses import dataclass

import numpy as np

from crypte_common.accounting.renyi import OPENING_ID
from crypte_common.crypto.paillier import Slots
from crypte_common.errors import Conflict, InvalidInput
from crypte_common.mpc.mechanisms.own_noise import draw_for
from crypte_common.planner.gathers import Gather, gathers_of
from crypte_common.planner.halving import halvings_of
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.query.picks import AboveThreshold
from crypte_common.wire.orders import IndexOrder, Order, Release, TotalsOrder
from crypte_csp.datasets import Dataset, Datasets
from crypte_csp.ledger import LedgerStore


@dataclass(frozen=True)
class Accepted:
    """An order that the CSP has planned for itself, and that the budget allows."""

    dataset: Dataset
    physical: PhysicalPlan
    gathers: dict[Tally, Gather]

    @property
    def ciphertexts(self) -> int:
        return sum(len(gather.products) for gather in self.gathers.values())

    def shares_from_totals(self, masked: bytes) -> dict[Tally, Slots]:
        """Decrypt what the AS has masked, and add up the slots of each cell."""
        slots = self.dataset.keys.decrypt(masked, self.ciphertexts)
        shares = {}
        for tally, gather in self.gathers.items():
            own, slots = np.split(slots, [len(gather.products)])
            shares[tally] = gather.add_up(own)
        return shares


class Orders:
    def __init__(self, datasets: Datasets, ledger: LedgerStore) -> None:
        self.datasets, self.ledger = datasets, ledger

    def admit(self, order: Order | IndexOrder) -> Dataset | Release:
        """Its dataset if the budget allows it, or its earlier answer. Nothing is charged here."""
        dataset = self.datasets.identified(order.dataset, order.dataset_id)
        if order.query_id == OPENING_ID:
            raise InvalidInput(f"The id {OPENING_ID!r} is the ledger's own.")
        return (order.kind != "cache" and self.ledger.admit(order)) or dataset

    def accept(self, order: Order) -> Accepted | Release:
        if isinstance(dataset := self.admit(order), Release):
            return dataset
        info = dataset.info
        if order.renyi_order not in (None, info.gaussian and info.gaussian.order):
            raise InvalidInput("The order's Gaussian terms are not the dataset's.")
        physical = order.planned(info.definition)
        if (physical.epsilon, physical.delta) != (order.epsilon, order.delta):
            raise InvalidInput("The order's charge is not what its plan costs.")
        if question := order.plans.sparse_vector:
            self._require_session(order, question)
        physical.check_rows()
        halvings = halvings_of(physical, (route.halved for route in order.routes))
        return Accepted(dataset, physical, gathers_of(info.layout, physical, halvings.values()))

    def answer_from_totals(self, request: TotalsOrder) -> Release:
        """The paper's protocol: one masked decryption, and a full draw of the CSP's own noise."""
        accepted = self.accept(request.order)
        if isinstance(accepted, Release):
            return accepted
        if accepted.physical.needs_rounds or request.order.kind != "query":
            raise InvalidInput("This plan needs the two-party engine.")
        shares = accepted.shares_from_totals(request.ciphertexts)
        noisy = [
            shares[tally] + draw_for(step, tally.cells)
            for step in accepted.physical.steps
            for tally in step.tallies
        ]
        return self.ledger.release(request.order, np.concatenate(noisy))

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
