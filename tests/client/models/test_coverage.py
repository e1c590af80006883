"""Seeded samples with simulated noise. benchmarks/models.py has the full study."""

import numpy as np
import pytest

from benchmarks.models import STUDIES, Simulated, study
from crypte_common.wire.models import LinearRegression


@pytest.mark.parametrize(
    ("name", "rows", "epsilon", "gaussian"),
    [
        ("even", 2000, 1, False),
        ("correlated", 2000, 1, True),
        ("equal means", 200, 0.25, False),
        ("unequal means", 2000, 0.25, True),
    ],
)
def test_intervals_cover_and_tests_keep_their_level(name, rows, epsilon, gaussian):
    found = study(name, rows, epsilon, gaussian, samples=200)
    assert found["coverage"] >= 91  # 2.6 standard errors below 95
    assert not found["power"] < 90


@pytest.mark.slow
@pytest.mark.parametrize("name", ["skewed", "categories", "rare values", "weighted"])
def test_intervals_cover_where_noise_dominates(name):
    assert study(name, 3000, 1, False, samples=200)["coverage"] >= 91


def test_an_interval_ends_where_the_test_begins_to_reject():
    description, columns, sample = STUDIES["skewed"]()
    model, random = Simulated(description, columns, 4000, 1), np.random.default_rng(0)
    for _, mixture in model.fit(model.exact(sample(random, 4000)[0]), random)._mixtures:
        low, high = mixture.interval(0.9)
        assert low < mixture.estimate < high
        assert [mixture.p_value(low), mixture.p_value(high)] == pytest.approx([0.1, 0.1], abs=0.002)


@pytest.mark.parametrize(
    ("rows", "epsilon", "weights"), [(10**6, 1, None), (10**6, 0.01, "w"), (10**9, 100, None)]
)
def test_the_most_terms_in_cents_neither_overflow_nor_pass_a_limit(rows, epsilon, weights):
    names = [f"x{n}" for n in range(16)]
    columns = {name: {"bounds": [0, 10**7], "step": 0.01} for name in ("y", "w", *names)}
    description = LinearRegression(outcome="y", terms=names, weights=weights)
    physical = Simulated(description, columns, rows, epsilon)._physical
    assert max(rows * x.measure.largest_term() + x.noise_bound for x in physical.steps) < 2**62
