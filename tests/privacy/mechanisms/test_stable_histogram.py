from collections import Counter
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import pytest
from scipy import stats

import crypte
from crypte_common.mpc.mechanisms import stable_histogram
from crypte_common.mpc.mechanisms.stable_histogram import threshold_for
from crypte_common.query.picks import StableCounts
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import Winner
from tests.support.data import EXACT, people
from tests.support.engine import physical_plan
from tests.support.laws import assert_laplace
from tests.support.privacy import outcomes, outcomes_on_each, privacy_loss_shown


def step_of(epsilon, delta):
    outputs = [Output(name="count", term=Winner())]
    plan = Plan(dataset="t", by=["x"], pick=StableCounts(delta=delta), outputs=outputs)
    return physical_plan(plan, {"columns": {"x": {"range": [0, 1]}}}, 50, epsilon).steps[0]


@pytest.mark.parametrize("scale", [Fraction(1, 2), Fraction(2), Fraction(200, 3)])
@pytest.mark.parametrize("delta", [0.01, 1e-9])
def test_the_threshold_is_the_least_that_hides_a_single_row(scale, delta):
    threshold, law = threshold_for(scale, Decimal(delta), 1), stats.dlaplace(1 / float(scale))
    assert law.cdf(1 - threshold) <= delta / 2 < law.cdf(2 - threshold)


def test_an_empty_group_never_shows_and_a_large_one_has_its_noise(pair):
    shown = outcomes(pair, step_of(1, 0.5), "joint", [0, 50])
    assert not shown[:, 0].any()
    assert_laplace(shown[:, 1] - 50, scale=2)


def test_large_groups_lose_no_more_than_epsilon_unless_the_scale_is_halved(pair):
    def loss(step):
        runs = outcomes_on_each(pair, step, "joint", ([20, 21], [21, 20]))
        return privacy_loss_shown(*runs, delta=0.05)

    step = step_of(2, 0.05)
    assert loss(step) <= 2 < loss(replace(step, sensitivity=1))


def test_a_group_of_one_row_shows_only_within_delta_unless_the_threshold_is_cut(pair, monkeypatch):
    def loss():
        runs = outcomes_on_each(pair, step_of(2, 0.05), "joint", ([1, 20], [0, 21]))
        return privacy_loss_shown(*(1 * (run[:, :1] != 0) for run in runs), delta=0.05)

    assert loss() == 0
    monkeypatch.setattr(stable_histogram, "threshold_for", lambda *_: 1)
    assert loss() > 2


def test_through_the_servers_with_delta_in_the_ledger(with_delta):
    dataset = with_delta(delta=1e-6, rows=15)
    truth = Counter((row["age"], row["country"]) for row in people(15))
    counts = dataset.group_by_count("age", "country")
    result = counts.stable(epsilon=EXACT, delta=6e-7)
    assert (
        {row[:2]: row[2] for row in result.rows} == {k: n for k, n in truth.items() if n > 1} != {}
    )
    assert result.delta == dataset.info().delta.spent == Decimal("6e-7")
    with pytest.raises(crypte.BudgetExceeded, match="delta"):
        counts.stable(epsilon=1, delta=6e-7)
    assert counts.stable(epsilon=0.1, delta=1e-12).rows == ()
