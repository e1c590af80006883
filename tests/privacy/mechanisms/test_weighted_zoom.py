"""A weighted zoom's stated sensitivities, against the engine's scores on neighbouring tables."""

import itertools

import numpy as np
import pytest

from crypte_common.mpc.mechanisms.zooming import aim, margins
from crypte_common.planner.zoom import Look
from crypte_common.query.conditions import ColumnValue
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import Quantile
from tests.support.engine import physical_plan, share_numbers

HEAVIEST, BINS, REACH = 3, 3, 1000
SCHEMA = {
    "columns": {"g": {"range": [0, 1]}, "x": {"bounds": [0, 5000]}, "w": {"range": [0, HEAVIEST]}}
}


@pytest.mark.parametrize("by", [(), ("g",)])
@pytest.mark.parametrize("fraction", [0, 0.1, 0.3, 0.5, 0.9])
def test_no_weight_moves_a_score_or_the_counts_by_more_than_stated(pair, fraction, by):
    term = Quantile(column="x", fraction=fraction, weight=ColumnValue(name="w"), interpolated=False)
    plan = Plan(dataset="t", by=by, outputs=[Output(name="a", term=term)])
    [step] = physical_plan(plan, SCHEMA, rows=10, epsilon=1).steps
    zoom = step.measure
    others = np.array(list(itertools.product([0, 1, 7], repeat=BINS)))
    own = np.concatenate([weight * np.eye(BINS, dtype=int) for weight in range(HEAVIEST + 1)])
    ranks = np.pad((others[:, None] + own).reshape(-1, BINS).cumsum(axis=1), [(0, 0), (1, 0)])

    async def score(party, ranks):
        wanted = await aim(party, zoom, ranks[:, -1:], 4 * zoom.is_in_a_tail, REACH)
        return await margins(party, zoom, Look(BINS, 0), ranks, wanted, REACH)

    scores = pair.opened(score, share_numbers(ranks)).reshape(len(others), len(own), BINS)
    within_a_group = np.ptp(scores, axis=1).max()
    between_groups = 2 * abs(scores - scores[:, :1]).max() * len(by)
    # Half of epsilon goes to the looks, and a choice costs twice what its scores can move.
    assert len(zoom.looks) * 2 * max(within_a_group, between_groups) / step.scale <= 0.5
    assert 2 * HEAVIEST / zoom.counts_scale(step.scale) <= 0.5
