"""How large a lead a noisy max can tell. It follows from the plan alone."""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from crypte_common.checkpoints import checkpoint
from crypte_common.estimation.laws import Law
from crypte_common.planner.physical import NOISE_TAIL, PhysicalPlan, Step
from crypte_common.planner.selections import BoundBestCounts, BoundBestScore, BoundTopGroups

_POINTS_PER_SCALE = 16


def lead_notes(physical: PhysicalPlan, confidence: float = 0.95) -> list[str]:
    """A sentence for each noisy max in the plan."""
    notes = []
    for name, lead in leads(physical, confidence).items():
        pick = physical.bindings[name].pick
        assert isinstance(pick, BoundTopGroups | BoundBestCounts | BoundBestScore)
        winners, entrants = _field(pick)
        kind = "groups" if isinstance(pick, BoundTopGroups) else "candidates"
        unit = ("point" if isinstance(pick, BoundBestScore) else "row") + "s" * (lead > 1)
        top = "the top one" if winners == 1 else f"the top {winners:,}"
        notes.append(
            f"In {name!r}: "
            * (len(physical.bindings) > 1)
            + f"With {confidence * 100:g}% confidence, this finds {top} of {entrants:,} {kind} if "
            f"the lead over the rest is at least {lead:,} {unit}. Noise may decide a closer race."
        )
    return notes


def leads(physical: PhysicalPlan, confidence: float) -> dict[str, int]:
    """For each table with a noisy max: by how much the true winners must lead all others to be
    picked with the given probability. It counts rows, or a score's points."""
    steps = {step.measure: step for step in physical.steps}
    return {
        name: _lead(steps[pick], *_field(pick), physical.draws, confidence)
        for name, binding in physical.bindings.items()
        if isinstance(pick := binding.pick, BoundTopGroups | BoundBestCounts | BoundBestScore)
        and _field(pick)[1] > 1
    }


def _field(pick: BoundTopGroups | BoundBestCounts | BoundBestScore) -> tuple[int, int]:
    """How many win, and how many enter. If all are picked, the race is for first place."""
    if isinstance(pick, BoundBestScore):
        return 1, len(pick.points)
    entrants = pick.cells if isinstance(pick, BoundTopGroups) else len(pick.counts)
    return pick.k if pick.k < entrants else 1, entrants


def _lead(step: Step, winners: int, entrants: int, draws: int, confidence: float) -> int:
    """At worst all others are exactly the lead behind, and win every tie."""
    scale = float(step.scale)
    at_most = _noise_at_most(step, draws)
    reach, stride = math.ceil(NOISE_TAIL * scale / 2), max(1, int(scale / _POINTS_PER_SCALE))
    edges = range(-reach - 1, reach + stride, stride)
    below = np.array(list(map(at_most, edges)))
    if isinstance(step.measure, BoundTopGroups):  # one round, which the unluckiest winner decides
        rounds = np.diff(1 - (1 - below) ** winners)[None]
    else:  # a round for each winner, which the luckiest of those still waiting decides
        rounds = np.diff(below ** np.arange(1, winners + 1)[:, None])

    def chance(lead: int) -> float:
        checkpoint()
        beaten = np.array([at_most(edge + lead) for edge in edges[:-1]]) ** (entrants - winners)
        return float((rounds @ beaten).prod())

    return bisect_left(range(2 * reach + 2), confidence, lo=1, key=chance)


def _noise_at_most(step: Step, draws: int) -> Callable[[int], float]:
    scale = float(step.scale)
    if isinstance(step.measure, BoundBestScore):  # geometric
        return lambda value: -math.expm1(-max(value + 1, 0) / scale)
    return Law(scale, draws).at_most
