import itertools
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.quantiles import edges_of
from crypte_common.estimation.tables import tabulate
from crypte_common.mpc.circuits.look_up import look_up
from crypte_common.mpc.mechanisms.zooming import aim, margins
from crypte_common.planner.physical import Step
from crypte_common.planner.zoom import Look
from tests.support.data import EXACT
from tests.support.engine import answer, digits, physical_plan, public, share_bits, share_numbers
from tests.support.laws import FALSE_ALARM
from tests.support.privacy import outcomes, outcomes_on_each, privacy_loss_shown

WIDE = {"columns": {"x": {"bounds": [0, 10**7]}}}


def small_step(epsilon):
    """A median of eight values in two looks, which is quick enough to run thousands of times."""
    schema = {"columns": {"x": {"range": [0, 255]}}}
    zoom = physical_plan("SELECT MEDIAN(x) FROM t", schema, 50, 1).steps[0].measure
    axis = replace(zoom.tally.axes[0], labels=tuple(range(8)))
    zoom = replace(
        zoom,
        tally=replace(zoom.tally, axes=(axis,)),
        number=replace(zoom.number, high=7),
        later_digits=(1,),
    )
    return Step(zoom, Decimal(epsilon), zoom.sensitivity(True))


def grid_of(pair, sql, schema, frame, epsilon, confidence=None):
    results = answer(pair, sql, schema, frame, epsilon)
    physical = physical_plan(sql, schema, len(frame), epsilon)
    return tabulate(physical.bindings["query"], Estimates(physical, results, confidence))


@pytest.mark.parametrize("entries", [2, 64])
def test_a_secret_code_looks_up_a_secret_table(pair, entries):
    random = np.random.default_rng(entries)
    table, codes = random.random((19, entries)) < 0.5, random.integers(0, entries, 300)
    found = pair.opened(
        look_up, share_bits(table), share_bits(digits(codes, entries.bit_length() - 1))
    )
    assert (found == table[:, codes]).all()


@pytest.mark.parametrize("seed", range(6))
def test_without_noise_it_is_the_plaintexts_quantile(pair, seed):
    random = np.random.default_rng(seed)
    low, span = int(random.integers(-(10**6), 10**6)), int(2 ** random.uniform(8, 34))
    kind = {"range": [low, low + 999]} if seed == 0 else {"bounds": [low, low + span]}
    [(low, high)] = kind.values()
    schema = {
        "columns": {"g": {"range": [0, 2]}, "h": {"boolean": True}, "x": kind | {"missing": []}}
    }
    x = (low + (high - low) * random.random(40) ** 4).round()
    x[:9] = low, high, high, np.nan, np.nan, *[x[9]] * 4
    frame = pd.DataFrame({"g": random.integers(0, 3, 40), "h": random.random(40) < 0.5, "x": x})
    fraction = [0.5, 0.25, 0.9, 1 / 3, 0, 1][seed]
    both = f"QUANTILE_CONT(x, {fraction}), QUANTILE_DISC(x, {fraction})"
    sql = f"SELECT g, h, {both} FROM t GROUP BY g, h"
    for g, h, between, row in grid_of(pair, sql, schema, frame, 10**12).rows:
        own = frame.x[(frame.g == g) & (frame.h == h)].dropna()
        if own.empty:
            assert between is row is None
        else:
            assert between == pytest.approx(np.quantile(own, fraction), abs=1e-3)
            assert row == np.quantile(own, fraction, method="inverted_cdf")


def test_a_fraction_keeps_nine_places(pair):
    frame = pd.DataFrame({"x": range(10_000, 300_001, 10_000)})
    sql = "SELECT QUANTILE_DISC(x, 0.66666667), QUANTILE_DISC(x, 0.66666666) FROM t"
    assert grid_of(pair, sql, WIDE, frame, 10**14).rows == ((210_000, 200_000),)


@pytest.mark.slow
def test_a_quantile_with_few_rows_beyond_it_stays_near_the_data_or_is_flagged(pair):
    groups, size = 24, 2000
    x = np.random.default_rng(0).normal(50_000, 3000, groups * size).round()
    frame = pd.DataFrame({"g": np.repeat(range(groups), size), "x": x})
    schema = {"columns": {"x": {"bounds": [0, 10**6]}, "g": {"range": [0, groups - 1]}}}
    sql = "SELECT QUANTILE_CONT(x, 0.99) FROM t GROUP BY g"
    found, _, _, flagged = np.array(grid_of(pair, sql, schema, frame, 2, 0.95).rows, float).T
    errors = abs(found - frame.groupby("g").x.quantile(0.99).to_numpy())
    assert np.median(errors) < 3000
    assert (errors > 50_000)[flagged == 0].sum() <= 4


@pytest.mark.slow
@pytest.mark.parametrize("fraction", [0, 1])
def test_the_first_or_last_row_is_sought_among_the_data_and_flagged(pair, fraction):
    frame = pd.DataFrame({"g": np.repeat(range(12), 2000), "x": [*range(500_000, 502_000)] * 12})
    schema = {"columns": {"x": {"bounds": [0, 10**6]}, "g": {"range": [0, 11]}}}
    sql = f"SELECT QUANTILE_DISC(x, {fraction}) FROM t GROUP BY g"
    found, _, _, flagged = np.array(grid_of(pair, sql, schema, frame, 2, 0.95).rows, float).T
    assert np.median(abs(found - frame.x.quantile(fraction))) < 3000
    assert flagged.all()


