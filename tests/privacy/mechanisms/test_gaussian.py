import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import opendp.prelude as dp
import pytest
from scipy import stats

import crypte
from crypte import col
from crypte_common.accounting.renyi import gaussian_terms
from crypte_common.mpc.mechanisms.joint_gaussian import joint_gaussian
from tests.privacy.test_sensitivity import by_sqlite
from tests.support.data import EVERYONE, PEOPLE, people
from tests.support.engine import physical_plan, public
from tests.support.laws import FALSE_ALARM
from tests.support.privacy import outcomes, privacy_loss_shown

SMALL = {"columns": {"g": {"range": [0, 1]}, "x": {"range": [-1, 2], "missing": []}}}


def slowly(value):
    return pytest.param(value, marks=pytest.mark.slow)


def opendp_epsilon(rho, delta):
    space = dp.atom_domain(T="i64"), dp.absolute_distance(T="i64")
    gaussian = dp.m.make_gaussian(*space, scale=math.sqrt(0.5 / rho))
    return dp.c.make_zCDP_to_approxDP(gaussian).map(1).epsilon(delta)


@pytest.mark.parametrize("epsilon", ["0.1", "1", "8"])
@pytest.mark.parametrize("delta", ["1e-5", "1e-12"])
def test_a_budget_spent_on_gaussians_alone_buys_what_opendps_conversion_allows(epsilon, delta):
    terms = gaussian_terms(Decimal(epsilon), Decimal(delta))
    rho = float(Decimal(epsilon) - terms.opening_epsilon) / terms.order
    assert 0.99 * float(epsilon) < opendp_epsilon(rho, float(terms.opening_delta)) <= float(epsilon)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT COUNT(x) FROM t",
        "SELECT g, COUNT(*) FROM t GROUP BY g",
        "SELECT SUM(x) FROM t",
        "SELECT g, SUM(x) FROM t GROUP BY g",
        "SELECT g, COUNT(DISTINCT x) FROM t GROUP BY g",
    ],
)
def test_the_l2_sensitivity_by_brute_force(query):
    results, people = by_sqlite(query), list(itertools.product([0, 1], [None, -1, 0, 1, 2]))
    tables = ([results([other, person]) for person in people] for other in people)
    pairs = (pair for each in tables for pair in itertools.combinations(each, 2))
    largest = max(sum((a[key] - b[key]) ** 2 for key in a.keys() | b.keys()) for a, b in pairs)
    [step] = physical_plan(query, SMALL, 2, 1, renyi_order=10).steps
    assert step.sensitivity >= largest
    assert step.sensitivity == largest or "DISTINCT" in query
    assert float(step.scale) == pytest.approx(math.sqrt(step.sensitivity / 0.2))


@pytest.mark.parametrize("noise", ["independent", slowly("joint")])
def test_neighbours_show_no_more_loss_than_rho_allows_unless_sigma_is_far_too_small(pair, noise):
    [step] = physical_plan("SELECT COUNT(x) FROM t", SMALL, 2, 1, renyi_order=4).steps
    allowed = opendp_epsilon(0.25, 0.05)

    def loss(step):
        samples = (outcomes(pair, step, noise, [count]) for count in (0, 1))
        return privacy_loss_shown(*samples, delta=0.05)

    assert loss(step) <= allowed < loss(replace(step, sensitivity=Fraction(1, 16)))


def gaussian_draws(pair, sigma, count):
    return pair.opened(joint_gaussian, public(Fraction(sigma)), public(count))


def fits_gaussian(draws, sigma):
    """Of a wide law, the continuous one is as good as the discrete one."""
    edges = np.unique(np.floor(sigma * np.array([-2, -1.3, -0.7, -0.3, 0, 0.3, 0.7, 1.3, 2])))
    below = stats.norm.cdf(edges / sigma)
    if sigma < 1000:
        support = np.arange(-int(12 * sigma) - 3, int(12 * sigma) + 4)
        pmf = np.exp(-((support / sigma) ** 2) / 2)
        below = (np.cumsum(pmf) / pmf.sum())[np.searchsorted(support, edges)]
    observed = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    return stats.chisquare(observed, np.diff([0, *below, 1]) * len(draws)).pvalue > FALSE_ALARM


@pytest.mark.parametrize("sigma", ["0.6", "3", *(slowly(x) for x in ("41.7", "1e9", "3e16"))])
def test_a_joint_draw_fits_the_discrete_gaussian(pair, sigma):
    draws = gaussian_draws(pair, sigma, 2500)
    fits = [fits_gaussian(draws, factor * float(sigma)) for factor in (0.7, 1, 1.3)]
    assert (len(draws), fits) == (2500, [False, True, False])


@pytest.mark.slow
def test_joint_gaussian_noise_has_a_trusted_curators_variance(pair):
    """Five percent is 6.1 standard errors."""
    assert gaussian_draws(pair, 2, 30_000).var() == pytest.approx(4, rel=0.05)


