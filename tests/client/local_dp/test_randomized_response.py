import math
from itertools import product

import numpy as np
import pytest
from scipy import stats

import crypte
from crypte.local_dp import RandomizedResponse
from crypte_common.crypto import randomness
from tests.support.laws import FALSE_ALARM


@pytest.mark.parametrize(("epsilon", "k"), [(math.log(3), 2), (0.5, 3), (2, 25)])
def test_reports_have_the_closed_form_probabilities(epsilon, k):
    response = RandomizedResponse(epsilon, range(k))
    law = np.array([1, math.exp(epsilon), *[1] * (k - 2)]) / (math.exp(epsilon) + k - 1)
    assert (response.q, response.p) == pytest.approx(tuple(law[:2]))
    seen = np.bincount(response.report([1] * 100_000), minlength=k)
    assert stats.chisquare(seen, 100_000 * law).pvalue > FALSE_ALARM


def test_over_every_outcome_estimates_are_unbiased_and_have_the_stated_variance():
    response, held = RandomizedResponse(0.7, ["a", "b", "c"]), [0, 0, 0, 1, 1]
    outcomes = list(product(range(3), repeat=len(held)))
    chances = np.where(np.equal(outcomes, held), response.p, response.q).prod(axis=1)
    counts = np.array([[e.count for e in response.estimate(each).values()] for each in outcomes])
    assert chances @ counts == pytest.approx([3, 2, 0])
    assert chances @ (counts - [3, 2, 0]) ** 2 == pytest.approx(
        [response.variance(5, holders) for holders in (3, 2, 0)]
    )
    assert counts.sum(axis=1) == pytest.approx(5)


def test_the_binary_variance_is_warners():
    [no, yes] = RandomizedResponse(math.log(3)).estimate([0] * 40 + [1] * 60).values()
    assert (no.count, yes.count, no.variance, yes.variance) == pytest.approx((30, 70, 75, 75))


def test_places_on_a_grid_are_counted():
    response = RandomizedResponse(3, product(range(4), repeat=2))
    estimates = response.estimate(response.report([(1, 2)] * 15_000 + [(3, 0)] * 5000))
    for place, each in estimates.items():
        truth = {(1, 2): 15_000, (3, 0): 5000}.get(place, 0)
        assert abs(each.count - truth) < 7 * each.standard_error < 1000


def test_a_huge_epsilon_still_leaves_a_chance_of_noise():
    assert RandomizedResponse(10**6).q > 0


def test_uniform_draws_reject_the_incomplete_run(monkeypatch):
    draws = iter([[2**64 - 1, 4], [2**64 - 2]])
    monkeypatch.setattr(randomness, "words", lambda _: np.array(next(draws), np.uint64))
    assert randomness.below(3, 2).tolist() == [2, 1]


@pytest.mark.parametrize("epsilon", [0, -1, 1e-20, math.inf, math.nan, "1", None, True, 10**400])
def test_a_bad_epsilon_is_refused(epsilon):
    with pytest.raises(crypte.InvalidInput, match="epsilon"):
        RandomizedResponse(epsilon)


@pytest.mark.parametrize("values", [[], [1], [1, 1, 2], "ab", 5, [[1], [2]]])
def test_bad_values_are_refused(values):
    with pytest.raises(crypte.InvalidInput):
        RandomizedResponse(1, values)


@pytest.mark.parametrize("held", [["private"], "private", [["private"]], None])
def test_an_unlisted_value_is_refused_without_being_repeated(held):
    with pytest.raises(crypte.InvalidInput) as refusal:
        RandomizedResponse(1).report(held)
    assert "private" not in str(refusal.value)


@pytest.mark.parametrize("reports", [[], [2], [-1], [0.5], ["0"], [[0]], [[0], [0, 1]], 1])
def test_bad_reports_are_refused(reports):
    with pytest.raises(crypte.InvalidInput):
        RandomizedResponse(1).estimate(reports)
