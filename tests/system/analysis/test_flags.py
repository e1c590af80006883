"""Flags after arithmetic, quantiles at a bound, and running totals with NULL."""

import pytest

import crypte
from crypte import col
from crypte_common.query.terms import Running
from tests.support.plaintext import plaintext

HUGE = 10**12
AGES = [None] * 7 + [1] * 2 + [2] * 3 + [3] * 5


@pytest.fixture
def groups(new_dataset):
    """From far too small for any statistic to ample."""
    columns = {"g": {"range": [1, 30]}, "y": {"boolean": True}}
    rows = [{"g": g, "y": row % 4 > 0} for g in range(1, 31) for row in range(round(1.25**g))]
    return new_dataset({"columns": columns}, rows)


@pytest.mark.parametrize("x", [crypte.share(col("y") == True), crypte.count()])  # noqa: E712
def test_units_signs_and_rounding_change_no_flag(groups, x):
    forms = [100 * x, x / 7, -x, x * -100, abs(x), x + 0, round(x), round(100 * x, -1), x * 1.0]
    outputs = {f"x{number}": form for number, form in enumerate(forms)}
    rows = groups.group_by("g").agg(x=x, **outputs).laplace(0.3).to_dicts(0.95)
    flags = [row["x_swamped"] for row in rows]
    assert set(flags) == {False, True}
    for name in outputs:
        assert [row[f"{name}_swamped"] for row in rows] == flags


def test_arithmetic_on_a_vague_share_stays_flagged(groups):
    x = crypte.share(col("y") == True)  # noqa: E712
    outputs = {
        "shifted": 100 * x + 1000,
        "rest": 5 - x,
        "square": (x + 9) * (x + 9),
        "twice": x + x,
    }
    harmless = {"zero": x * 0, "slight": x / 10**6 + crypte.count() + 10**6}
    rows = groups.group_by("g").agg(x=x, **outputs, **harmless).laplace(0.3).to_dicts(0.95)
    vague = [row for row in rows if row["x_high"] - row["x_low"] >= 0.5 and row["x"] is not None]
    assert vague
    for name in outputs:
        assert all(row[f"{name}_swamped"] for row in vague)
        assert not rows[-1][f"{name}_swamped"]
    assert not any(row[f"{name}_swamped"] for row in vague for name in harmless)


def test_a_quantile_at_a_bound_is_open_and_flagged(new_dataset):
    columns = {"pay": {"bounds": [0, 10], "step": 0.1}, "age": {"range": [1, 3]}}
    rows = [{"pay": pay, "age": 3} for pay in [-5] * 30 + [4] * 40 + [50] * 30]
    dataset, pay = new_dataset({"columns": columns}, rows), col("pay")
    outputs = {
        "bottom": pay.quantile(0.1),
        "middle": pay.median(),
        "top": pay.quantile(0.9),
        "turned": -12 * pay.quantile(0.9),
        "unclamped": col("age").median(),
    }
    [row] = dataset.agg(**outputs).laplace(HUGE).to_dicts(0.95)
    ends = {name: tuple(row[name + end] for end in ("_low", "_high")) for name in outputs}
    assert {name: tuple(end is None for end in each) for name, each in ends.items()} == {
        "bottom": (True, False),
        "middle": (False, False),
        "top": (False, True),
        "turned": (True, False),
        "unclamped": (False, False),
    }
    assert [name for name in outputs if row[f"{name}_swamped"]] == ["bottom", "top", "turned"]
    top = dataset.range_tree("pay", epsilon=HUGE).quantile(0.9, confidence=0.95)
    assert (top["quantile_high"], top["quantile_swamped"]) == (None, True)
    assert dataset.agg(top=pay.quantile(1)).explain(error=1).epsilon > 0


@pytest.fixture
def ages(new_dataset):
    schema = {"columns": {"age": {"range": [1, 3], "missing": []}}}
    return new_dataset(schema, [{"age": age} for age in AGES])


def test_null_is_apart_in_a_cdf(client, ages):
    result = ages.cdf("age", epsilon=HUGE)
    assert result.rows == ((1, 2), (2, 5), (3, 10), (None, 7))
    assert result.grid(0.95).rows[-1] == (None, 7, 7, 7, False)
    assert client.answer(result.id).rows == result.rows
    assert ages.filter(col("age").is_not_null()).cdf("age", epsilon=HUGE).rows == result.rows[:3]


def test_the_plan_of_a_stored_cdf_keeps_its_meaning(ages):
    stored = ages.group_by("age").agg(count=Running(nulls_first=False))
    assert stored.laplace(HUGE).rows == ((1, 2), (2, 5), (3, 10), (None, 17))


@pytest.mark.parametrize("order", ["", "DESC", "NULLS LAST", "DESC NULLS FIRST"])
@pytest.mark.parametrize(("keys", "end"), [("age,", ""), ("", "LIMIT 2"), ("age,", "ORDER BY 1")])
def test_sql_rows_come_as_they_were_summed(client, ages, order, keys, end):
    total = f"SUM(COUNT(*)) OVER (ORDER BY age {order})"
    sql = f"SELECT {keys} {total} FROM {ages.name} GROUP BY age {end}"
    truth = plaintext(ages.name, ["age"], [{"age": age} for age in AGES]).execute(sql).fetchall()
    assert list(client.sql(sql, epsilon=HUGE).rows) == truth
