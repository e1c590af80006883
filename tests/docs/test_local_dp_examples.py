"""The RAPPOR and AHP examples, and the overfitting study, show what they say they do."""

import re
from decimal import Decimal

import numpy as np
import pytest

from benchmarks import overfitting
from examples import ahp
from tests.docs.test_examples import EXAMPLES, run
from tests.support.data import EXACT

pytestmark = pytest.mark.slow


def test_rappor_finds_the_common_pages():
    printed = run(EXAMPLES / "rappor.py")
    assert "700,000 reports from 100,000 clients" in printed
    rows = re.findall(r"^site\S+ +(\d+) +(-?\d+) +(\d+)( +found)?$", printed, re.MULTILINE)
    for true, estimate, error, _ in rows:
        assert abs(int(estimate) - int(true)) < 7 * int(error) < 25_000
    # These lie so far above the threshold that chance cannot hide them.
    common = [bool(found) for true, _, _, found in rows if int(true) > 28_000]
    assert common == [True] * 8
    assert sum(bool(found) for *_, found in rows) < 25


def test_ahp_beats_the_plain_histogram_at_the_same_epsilon():
    printed = run(EXAMPLES / "ahp.py")
    assert re.search(r"spent epsilon 0\.10*\.$", printed, re.MULTILINE)
    plain, clustered = map(float, re.findall(r"([\d.]+) +[\d.]+$", printed, re.MULTILINE))
    assert clustered < 0.75 * plain


def test_without_noise_ahp_gives_the_true_counts(new_dataset):
    truth = np.zeros(len(ahp.PRICES), int)
    truth[[0, 500, 999]] = 4, 9, 4
    sales = new_dataset(ahp.SCHEMA, [{"price": int(n)} for n in np.repeat(ahp.PRICES, truth)])
    estimate, clusters = ahp.ahp(sales, Decimal(EXACT))
    assert estimate.tolist() == truth.tolist()
    assert list(map(len, clusters)) == [997, 2, 1]


def test_more_noise_makes_larger_clusters():
    counts = np.array([0, 0, 0, 10, 11, 12, 500, 501])
    assert ahp.cluster_starts(counts, variance=20) == [3, 6]
    assert ahp.cluster_starts(counts, variance=0.01) == [3, 4, 5, 6, 7]


def test_gaussian_answers_overfit_less_than_exact_ones():
    outcome = overfitting.study(1000, 1000, np.random.default_rng(1))
    # The vote's accuracy on the sample tends to Phi(sqrt(2k / (pi n))), which is 0.7875 here.
    assert abs(outcome.rounded.overfit - 0.2875) < 0.02
    assert outcome.rounded.sample == 0 < outcome.gaussian.sample
    assert outcome.gaussian.population < 0.6 * outcome.rounded.population
