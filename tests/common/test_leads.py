"""The lead that a noisy max can tell, against simulated races."""

import numpy as np
import pytest
from scipy import stats

from crypte import col
from crypte.query.scope import Scope
from crypte_common.estimation.leads import lead_notes, leads
from crypte_common.query.terms import Winner
from tests.support.engine import physical_plan

SCHEMA = {"columns": {"g": {"range": [1, 40]}}}
RACES = (10_000, 40)


def planned(kind, k, epsilon, noise="joint"):
    tests = {str(g): col("g") == g for g in range(1, 41)}
    if kind == "top_groups":
        plan = Scope("t").plan(["g"], {}, pick={"kind": kind, "k": k})
    else:
        scores = {name: [{"when": test, "points": 3}] for name, test in tests.items()}
        pick = {"candidates": tests, "k": k} if kind == "best_counts" else {"candidates": scores}
        plan = Scope("t").plan((), {"candidate": Winner()}, pick={"kind": kind, **pick})
    return physical_plan(plan, SCHEMA, 1000, epsilon, noise)


def chance_of_winning(kind, k, physical, lead):
    """The first k lead the others, which win ties."""
    rate, random = 1 / float(physical.steps[0].scale), np.random.default_rng(0)

    def noise():
        if kind == "best_score":
            return random.geometric(-np.expm1(-rate), RACES)
        return stats.dlaplace.rvs(rate, size=(physical.draws, *RACES), random_state=random).sum(0)

    if kind == "top_groups":
        drawn = noise()
        return np.mean(drawn[:, :k].min(axis=1) + lead > drawn[:, k:].max(axis=1))
    won = True
    for taken in range(k):
        drawn = noise()
        won &= drawn[:, taken:k].max(axis=1) + lead > drawn[:, k:].max(axis=1)
    return won.mean()


@pytest.mark.parametrize("epsilon", [0.01, 1])
@pytest.mark.parametrize(
    ("kind", "k", "noise"),
    [
        ("top_groups", 1, "joint"),
        ("top_groups", 4, "independent"),
        ("best_counts", 3, "joint"),
        ("best_score", 1, "joint"),
    ],
)
def test_the_lead_is_enough_and_little_more(kind, k, noise, epsilon):
    physical = planned(kind, k, epsilon, noise)
    lead = leads(physical, 0.95)["query"]
    assert chance_of_winning(kind, k, physical, lead) >= 0.944
    assert chance_of_winning(kind, k, physical, int(0.9 * lead)) < 0.95


def test_notes():
    assert lead_notes(planned("top_groups", 4, 10**9)) == [
        "With 95% confidence, this finds the top 4 of 40 groups if the lead over the rest is at "
        "least 1 row. Noise may decide a closer race."
    ]
    assert lead_notes(planned("top_groups", 99, 1)) == lead_notes(planned("top_groups", 1, 1))
    assert "points" in lead_notes(planned("best_score", 1, 1))[0]
    assert lead_notes(physical_plan("SELECT COUNT(*) FROM t GROUP BY g", SCHEMA, 10, 1)) == []
