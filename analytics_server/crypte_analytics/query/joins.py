"""The dataset that a query joins: which period of it is read, and its uploads."""

from dataclasses import dataclass, replace

from crypte_analytics.store.snapshots import Snapshot
from crypte_common.accounting.accounts import Charge
from crypte_common.accounting.chain import Witness
from crypte_common.errors import InvalidInput
from crypte_common.estimation.history import listed
from crypte_common.query.people import Join
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.orders import Joined


@dataclass(frozen=True)
class RightSide:
    info: DatasetInfo
    period: str
    snapshot: Snapshot

    @property
    def witness(self) -> Witness:
        return Witness(dataset=self.info.name, dataset_id=self.info.id, head=self.snapshot.head)

    @property
    def named(self) -> Joined:
        """To the CSP."""
        return Joined(**dict(self.witness), edition=self.info.edition, periods=(self.period,))

    def part_of(self, charge: Charge) -> Charge:
        return replace(charge, periods=(self.period,))


def period_joined(info: DatasetInfo, join: Join) -> str:
    if join.period is None and len(info.open_periods) > 1:
        raise InvalidInput(
            f"A join reads one period of {info.name!r}, which has {listed(info.open_periods)}. "
            f"Name it in ON, as in d.period = {info.open_periods[-1]!r}, or in Python with period=."
        )
    return info.segment(join.period).period
