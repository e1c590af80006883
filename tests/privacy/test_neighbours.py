"""Runs each measurement many times on neighbouring tables, and looks for a likelihood ratio
above e^epsilon. It must find none, and it must find one when the noise scale is halved."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from crypte_common.query.conditions import Compare
from crypte_common.query.picks import BestCounts
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import Winner
from tests.support.engine import answer, physical_plan
from tests.support.laws import FALSE_ALARM
from tests.support.privacy import outcomes, outcomes_on_each, privacy_loss_shown

SCHEMA = {"columns": {"g": {"range": [0, 1]}, "x": {"range": [0, 1]}, "y": {"range": [-1, 2]}}}
EPSILON = 2


def table(*pairs):
    return [{"g": g, "x": x, "y": g + x} for g, x in pairs]


def best_of(k, **candidates):
    conditions = {name: Compare(column=c, op="=", value=v) for name, (c, v) in candidates.items()}
    measure = BestCounts(candidates=conditions, k=k)
    return Plan(dataset="t", pick=measure, outputs=[Output(name="best", term=Winner())])


GROUPS = "SELECT COUNT(*) FROM (SELECT x FROM t GROUP BY x HAVING COUNT(*) {})"
# A query, and its exact cells on each of two neighbouring tables.
CASES = {
    "count": ("SELECT COUNT(*) FROM t WHERE x = 1", [[0]], [[1]]),
    "group-by": ("SELECT x, COUNT(*) FROM t GROUP BY x", [[1], [0]], [[0], [1]]),
    "sum": ("SELECT SUM(y) FROM t", [[-1]], [[2]]),
    "sum by": ("SELECT g, SUM(y) FROM t GROUP BY g", [[2], [0]], [[0], [2]]),
    "distinct": ("SELECT COUNT(DISTINCT x) FROM t", [[2, 0]], [[1, 1]]),
    "distinct by": (
        "SELECT g, COUNT(DISTINCT x) FROM t GROUP BY g",
        [[1, 0], [0, 0]],
        [[0, 0], [0, 1]],
    ),
    "at least": (GROUPS.format(">= 2"), [[2, 0]], [[1, 1]]),
    "between": (GROUPS.format("= 1"), [[2, 0]], [[1, 1]]),
    "top": ("SELECT x FROM t GROUP BY x ORDER BY COUNT(*) DESC LIMIT 1", [[0, 2]], [[1, 1]]),
    "best": (best_of(1, a=("x", 1), b=("g", 1)), [[0, 2]], [[1, 1]]),
}


@pytest.mark.parametrize("case", CASES)
def test_no_measurement_loses_more_than_epsilon_unless_its_scale_is_halved(pair, case):
    query, *neighbours = CASES[case]
    [step] = physical_plan(query, SCHEMA, rows=4, epsilon=EPSILON).steps

    def loss(step, noise):
        return privacy_loss_shown(*outcomes_on_each(pair, step, noise, neighbours))

    assert 0 < loss(step, "joint") <= EPSILON
    assert 0 < loss(step, "independent") <= EPSILON
    assert loss(replace(step, sensitivity=Fraction(step.sensitivity, 2)), "joint") > EPSILON


def test_each_pick_has_fresh_noise_at_its_share_of_epsilon(pair):
    plan = best_of(2, a=("x", 0), b=("x", 1), c=("g", 1))
    [step] = physical_plan(plan, SCHEMA, rows=4, epsilon=EPSILON).steps
    picks = outcomes(pair, step, "joint", [[3, 0, 3]])
    assert (picks[:, 0] != picks[:, 1]).all()
    # Once the third has won, the other two meet under new noise of scale 2k / epsilon.
    noise = np.arange(-80, 81)
    law = stats.dlaplace(EPSILON / 4)
    upset = np.sum(law.pmf(noise) * law.sf(noise + 3))
    seconds = picks[picks[:, 0] == 2, 1]
    assert stats.binomtest((seconds == 1).sum(), len(seconds), upset).pvalue > FALSE_ALARM


@pytest.mark.parametrize("case", [*CASES, "scan"])
def test_message_sizes_do_not_depend_on_the_rows(pair, case):
    query = CASES.get(case, ["SELECT g, COUNT(*) FROM t WHERE x = 1 OR g = 0 GROUP BY g"])[0]
    sizes = []
    for rows in (table(*[(0, 0)] * 6), table(*[(0, 1), (1, 1), (1, 0)] * 2)):
        answer(pair, query, SCHEMA, rows, EPSILON)
        sizes.append([list(map(len, frames)) for frames in pair.sent])
    assert sizes[0] == sizes[1]
    assert sizes[0][0]
