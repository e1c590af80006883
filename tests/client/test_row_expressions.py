"""The SDK's expressions on rows, through real servers, against pandas on the plaintext."""

import numpy as np
import pandas as pd
import pytest

import crypte
from crypte import col, when
from tests.support.data import AMPLE_BUDGET

EXACT = 10**12
COLUMNS = {
    "pay": {"bounds": [-100, 1_000_000], "missing": []},
    "hours": {"range": [0, 60]},
    "w": {"bounds": [0, 20], "step": 0.5},
    "site": {"values": ["North", "South"]},
}
pay, hours = col("pay"), col("hours")


@pytest.fixture(scope="module")
def table():
    random, rows = np.random.default_rng(0), 400
    return pd.DataFrame(
        {
            "pay": np.where(random.random(rows) < 0.1, np.nan, random.integers(-100, 9000, rows)),
            "hours": random.integers(0, 61, rows),
            "w": random.integers(0, 41, rows) / 2,
            "site": random.choice(["North", "South"], rows),
        }
    )


@pytest.fixture(scope="module")
def staff(client, table):
    schema = {"columns": COLUMNS}
    dataset = client.create_dataset("staff_rows", schema, budget=AMPLE_BUDGET, key_bits=2048)
    dataset.upload(table)
    return dataset


def weighted_median(t):
    known = t.dropna().sort_values("pay")
    return known.pay[known.w.cumsum() >= known.w.sum() / 2].iloc[0]


@pytest.mark.parametrize(
    ("term", "truth"),
    [
        ((pay * hours).sum(), lambda t: (t.pay * t.hours).sum()),
        ((1 - pay / 4).mean(), lambda t: (1 - t.pay / 4).mean()),
        (pay.clip(0, 5000).mean(), lambda t: t.pay.clip(0, 5000).mean()),
        (pay.fill_null(7).sum(), lambda t: t.pay.fillna(7).sum()),
        ((abs(pay - 4000) // 100).sum(), lambda t: (abs(t.pay - 4000) // 100).sum()),
        ((hours**2).apply("ln").mean(), lambda t: np.log(t.hours[t.hours > 0] ** 2).mean()),
        (when(pay > hours * 99, hours, 0).sum(), lambda t: t.hours[t.pay > t.hours * 99].sum()),
        ((pay + hours).median(), lambda t: (t.pay + t.hours).median()),
        ((hours // 10).count_distinct(), lambda t: (t.hours // 10).nunique()),
        (hours.mean(weight="w"), lambda t: np.average(t.hours, weights=t.w)),
        (hours.var(weight="w"), lambda t: np.cov(t.hours, aweights=t.w, ddof=0)),
        (crypte.share(hours > 30, weight="w"), lambda t: np.average(t.hours > 30, weights=t.w)),
        (pay.median(weight="w"), weighted_median),
    ],
)
def test_an_aggregate_of_an_expression(staff, table, term, truth):
    assert staff.agg(x=term).laplace(EXACT).value == pytest.approx(truth(table), rel=1e-5)


def test_groups_of_an_expression(staff, table):
    rows = staff.filter(pay.between(0, 9999)).group_by_count((pay // 2000).named("band"))
    truth = (table.pay[table.pay >= 0] // 2000).value_counts().sort_index()
    assert rows.laplace(EXACT).rows == tuple(truth.items())


@pytest.mark.parametrize("term", [pay.clip(0, 500).sum(), pay.sum().where(pay.between(0, 500))])
def test_a_clamp_or_a_filter_sets_the_sensitivity(staff, term):
    [measure] = staff.agg(x=term).explain(epsilon=1).measures
    assert measure.sensitivity == 500


def test_bounds_are_estimated_in_one_call(staff, table):
    ends = np.quantile(table.pay.dropna(), [0.05, 0.95], method="inverted_cdf")
    assert staff.estimate_bounds("pay", epsilon=EXACT, tail=0.05) == tuple(ends)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (hours.mean(weight="pay"), "can be negative"),
        ((col("site") * 2).sum(), r"cannot take \(text, number\)"),
        ((pay**5).sum(), "2\\^80"),
    ],
)
def test_a_refusal_names_its_cause_and_is_free(staff, term, cause):
    spent = staff.budget().spent
    with pytest.raises(crypte.CrypteError, match=cause):
        staff.agg(x=term).laplace(1)
    assert staff.budget().spent == spent


def test_blank_rows_add_nothing_to_an_expression(new_dataset):
    schema = {"columns": COLUMNS, "person": {"id": "id", "max_rows": 3}}
    rows = [{"id": n, "pay": None, "hours": n, "w": 1, "site": "North"} for n in (1, 2)]
    total = (pay.fill_null(100) + 5 - hours).sum()
    query = new_dataset(schema, rows).group_by("site").agg(x=total)
    assert query.laplace(EXACT).rows == (("North", 207), ("South", 0))
