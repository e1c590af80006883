import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import crypte
from crypte import col
from crypte_common.mpc.mechanisms.exponential import rank_scores
from crypte_common.query.picks import BestScore, NearQuantile, Points
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import Winner
from tests.support.data import EXACT, PEOPLE, people
from tests.support.engine import physical_plan, public, share_numbers
from tests.support.laws import FALSE_ALARM
from tests.support.privacy import outcomes, outcomes_on_each, privacy_loss_shown

SCHEMA = {"columns": {"g": {"range": [0, 1]}, "x": {"range": [0, 3]}}}


def step_of(pick, epsilon, by=()):
    plan = Plan(dataset="t", by=by, pick=pick, outputs=[Output(name="won", term=Winner())])
    return physical_plan(plan, SCHEMA, 50, epsilon).steps[0]


def counting(*values):
    return BestScore(candidates={str(x): [Points(when=col("x") == x)] for x in values})


def permute_and_flip(scores, epsilon):
    """In a random order, stop at a candidate with chance exp(epsilon (score - best) / 2)."""
    stops, chances = np.exp(epsilon * (np.array(scores) - max(scores)) / 2), np.zeros(len(scores))
    for order in map(list, itertools.permutations(range(len(scores)))):
        chances[order] += stops[order] * np.cumprod([1, *(1 - stops[order][:-1])])
    return chances / chances.sum()


@pytest.mark.slow
def test_selection_probabilities_are_those_of_permute_and_flip(pair):
    scores = [3, 0, 3, 5]
    step = step_of(counting(0, 1, 2, 3), epsilon=1)
    seen = np.bincount(np.ravel([outcomes(pair, step, "joint", scores) for _ in range(2)]))
    for epsilon in (1 / 1.3, 1, 1 / 0.7):
        fit = stats.chisquare(seen, permute_and_flip(scores, epsilon) * seen.sum())
        assert (fit.pvalue > FALSE_ALARM) == (epsilon == 1)


@pytest.mark.parametrize(
    ("pick", "neighbours"),
    [(counting(0, 1), ([1, 1], [0, 2])), (NearQuantile(column="x"), ([2, 0, 0, 0], [1, 1, 0, 0]))],
    ids=["scores", "quantile"],
)
def test_no_more_loss_than_epsilon_unless_the_scale_is_cut(pair, pick, neighbours):
    step = step_of(pick, epsilon=2)

    def loss(step):
        return privacy_loss_shown(*outcomes_on_each(pair, step, "joint", neighbours))

    assert 0 < loss(step) <= 2 < loss(replace(step, sensitivity=Fraction(step.sensitivity, 4)))


@pytest.mark.parametrize("fraction", [0, 0.25, 0.5, 0.9, 1])
def test_the_quantiles_sensitivity_by_brute_force(pair, fraction):
    tables = np.array(list(itertools.product(range(3), repeat=4)))
    scores = pair.opened(
        rank_scores, share_numbers(tables), public(Fraction(str(fraction))), public(8)
    )
    ranks, whole = tables.cumsum(axis=1), Fraction(str(fraction)).denominator
    wanted = fraction * ranks[:, -1:]
    assert scores == pytest.approx(
        -whole * np.maximum(0, np.maximum(ranks - tables - wanted, wanted - ranks))
    )

    steps = tables[:, None] - tables[None]
    shifts = np.abs(scores[:, None] - scores[None]).max(axis=-1)
    added = shifts[np.abs(steps).sum(axis=-1) == 1].max()
    moved = shifts[(np.abs(steps).sum(axis=-1) == 2) & (steps.sum(axis=-1) == 0)].max()
    pick = NearQuantile(column="x", fraction=fraction)
    assert step_of(pick, 1).sensitivity == 2 * max(added, moved)
    assert step_of(pick, 1, by=["g"]).sensitivity == 2 * max(2 * added, moved)


def test_through_the_servers(new_dataset):
    rows = [row | {"pay": 1000 * row["age"] + n} for n, row in enumerate(people(201))]
    dataset = new_dataset({"columns": PEOPLE["columns"] | {"pay": {"bounds": [0, 50_000]}}}, rows)
    scores = {
        "men": col("sex") == "Male",
        "women, thrice": [(3, col("sex") == "Female")],
        "all but Mexico": [(1, col("age") >= 20), (-2, col("country") == "Mexico")],
    }
    assert dataset.pick_best(scores, epsilon=EXACT).value == "women, thrice"
    for sex, age in dataset.pick_quantile("age", 0.85, by="sex", epsilon=EXACT).rows:
        assert age == np.quantile([r["age"] for r in rows if r["sex"] == sex], 0.85, method="lower")
    median = np.median([row["pay"] for row in rows])
    assert dataset.pick_quantile("pay", epsilon=EXACT).value == pytest.approx(median, abs=32)
    with pytest.raises(crypte.InvalidInput, match="joint noise"):
        dataset.pick_quantile("age", epsilon=1, noise="independent")
    with pytest.raises(crypte.InvalidInput, match="needs rows"):
        new_dataset(PEOPLE | {"rows": False}).pick_quantile("age", epsilon=1)