def test_a_tiny_sigma_gives_zeros_and_a_small_one_ends(pair):
    assert not gaussian_draws(pair, "0.001", 50).any()
    assert not gaussian_draws(pair, "0.1", 50).any()


@pytest.mark.parametrize(("column", "draws"), [("age", 1), ("country", 2)])
def test_served_noise_is_one_gaussian_or_two_and_intervals_cover(client, column, draws):
    schema = {"columns": {"x": {"range": [1, 4000]}, "age": {"range": [0, 1]}}}
    dataset = client.create_dataset(f"gauss_{column}", schema, budget=10, delta=1e-6, key_bits=2048)
    dataset.upload({"x": 1, "age": 0})
    dataset.open_gaussian()
    rows = dataset.filter(col("x") > 1 if column == "age" else col("age") == 1)
    counted = rows.group_by_count("x")
    noise = "joint" if draws == 1 else "independent"
    result = client.sql(counted, rho=0.01, noise=noise)
    assert (result.rho, result.noise) == (0.01, noise)
    counts = np.array([count for _, count in result.rows])
    for factor in (0.7, 1, 1.3):
        edges = np.arange(-4, 5) * 6 + 0.5
        expected = np.diff([0, *stats.norm.cdf(edges, scale=factor * math.sqrt(draws * 100)), 1])
        observed = np.bincount(np.searchsorted(edges, counts), minlength=10)
        assert (stats.chisquare(observed, expected * len(counts)).pvalue > FALSE_ALARM) == (
            factor == 1
        )
    covered = [row["count_low"] <= 0 <= row["count_high"] for row in result.to_dicts(0.95)]
    assert 0.93 <= np.mean(covered) <= 0.98


def test_the_opening_is_paid_once_and_then_rho_adds_up(with_delta):
    dataset = with_delta(budget=1)
    count, terms = dataset.group_by_count("age", "country"), dataset.info().gaussian
    assert count.explain(rho=0.001).opening == terms
    dataset.open_gaussian()
    with pytest.raises(crypte.BudgetExceeded):
        count.gaussian(rho=0.03)
    assert dataset.budget().spent == terms.opening_epsilon
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: count.gaussian(rho=0.001), range(4)))
    dataset.filter(EVERYONE).count().laplace(0.1)
    assert {result.epsilon for result in results} == {Decimal("0.001") * terms.order}
    assert dataset.budget().spent == terms.opening_epsilon + 4 * results[0].epsilon + Decimal("0.1")
    assert dataset.info().delta.remaining == Decimal("5e-7")
    assert count.explain(rho=0.001).opening is None


def test_a_table_set_takes_the_noise_with_less_error(client, with_delta):
    dataset = with_delta(budget=4)
    few = {"all": dataset.group_by_count("sex")}
    many = {
        str(age): dataset.filter(col("age") == age).group_by_count("sex") for age in range(20, 30)
    }
    before = client.explain(many, epsilon=1)
    dataset.open_gaussian()
    after = client.explain(many, epsilon=1)
    assert (before.rho, client.explain(few, epsilon=1).rho) == (None, None)
    assert after.errors[0].error < before.errors[0].error
    released = client.release(many, epsilon=1)
    assert released.epsilon == 1
    assert "Gaussian" in released.methods()


def test_refusals(client, new_dataset, with_delta):
    with pytest.raises(crypte.InvalidInput, match="with a delta"):
        new_dataset(PEOPLE, people(3)).filter(EVERYONE).count().gaussian(rho=0.1)
    dataset = with_delta()
    top = f"SELECT age FROM {dataset.name} GROUP BY age ORDER BY COUNT(*) DESC LIMIT 1"
    with pytest.raises(crypte.InvalidInput, match="not rho"):
        client.sql(top, rho=0.1)
    with pytest.raises(crypte.InvalidInput, match="exactly one of"):
        client.sql(top, rho=0.1, epsilon=1)
    with pytest.raises(crypte.InvalidInput, match="ledger's own"):
        dataset.filter(EVERYONE).count().laplace(1, query_id="gaussian:opening")
    assert dataset.budget().spent == 0


def test_an_allowance_buys_no_opening_and_only_its_part_of_delta(client, with_delta):
    dataset = with_delta(budget=1)
    dataset.set_allowance("capped", 0.2, ahead=True)
    token = client.create_token("capped", "analyst", [dataset.name]).token
    with crypte.connect(client.profile, token=token, csp_token=None) as capped:
        ages = capped.dataset(dataset.name).group_by_count("age")
        with pytest.raises(crypte.BudgetExceeded, match="not open"):
            ages.gaussian(rho=1e-9)
        with pytest.raises(crypte.BudgetExceeded, match="at most about 1e-07"):
            ages.stable(epsilon=0.1, delta=2e-7)
        assert dataset.budget().spent == 0
        assert ages.stable(epsilon=0.1, delta=1e-7).delta == Decimal("1e-7")
        dataset.open_gaussian()
        assert ages.gaussian(rho=0.001).rho == 0.001
    assert [entry.kind for entry in dataset.ledger().entries][2:] == ["gaussian", "query"]
