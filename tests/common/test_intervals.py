"""How often 95% intervals cover the truth, in seeded simulations."""

import numpy as np
import pytest

from crypte_common.estimation.laws import Law
from tests.support.engine import answer, physical_plan
from tests.support.laws import laplace_pmf
from tests.support.simulation import simulated_tables

GROUPS = 20
SCHEMA = {
    "columns": {
        "g": {"range": [1, GROUPS]},
        "sex": {"values": ["F", "M"]},
        "age": {"range": [18, 67]},
        "pay": {"bounds": [0, 200_000]},
    }
}


def table(sizes):
    random = np.random.default_rng(6)
    return {
        "g": (g := np.repeat(np.arange(1, len(sizes) + 1), sizes)),
        "sex": (sex := random.choice(["F", "M"], len(g))),
        "age": 18 + random.binomial(49, 0.4, len(g)),
        "pay": random.lognormal(10.7 + 0.1 * (sex == "M"), 0.5).clip(0, 200_000).round(),
    }


def releases(pair, query, columns, count, noise="joint"):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    exact = answer(pair, query, SCHEMA, rows, 10**14, "independent")
    physical, random = physical_plan(query, SCHEMA, len(rows), 1, noise), np.random.default_rng(7)
    return [simulated_tables(physical, exact, random)["query"] for _ in range(count)]


def covers(row, truth):
    low, high = row["x_low"], row["x_high"]
    return (low is None or low <= truth) and (high is None or truth <= high)


def gap(statistic):
    return lambda t: 1 - statistic(t["pay"][t["sex"] == "F"]) / statistic(t["pay"][t["sex"] == "M"])


LINEAR = {
    "COUNT(*) AS x, COUNT(*) FILTER (WHERE sex = 'F'), SUM(age)": lambda t: len(t["g"]),
    "SUM(pay) AS x": lambda t: t["pay"].sum(),
    "SUM(pay) AS x, AVG(pay)": lambda t: t["pay"].sum(),
    "COUNT(*) - COUNT(*) FILTER (WHERE sex = 'F') AS x": lambda t: (t["sex"] == "M").sum(),
}
OTHERS = {
    "AVG(pay) AS x": lambda t: t["pay"].mean(),
    "STDDEV(pay) AS x": lambda t: t["pay"].std(ddof=1),
    "MEDIAN(age) AS x": lambda t: np.median(t["age"]),
    "QUANTILE_CONT(age, 0.9) AS x": lambda t: np.quantile(t["age"], 0.9),
    "AVG(sex = 'F') AS x": lambda t: (t["sex"] == "F").mean(),
    "1 - AVG(pay) FILTER (WHERE sex = 'F') / AVG(pay) FILTER (WHERE sex = 'M') AS x": gap(np.mean),
    "ABS(AVG(age) - AVG(age) FILTER (WHERE pay >= 1)) AS x": lambda t: 0,
    "(COUNT(*) - COUNT(*) FILTER (WHERE pay >= 1)) * (COUNT(*) - SUM(pay >= 1)) AS x": lambda t: 0,
    "WEIGHTED_AVG(pay, age) AS x": lambda t: np.average(t["pay"], weights=t["age"]),
    "AVG(LEAST(pay, 60000) * age) AS x": lambda t: (t["pay"].clip(max=60000) * t["age"]).mean(),
    "CORR(pay, age) AS x": lambda t: np.corrcoef(t["pay"], t["age"])[0, 1],
    "COVAR_SAMP(pay, age) AS x": lambda t: np.cov(t["pay"], t["age"])[0, 1],
    "REGR_SLOPE(pay, age) AS x": lambda t: np.polyfit(t["age"], t["pay"], 1)[0],
    "REGR_INTERCEPT(pay, age) AS x": lambda t: np.polyfit(t["age"], t["pay"], 1)[1],
    "REGR_R2(pay, age) AS x": lambda t: np.corrcoef(t["pay"], t["age"])[0, 1] ** 2,
    "SUM(pay) / SUM(age) AS x": lambda t: t["pay"].sum() / t["age"].sum(),
}


