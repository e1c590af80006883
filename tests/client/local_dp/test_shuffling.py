import math

import numpy as np
import pytest
from scipy import stats

import crypte
from crypte.local_dp import RandomizedResponse, Shuffler, central_epsilon
from crypte_common.crypto import randomness
from tests.support.laws import FALSE_ALARM


def exact_delta(local_epsilon, epsilon, people, ones):
    """Of shuffled binary reports, whose sum is all they say, when `ones` of the others hold 1."""
    p, sums = RandomizedResponse(local_epsilon).p, np.arange(people)
    holding = stats.binom.pmf(sums[: ones + 1], ones, p)
    others = np.convolve(holding, stats.binom.pmf(sums[: people - ones], people - 1 - ones, 1 - p))
    a, b = np.convolve(others, [p, 1 - p]), np.convolve(others, [1 - p, p])
    return max((x - math.exp(epsilon) * y).clip(0).sum() for x, y in ((a, b), (b, a)))


@pytest.mark.parametrize(("epsilon", "people"), [(0.1, 30_000), (0.5, 5000), (1, 2000)])
def test_the_calibration_holds_for_the_exact_law_and_a_careless_one_does_not(epsilon, people):
    shuffler = Shuffler(epsilon, 1e-6, people)
    assert shuffler.amplifies
    for ones in (0, 10, people // 20):
        assert exact_delta(shuffler.local_epsilon, epsilon, people, ones) <= 1e-6
    assert exact_delta(shuffler.local_epsilon + 4, epsilon, people, 0) > 1e-6


def test_the_bound_is_just_above_the_closed_form_of_the_paper():
    local, delta, people = 4, 1e-6, 100_000
    spread = 8 * math.sqrt(math.exp(local) * math.log(4 / delta) / people)
    paper = math.log1p(math.tanh(local / 2) * (spread + 8 * math.exp(local) / people))
    assert paper <= central_epsilon(local, delta, people) < 1.01 * paper


def test_the_calibration_spends_all_of_epsilon_until_the_bounds_condition_stops_it():
    local = Shuffler(0.5, 1e-6, 100_000).local_epsilon
    assert 0.499999 < central_epsilon(local, 1e-6, 100_000) <= 0.5
    largest = math.log(100_000 / (16 * math.log(4e6)))
    assert Shuffler(3, 1e-6, 100_000).local_epsilon == pytest.approx(largest)
    assert central_epsilon(largest + 0.01, 1e-6, 100_000) == largest + 0.01


@pytest.mark.parametrize(("epsilon", "people"), [(1, 1), (0.1, 200), (8, 100_000)])
def test_outside_the_bound_nothing_is_amplified(epsilon, people):
    shuffler = Shuffler(epsilon, 1e-6, people)
    assert (shuffler.local_epsilon, shuffler.amplifies) == (epsilon, False)


def test_every_order_is_as_likely_and_reports_stay_whole():
    shuffler, reports = Shuffler(1, 1e-6, 3), [[0, 1], [2, 3], [4, 5]]
    shuffles = [shuffler.shuffle(reports) for _ in range(3000)]
    orders, seen = np.unique(shuffles, axis=0, return_counts=True)
    assert [sorted(each) for each in orders.tolist()] == [reports] * 6
    assert stats.chisquare(seen).pvalue > FALSE_ALARM


def test_tied_keys_are_drawn_again(monkeypatch):
    draws = iter([[7, 7], [9, 3]])
    monkeypatch.setattr(randomness, "words", lambda _: np.array(next(draws), np.uint64))
    assert randomness.permutation(2).tolist() == [1, 0]


def test_too_small_a_crowd_is_not_passed_on():
    with pytest.raises(crypte.InvalidInput, match="needs 1,000 reports, and there are 999"):
        Shuffler(1, 1e-6, 1000).shuffle([0] * 999)


@pytest.mark.parametrize("make", [Shuffler, central_epsilon])
@pytest.mark.parametrize("bad", [(0, 0.1, 9), (1, 0, 9), (1, 1, 9), (1, 0.1, 0), (1, 0.1, 2.5)])
def test_bad_settings_are_refused(make, bad):
    with pytest.raises(crypte.InvalidInput):
        make(*bad)