def test_blank_rows_are_in_no_look(pair):
    schema = WIDE | {"person": {"id": "id", "max_rows": 3}}
    frame = pd.DataFrame({"id": [1, 2, 3], "x": [1, 5, 9]})
    assert grid_of(pair, "SELECT MEDIAN(x) FROM t", schema, frame, EXACT).rows == ((5,),)


def test_the_bytes_have_one_shape_whatever_the_data(pair):
    shapes = []
    for values in ([0] * 9, [10**7] * 9, range(0, 9 * 10**6, 10**6)):
        answer(pair, "SELECT MEDIAN(x) FROM t", WIDE, [{"x": x} for x in values], 1)
        shapes.append([list(map(len, frames)) for frames in pair.sent])
    assert shapes[0] == shapes[1] == shapes[2]


@pytest.mark.parametrize("rounding", ["down", "up", "discrete"])
@pytest.mark.parametrize("fraction", ["0", "1/7", "1/4", "1/2", "9/10", "1"])
def test_a_scores_sensitivity_by_brute_force(pair, fraction, rounding):
    zoom = replace(small_step(1).measure, fraction=Fraction(fraction), rounding=rounding)
    grouped = replace(zoom, tally=replace(zoom.tally, axes=zoom.tally.axes * 2))
    tables = np.array(list(itertools.product(range(3), repeat=4)))
    ranks = np.pad(tables.cumsum(axis=1), [(0, 0), (1, 0)])
    steps = tables[:, None] - tables[None]
    distances = (0, 1, 2, 9) if zoom.is_in_a_tail else (0,)
    for look, distance in itertools.product((Look(4, 0), Look(4, 1)), distances):
        wanted = pair.run(
            aim, public(zoom), share_numbers(ranks[:, -1:]), public(distance), public(200)
        )
        scores = pair.opened(
            margins, public(zoom), public(look), share_numbers(ranks), wanted, public(200)
        )
        shifts = np.abs(scores[:, None] - scores[None]).max(axis=-1)
        added = shifts[np.abs(steps).sum(axis=-1) == 1].max()
        moved = shifts[(np.abs(steps).sum(axis=-1) == 2) & (steps.sum(axis=-1) == 0)].max()
        assert zoom.score_sensitivity >= 2 * max(added, moved)
        assert grouped.score_sensitivity >= 2 * max(2 * added, moved)
        assert zoom.is_in_a_tail or grouped.score_sensitivity == 2 * max(2 * added, moved)


@pytest.mark.slow
def test_choices_and_counts_follow_their_laws(pair):
    cells, step = np.array([1, 0, 6, 2, 0, 1, 1, 0]), small_step(2)
    results = np.vstack([outcomes(pair, step, "joint", cells) for _ in range(2)])
    ranks = np.pad(cells.cumsum(), (1, 0))
    noise = (results[:, 2:] - np.diff(ranks[edges_of(step.measure, results[:, :2])])).ravel()
    # The median has the rank 5. Each of two looks has a quarter of epsilon, and the counts half.
    scores = np.minimum(5 - ranks[0:5:2], ranks[4::2] - 5 - 0.5)
    for epsilon in (2 / 1.3, 2, 2 / 0.7):
        stops = np.exp(epsilon / 4 * (scores - scores.max()) / 2)
        chances = [
            integrate.quad(
                lambda t, own=own, p=stops: p[own] * np.delete(1 - t * p, own).prod(), 0, 1
            )[0]
            for own in range(3)
        ]
        choices = stats.chisquare(np.bincount(results[:, 0]), np.multiply(chances, len(results)))
        expected = np.diff([0, *stats.dlaplace(epsilon / 4).cdf(range(-5, 5)), 1]) * len(noise)
        counts = stats.chisquare(np.bincount(noise.clip(-5, 5) + 5), expected)
        assert (choices.pvalue > FALSE_ALARM) == (counts.pvalue > FALSE_ALARM) == (epsilon == 2)


@pytest.mark.slow
def test_no_more_loss_than_epsilon_unless_the_scale_is_cut(pair):
    step, neighbours = small_step(2), ([1, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 1])

    def loss(step):
        return privacy_loss_shown(*outcomes_on_each(pair, step, "joint", neighbours))

    assert 0 < loss(step) <= 2 < loss(replace(step, sensitivity=Fraction(step.sensitivity, 8)))


@pytest.mark.slow
def test_intervals_cover_and_follow_the_data(pair):
    """Groups of every size and shape, far inside generous bounds."""
    random, groups = np.random.default_rng(0), 130
    sizes = random.choice([3, 30, 300], groups)
    g = np.repeat(np.arange(groups), sizes)
    x = random.lognormal(np.log(2**15), 0.3, len(g)).round()
    frame = pd.DataFrame({"g": g, "x": np.where(g % 2, x, x.round(-3))})
    schema = {"columns": WIDE["columns"] | {"g": {"range": [0, groups - 1]}}}
    sql, truths = "SELECT g, MEDIAN(x) FROM t GROUP BY g", frame.groupby("g").x.median().to_numpy()
    grids = [grid_of(pair, sql, schema, frame, 2, 0.95) for _ in range(2)]
    _, found, low, high, _ = np.array([grid.rows for grid in grids], float).transpose(2, 0, 1)
    covered = ~(low > truths) & ~(high < truths)
    assert stats.binom.cdf(covered.sum(), covered.size, 0.95) > FALSE_ALARM
    assert np.median(abs(found - truths)[:, sizes == 300]) < 1000
    assert np.median((high - low)[:, sizes == 300]) < 20_000
