"""What all mechanisms share: their step of the plan, and its noise."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.joint_noise import coin_biases, joint_laplace
from crypte_common.mpc.mechanisms.own_noise import draw_for
from crypte_common.mpc.shares import Bits, Numbers
from crypte_common.planner.measures import Measure
from crypte_common.planner.physical import Step
from crypte_common.planner.segments import ZoomedRows
from crypte_common.planner.zoom import Zoom
from crypte_common.query.plan import Noise
from crypte_common.query.predicates import Predicate

# Bytes between the servers, both ways.
OT_BYTES = 4
GATE_BYTES = 2 * OT_BYTES + 0.5
TO_NUMBER_BYTES = OT_BYTES + 8
_GATES_PER_COIN = 121


class Rows(Protocol):
    """Shares of what zooms must know of the rows of one segment."""

    zooms: Mapping[Zoom, ZoomedRows]

    def chunks(self, row_bytes: int) -> Iterator[Mapping[Predicate, Bits]]:
        """For a caller that needs `row_bytes` for each row."""


@dataclass(frozen=True)
class Mechanism[M: Measure](ABC):
    measure: M
    step: Step
    noise: Noise
    rows: int
    rows_per_person: int  # in all the periods that it reads
    seed: bytes = field(repr=False)  # this server's, for a sparse vector's session
    held: Sequence[Rows]

    @abstractmethod
    async def run(self, party: Party, cells: Numbers) -> Numbers:
        """`cells` holds the measure's tallies along its last axis; the result, its results."""

    @abstractmethod
    def traffic(self) -> float:
        """Roughly, in bytes."""

    async def noised(self, party: Party, values: Numbers) -> Numbers:
        count = math.prod(values.shape)
        if self.noise == "joint":
            noise = await joint_laplace(party, self.step.scale, count)
        else:
            noise = Numbers(draw_for(self.step, count), party.first)
        return values + noise.reshape(*values.shape)

    def by_result(self, cells: Numbers) -> Numbers:
        return cells.reshape(*cells.shape[:-1], self.step.results, -1)

    @property
    def draw_bytes(self) -> float:
        coins = len(coin_biases(self.step.scale)) * (self.noise == "joint")
        return coins * (_GATES_PER_COIN * GATE_BYTES + TO_NUMBER_BYTES)

    @property
    def width(self) -> int:
        """The bits of a noisy count."""
        return (self.rows + self.step.noise_bound).bit_length()
