"""What all mechanisms share: their step of the plan, and its noise."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.joint_gaussian import gaussian_gates, joint_gaussian
from crypte_common.mpc.mechanisms.joint_noise import GATES_PER_COIN, coin_biases, joint_laplace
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
            draw = joint_gaussian if self.step.renyi_order else joint_laplace
            noise = await draw(party, self.step.scale, count)
        else:
            noise = Numbers(draw_for(self.step, count), party.first)
        return values + noise.reshape(*values.shape)

    def by_result(self, cells: Numbers) -> Numbers:
        return cells.reshape(*cells.shape[:-1], self.step.results, -1)

    @property
    def results_bytes(self) -> float:
        """For a draw on each result."""
        if self.step.renyi_order and self.noise == "joint":
            return GATE_BYTES * gaussian_gates(self.step.scale, self.step.results)
        return self.step.results * self.draw_bytes

    @property
    def draw_bytes(self) -> float:
        """Of Laplace noise."""
        coins = len(coin_biases(self.step.scale)) * (self.noise == "joint")
        return coins * (GATES_PER_COIN * GATE_BYTES + TO_NUMBER_BYTES)

    @property
    def width(self) -> int:
        """The bits of a noisy count."""
        return (self.rows + self.step.noise_bound).bit_length()
