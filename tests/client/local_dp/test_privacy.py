"""Looks for a likelihood ratio above e^epsilon between the reports of two values. It must find
none, and it must find one in a broken mechanism."""

import numpy as np
import pytest
from scipy import stats

from crypte.local_dp import RandomizedResponse, Rappor
from crypte_common.crypto import randomness
from tests.support.laws import FALSE_ALARM

RUNS = 30_000


def privacy_loss_shown(a, b):
    """A lower bound, from Clopper-Pearson intervals on each outcome."""
    seen = np.array([np.bincount(each, minlength=max(*a, *b) + 1) for each in (a, b)])
    low = np.where(seen > 0, stats.beta.ppf(FALSE_ALARM, seen.clip(1), RUNS - seen + 1), 0)
    high = stats.beta.isf(FALSE_ALARM, seen + 1, (RUNS - seen).clip(1))
    return np.log((low / high[::-1]).max())


def loss_of_response(response):
    return privacy_loss_shown(*(response.report([value] * RUNS) for value in (0, 1)))


def loss_of_rappor(rappor):
    secrets = [rappor.new_secret() for _ in range(2 * RUNS)]
    # These two strings set different bits.
    reports = rappor.report(secrets, ["a"] * RUNS + ["c"] * RUNS)
    return privacy_loss_shown(*np.split(reports[:, 1:] @ 2 ** np.arange(rappor.bits), 2))


@pytest.fixture
def halve_the_noise(monkeypatch):
    coins = randomness.coins

    def halved(words, chance):
        return coins(words, chance / 2 if 0 < chance < 1 else chance)

    return lambda: monkeypatch.setattr(randomness, "coins", halved)


@pytest.mark.parametrize("k", [2, 5])
def test_randomized_response_loses_epsilon_unless_its_noise_is_halved(k, halve_the_noise):
    response = RandomizedResponse(1, range(k))
    assert 0.6 < loss_of_response(response) <= 1
    halve_the_noise()
    assert loss_of_response(response) > 1


def test_one_rappor_report_loses_its_epsilon_unless_its_noise_is_halved(halve_the_noise):
    rappor = Rappor(bits=3, hashes=1, cohorts=1, p=0.1, q=0.9, f=0.7)
    assert rappor.report_epsilon / 2 < loss_of_rappor(rappor) <= rappor.report_epsilon
    halve_the_noise()
    assert loss_of_rappor(rappor) > rappor.report_epsilon


def test_the_permanent_response_loses_the_lifetime_epsilon_unless_halved(halve_the_noise):
    # With these p and q a report is the permanent response, all that endless reports could show.
    rappor = Rappor(bits=3, hashes=1, cohorts=1, p=0, q=1)
    assert rappor.lifetime_epsilon / 2 < loss_of_rappor(rappor) <= rappor.lifetime_epsilon
    halve_the_noise()
    assert loss_of_rappor(rappor) > rappor.lifetime_epsilon
