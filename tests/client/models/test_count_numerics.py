"""Seeded studies of coverage, size and power, without servers."""

import numpy as np
import pytest
from scipy import stats

from benchmarks import models_of_counts as studies
from crypte.models.counts.chi_square import chi_square
from crypte.models.counts.logit import Logit
from crypte.models.counts.odds_tables import FullTable, Margins
from crypte.models.counts.product_limit import product_limit
from crypte.models.counts.tails import beyond, critical
from crypte_common.estimation.laws import Law

each_law = pytest.mark.parametrize("noise", ["Laplace 1", "Laplace 0.25", "Gaussian 1"])


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_tails_are_those_of_a_normal_plus_a_laplace_draw():
    z, laplace = np.array([0, 0.5, 2, 6, 20]), stats.laplace(scale=0.5**0.5)
    np.testing.assert_allclose(beyond(z, 0), 2 * stats.norm.sf(z), 1e-6)
    np.testing.assert_allclose(beyond(z, 1), 2 * laplace.sf(z), 1e-6)
    mixed = stats.norm.expect(lambda x: 2 * laplace.sf(3 * 2**0.5 - x))
    assert beyond(3, 0.5) == pytest.approx(mixed, 1e-5)
    assert critical(0.99, 1) == pytest.approx(laplace.isf(0.005))


@each_law
def test_logistic_intervals_cover(noise, random):
    found = studies.logistic(studies.LOGISTIC["2x2, 200 rows"], studies.LAWS[noise], 300, random)
    assert found["least coverage"] >= 0.92
    assert found["power"] > {"Laplace 1": 0.8}.get(noise, 0.1)


@each_law
@pytest.mark.parametrize("case", ["2x5, 1,000 rows", "3x20 half empty, 2,000 rows"])
def test_independence_keeps_its_level(case, noise, random):
    found = studies.independence(studies.INDEPENDENCE[case], studies.LAWS[noise], 600, random)
    assert found["size"] <= 0.07
    assert found["power"] > {"Laplace 1": 0.7}.get(noise, 0.2)


@each_law
@pytest.mark.parametrize("case", ["60 times, 1,000 rows", "early end, 1,000 times, 2,000 rows"])
def test_survival_intervals_cover(case, noise, random):
    found = studies.survival(studies.SURVIVAL[case], studies.LAWS[noise], 400, random)
    assert found["least coverage"] >= 0.92
    assert found["width"] < 0.15


def test_one_wild_draw_is_no_tiny_p_value():
    """Noise of 40 at a scale of 4 comes once in 22,000 cells. A normal law would say 1e-12."""
    counts = np.array([[5000.0, 5000, 42], [5000, 5000, -38]])
    assert 1e-9 < chi_square(counts, Law(4, 1)).p_value < 1e-4


def test_a_count_that_may_be_nothing_leaves_one_end_open():
    fit = Logit(FullTable(np.array([[200.0, 200], [200, 3]]), Law(2, 1)))
    low, high = fit.interval(1, 0.95)
    assert (low, high < -2) == (-np.inf, True)
    assert fit.p_value(1, high) == pytest.approx(0.05)


def test_margins_know_the_variance_of_a_weighted_sum(random):
    of_hits, of_rows = random.normal(size=(2, 24))
    large, small, sums = Law(2, 1), Law(6, 1), []
    for _ in range(2000):
        margins = [small.simulate(random, (size, 2)) for size in (2, 3, 4)]
        table = Margins(large.simulate(random, (2, 3, 4)), large, margins, small)
        sums.append(of_hits @ table.hits + of_rows @ table.rows)
    assert table.noise(of_hits, of_rows).sum() == pytest.approx(np.var(sums), rel=0.1)


def test_noise_alone_is_seldom_taken_for_anything(random):
    law, found = Law(8, 1), []
    for _ in range(100):
        counts = law.simulate(random, (3, 4, 2))
        curve = product_limit(*counts.reshape(2, -1), np.ones(12, bool), law, 0.95)
        assert (np.diff(curve.survival, prepend=1) <= 0).all()
        low, high = Logit(FullTable(counts, law)).interval(1, 0.95)
        p_value = chi_square(counts[..., 0], law).p_value
        found.append([high - low < 10, p_value < 0.05, not curve.swamped.all()])
    assert (np.mean(found, 0) <= 0.1).all()
