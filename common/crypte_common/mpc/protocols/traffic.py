"""The bytes that a plan will move between the servers, both ways, to within about a quarter."""

from collections.abc import Iterable, Sequence

from crypte_common.mpc.mechanisms.joint_noise import coin_biases
from crypte_common.mpc.protocols.scan import batches_of
from crypte_common.planner.physical import PhysicalPlan, Step
from crypte_common.planner.tallies import (
    Above,
    Best,
    GroupsWithin,
    NearRank,
    Scores,
    Stable,
    Tally,
    Top,
)
from crypte_common.query.predicates import gates_of
from crypte_common.schema import Schema

_OT = 4
_GATE = 2 * _OT + 0.5
_TO_NUMBER = _OT + 8
_GATES_PER_COIN = 121


def traffic(
    physical: PhysicalPlan, ciphertext_bytes: int, passes: Iterable[tuple[Sequence[Tally], int]]
) -> int:
    """`passes` holds the tallies and the number of rows of each pass of the scan."""
    if not physical.needs_rounds:
        return (ciphertext_bytes + 8 * sum(step.results for step in physical.steps)) * 4 // 3
    measuring = sum(_measuring(step, physical) for step in physical.steps)
    scanning = sum(rows * per_row(tallies, physical.schema) for tallies, rows in passes)
    return int(ciphertext_bytes + scanning + measuring)


def per_row(tallies: Sequence[Tally], schema: Schema) -> float:
    batches = batches_of(tallies, schema)
    size = _GATE * gates_of(each for batch in batches for each in batch.predicates)
    for batch in batches:
        size += 2 * _OT * len(batch.codes) + 2 * batch.vector_bytes * bool(batch.codes)
        if batch.digits:
            columns = {summand.column: len(digits) for summand, digits in batch.digits.items()}
            squared = sum(len(digits) for s, digits in batch.digits.items() if s.power == 2)
            size += _TO_NUMBER * (sum(columns.values()) + 2 * squared + 2 * len(batch.tallies))
        else:
            size += sum(_OT + 1 + tally.cells * _TO_NUMBER / 128 for tally in batch.tallies)
    return size


def _measuring(step: Step, physical: PhysicalPlan) -> float:
    cells = sum(tally.cells for tally in step.tallies)
    draw = len(coin_biases(step.scale)) * (_GATES_PER_COIN * _GATE + _TO_NUMBER)
    draw *= physical.noise == "joint"
    width = (physical.rows + step.noise_bound).bit_length()
    match measure := step.measure:
        case Tally():
            return cells * (draw + 11)
        case GroupsWithin():
            tests = 1 + (measure.at_most is not None)
            return (
                cells * tests * (width * (_OT + 4 + _GATE / 2) + _TO_NUMBER) + step.results * draw
            )
        case Top():
            layers = 1 + measure.k.bit_length() ** 2 / 3
            return cells * (draw + _GATE * width * (8 + 5 * layers))
        case Best():
            return measure.k * cells * (draw + _GATE * width * 13)
        case Scores():
            return len(measure.points) * (draw + _GATE * (width * 13 + 130))
        case NearRank():
            return cells * (draw + _GATE * (width * 17 + 130))
        case Stable() | Above():
            return cells * (draw * (1 + isinstance(measure, Above)) + _GATE * width * 3)