@pytest.mark.slow
@pytest.mark.parametrize("outputs", [*LINEAR, *OTHERS])
def test_coverage(pair, outputs):
    columns = table(np.geomspace(30, 3000, GROUPS).astype(int))
    truth_of = (LINEAR | OTHERS)[outputs]
    truths = [
        truth_of({name: values[columns["g"] == g] for name, values in columns.items()})
        for g in range(1, GROUPS + 1)
    ]
    count = 15 if "MEDIAN" in outputs or "QUANTILE" in outputs else 80
    found = releases(pair, f"SELECT {outputs} FROM t GROUP BY g", columns, count)
    coverage = np.mean([list(map(covers, rows, truths, strict=True)) for rows in found])
    assert 0.93 <= coverage <= (0.98 if outputs in LINEAR else 1)
    is_near_zero = "FILTER" in outputs or outputs.startswith(("CORR", "COVAR", "REGR"))
    assert not any(rows[-1]["x_swamped"] for rows in found) or is_near_zero


@pytest.mark.parametrize("x", ["COUNT(*)", "COUNT(*) + 1", "SUM(age)", "AVG(age)"])
def test_a_subtotal_of_noisy_cells_is_not_taken_for_public(pair, x):
    query = f"SELECT g, sex, {x} AS x FROM t GROUP BY ROLLUP(g, sex)"
    [rows] = releases(pair, query, table([400] * GROUPS), 1)
    *noisy, total = rows
    assert all(row["x_low"] < row["x_high"] for row in noisy)
    assert (total["x_low"] == total["x_high"]) == x.startswith("COUNT")


@pytest.mark.parametrize("noise", ["joint", "independent"])
def test_coverage_of_reconciled_subtotals(pair, noise):
    columns = table([40] * GROUPS)
    query = "SELECT g, sex, COUNT(*) AS x FROM t GROUP BY ROLLUP(g, sex)"
    hits = [
        covers(
            row,
            np.sum(
                (columns["g"] == (row["g"] or columns["g"]))
                & (columns["sex"] == (row["sex"] or columns["sex"]))
            ),
        )
        for rows in releases(pair, query, columns, 40, noise)
        for row in rows
    ]
    assert 0.93 <= np.mean(hits) <= 0.98


def test_means_of_empty_tiny_and_large_groups(pair):
    columns = table([0, 5, 5000])
    found = releases(pair, "SELECT AVG(pay) AS x FROM t WHERE g <= 3 GROUP BY g", columns, 300)
    for group in (1, 2):
        truth = columns["pay"][columns["g"] == group + 1].mean()
        assert np.mean([covers(rows[group], truth) for rows in found]) >= 0.93
    for row in (row for rows in found for row in rows):
        assert 0 <= row["x_low"] <= row["x_high"] <= 200_000
        assert row["x"] is None or row["x_low"] <= row["x"] <= row["x_high"]
    empty, tiny, large = np.mean([[row["x_swamped"] for row in rows] for rows in found], axis=0)
    assert min(empty, tiny) > 0.9
    assert large == 0


def test_the_variance_of_a_small_group_at_both_bounds_is_covered(pair):
    columns = table([20] * GROUPS) | {"age": np.tile([18, 67], 10 * GROUPS)}
    found = releases(pair, "SELECT VAR_POP(age) AS x FROM t GROUP BY g", columns, 40)
    assert np.mean([covers(row, 24.5**2) for rows in found for row in rows]) >= 0.93


@pytest.mark.parametrize("draws", [1, 2])
@pytest.mark.parametrize("scale", [0.01, 0.7, 3, 40])
def test_half_widths_are_the_least_that_reach_the_confidence(scale, draws):
    support, pmf = laplace_pmf(scale, draws)
    for confidence in (0.5, 0.95, 0.999):
        width = Law(scale, draws).half_width(confidence)
        assert pmf[abs(support) <= width].sum() >= confidence > pmf[abs(support) < width].sum()
