"""The mechanism of each kind of measure. The client may not import these, so they stand apart."""

from collections.abc import Sequence
from typing import Any

from crypte_common.mpc.mechanisms.counts import CountedGroups, CountedPeople, NoisyCells
from crypte_common.mpc.mechanisms.exponential import BestOfScores, NearestRank
from crypte_common.mpc.mechanisms.mechanism import Mechanism, Rows
from crypte_common.mpc.mechanisms.noisy_max import PicksInTurn, TopK
from crypte_common.mpc.mechanisms.sparse_vector import ThresholdTest
from crypte_common.mpc.mechanisms.stable_histogram import StableHistogram
from crypte_common.mpc.mechanisms.zooming import Zooming
from crypte_common.planner.measures import BoundCountGroups, BoundCountPeople, Measure, Tally
from crypte_common.planner.physical import Step
from crypte_common.planner.selections import (
    BoundAboveThreshold,
    BoundBestCounts,
    BoundBestScore,
    BoundNearQuantile,
    BoundStableCounts,
    BoundTopGroups,
)
from crypte_common.planner.zoom import Zoom
from crypte_common.query.plan import Noise

MECHANISMS: dict[type[Measure], type[Mechanism[Any]]] = {
    Tally: NoisyCells,
    BoundCountGroups: CountedGroups,
    BoundCountPeople: CountedPeople,
    Zoom: Zooming,
    BoundTopGroups: TopK,
    BoundBestCounts: PicksInTurn,
    BoundBestScore: BestOfScores,
    BoundNearQuantile: NearestRank,
    BoundStableCounts: StableHistogram,
    BoundAboveThreshold: ThresholdTest,
}


def mechanism_for(
    step: Step,
    noise: Noise,
    rows: int,
    rows_per_person: int = 1,
    seed: bytes = b"",
    held: Sequence[Rows] = (),
) -> Mechanism[Any]:
    return MECHANISMS[type(step.measure)](
        step.measure, step, noise, rows, rows_per_person, seed, held
    )
