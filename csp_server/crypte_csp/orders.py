"""The CSP's side of a query, up to its share of the noisy answer."""

from dataclasses import dataclass, replace

import numpy as np

from crypte_common.errors import InvalidInput
from crypte_common.halving import halvings_of
from crypte_common.noise import draw_laplace
from crypte_common.orders import IndexOrder, Order, Release, TotalsOrder
from crypte_common.paillier import Slots
from crypte_common.planner import PhysicalPlan, plan_tables
from crypte_common.tallies import Tally
from crypte_common.totals import Gather
from crypte_csp.datasets import Dataset, Datasets
from crypte_csp.ledger import Ledger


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
    def __init__(self, datasets: Datasets, ledger: Ledger) -> None:
        self.datasets, self.ledger = datasets, ledger

    def admit(self, order: Order | IndexOrder) -> Dataset | Release:
        """Its dataset if the budget allows it, or its earlier answer. Nothing is charged here."""
        dataset = self.datasets.identified(order.dataset, order.dataset_id)
        if order.kind != "cache":
            if (earlier := self.ledger.released(order)) is not None:
                return earlier
            dataset.info.require_budget(order.analyst, order.epsilon, order.delta)
        return dataset

    def accept(self, order: Order) -> Accepted | Release:
        if isinstance(dataset := self.admit(order), Release):
            return dataset
        info = dataset.info
        physical = plan_tables(order.plans, info.definition, order.epsilon, order.noise)
        physical = replace(physical, rows=order.rows)
        physical.check_rows()
        halvings = halvings_of(physical, (route.halved for route in order.routes))
        return Accepted(dataset, physical, info.layout.gathers(physical, halvings.values()))

    def answer_from_totals(self, request: TotalsOrder) -> Release:
        """The paper's protocol: one masked decryption, and a full draw of the CSP's own noise."""
        accepted = self.accept(request.order)
        if isinstance(accepted, Release):
            return accepted
        if accepted.physical.needs_rounds or request.order.kind != "query":
            raise InvalidInput("This plan needs the two-party engine.")
        shares = accepted.shares_from_totals(request.ciphertexts)
        noisy = [
            shares[tally] + draw_laplace(step.scale, tally.cells)
            for step in accepted.physical.steps
            for tally in step.tallies
        ]
        return self.ledger.release(request.order, np.concatenate(noisy))
