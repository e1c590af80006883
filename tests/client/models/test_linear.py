import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import crypte
from crypte import col

HUGE = 10**12


def assert_agrees(fit, outcome, columns, weights=1, confidence=0.95, rtol=1e-6):
    truth = sm.WLS(
        outcome.astype(float), sm.add_constant(pd.DataFrame(columns).astype(float)), weights
    ).fit()
    ours = fit.to_pandas(confidence).set_index("term").loc[["Intercept", *columns]]
    low, high = truth.conf_int(1 - confidence).T.to_numpy()
    for name, expected in [
        ("estimate", truth.params),
        ("standard_error", truth.bse),
        ("estimate_low", low),
        ("estimate_high", high),
    ]:
        np.testing.assert_allclose(ours[name].astype(float), expected, rtol=rtol, err_msg=name)
    np.testing.assert_allclose(ours.p_value, truth.pvalues, rtol=100 * rtol, atol=1e-12)
    assert not fit.swamped


def test_numbers_and_a_category_agree_with_ols(staff, staff_rows):
    fit = staff.linear_regression("pay", ["age", "sex"], epsilon=HUGE)
    assert [row["term"] for row in fit.to_dicts()] == ["Intercept", "age", "sex[M]"]
    rows = staff_rows
    assert_agrees(fit, rows.pay, {"age": rows.age, "sex[M]": rows.sex == "M"}, confidence=0.9)


def test_null_drops_a_row_and_a_value_without_rows_gets_no_estimate(staff, staff_rows):
    fit = staff.linear_regression("pay", ["job", "hours", "union"], epsilon=HUGE)
    rows = staff_rows.dropna()
    columns = {f"job[{job}]": rows.job == job for job in ("nurse", "chef")}
    assert_agrees(fit, rows.pay, columns | {"hours": rows.hours, "union[True]": rows.union})
    pilots = fit.to_dicts()[1]
    assert (pilots["term"], pilots["estimate"], pilots["swamped"]) == ("job[pilot]", None, True)
    assert (pilots["estimate_high"], pilots["p_value"]) == (math.inf, 1)


def test_weights_bands_expressions_and_a_filter_agree_with_wls(staff, staff_rows):
    terms = [col("hours").bands(20, 40), col("age") ** 2 / 100, col("weight") > 4]
    fit = staff.filter(col("age") >= 25).linear_regression(
        col("pay").clip(40_000, 80_000) / 12, terms, weights="weight", epsilon=HUGE
    )
    rows = staff_rows.dropna().query("age >= 25")
    columns = {
        "hours[[20, 40)]": (rows.hours >= 20) & (rows.hours < 40),
        "hours[>=40]": rows.hours >= 40,
        "power(age, 2) / 100": rows.age**2 / 100,
        "weight > 4[True]": rows.weight > 4,
    }
    assert_agrees(fit, rows.pay.clip(40_000, 80_000) / 12, columns, rows.weight)


def test_a_fit_is_read_again_for_free_with_the_same_intervals(client, staff):
    before = staff.budget().spent
    fit = staff.filter(col("age") > 20).linear_regression("pay", "sex", epsilon=3)
    again = client.answer(fit.id)
    assert (again.to_dicts(), str(again)) == (fit.to_dicts(), str(fit))
    assert staff.budget().spent == before + 3
    wording = 'Linear regression of pay on sex, among rows where "age" > 20'
    assert client.history(limit=1)[0].wording == wording


def test_a_logarithm_and_a_yes_or_no_outcome(staff, staff_rows):
    rows, terms = staff_rows, [col("age").apply("ln"), col("pay").clip(1000).apply("sqrt")]
    fit = staff.linear_regression(col("sex") == "M", terms, epsilon=HUGE)
    columns = np.log(rows.age), np.sqrt(rows.pay)
    names = (row["term"] for row in fit.to_dicts()[1:])
    assert_agrees(fit, rows.sex == "M", dict(zip(names, columns, strict=True)), rtol=0.01)


def test_a_first_value_without_rows_hands_on_the_reference(staff, staff_rows):
    fit = staff.filter(col("job") != "clerk").linear_regression("pay", "job", epsilon=HUGE)
    rows = staff_rows.query("job != 'clerk'")
    assert_agrees(fit, rows.pay, {"job[chef]": rows.job == "chef"})
    assert fit.references == {"job": "nurse"}
    assert "the reference of job is nurse" in " ".join(fit.notes)


def test_ten_wide_terms_in_cents(new_dataset):
    random, names = np.random.default_rng(0), [f"x{n}" for n in range(10)]
    rows = pd.DataFrame(random.integers(0, 10**8, (60, 10)) / 100, columns=names)
    rows["y"] = (rows.mean(axis=1) + random.normal(0, 5000, 60)).round(2)
    cents = {"bounds": [0, 10**6], "step": 0.01}
    dataset = new_dataset({"columns": dict.fromkeys(rows, cents)})
    dataset.upload(rows)
    fit = dataset.linear_regression("y", names, epsilon=HUGE)
    assert_agrees(fit, rows.y, dict(rows[names]), rtol=1e-3)
    assert "y was rounded to steps of 0.04" in str(fit)


def test_many_categories_are_crossed_in_blocks(new_dataset):
    random, names = np.random.default_rng(0), [f"c{n}" for n in range(12)]
    rows = pd.DataFrame(random.choice(list("abc"), (200, 12)), columns=names)
    rows["x"], rows["y"] = random.integers(0, 10, (2, 200))
    columns = {
        name: {"values": list("abc")} if name in names else {"range": [0, 9]} for name in rows
    }
    dataset = new_dataset({"columns": columns})
    dataset.upload(rows)
    fit = dataset.linear_regression("y", [*names, "x"], epsilon=HUGE)
    dummies = {f"{name}[{value}]": rows[name] == value for name in names for value in "bc"}
    assert_agrees(fit, rows.y, dummies | {"x": rows.x})


def test_terms_that_are_collinear_in_the_data_alone_are_flagged(staff):
    same = crypte.when(col("job") == "pilot", 0, col("age"))
    fit = staff.linear_regression("pay", ["age", same], epsilon=HUGE)
    assert fit.swamped
    assert "collinear" in str(fit)


@pytest.mark.parametrize(
    ("outcome", "terms", "weights", "cause"),
    [
        ("sex", ["age"], None, "holds texts"),
        (col("age").bands(30), ["sex"], None, "bands"),
        ("pay", ["age", col("age")], None, "'age' is used twice"),
        ("pay", ["pay"], None, "'pay' is used twice"),
        ("pay", [], None, "terms"),
        ("pay", 3, None, "names, expressions"),
        ("pay", ["tenure"], None, "tenure"),
        ("pay", [col("hours") ** n for n in range(1, 18)], None, "at most 16 terms"),
        ("pay", [col("hours").apply("text").named("each")], None, "coefficients; the limit"),
        ("pay", [col("age") > 10], None, "only one value"),
        ("pay", [col("age") * 0], None, "only one value"),
        ("pay", ["age", 2 * col("age") + 1], None, "collinear"),
        ("pay", ["hours", "weight", col("hours") - col("weight") / 2], None, "collinear"),
        ("pay", ["job", col("job") == "chef"], None, "collinear"),
        ("pay", ["age"], col("hours") - 5, "can be negative"),
    ],
)
def test_bad_input_is_refused_before_the_charge(staff, outcome, terms, weights, cause):
    spent = staff.budget().spent
    with pytest.raises(crypte.CrypteError, match=cause):
        staff.linear_regression(outcome, terms, weights=weights, epsilon=1)
    assert staff.budget().spent == spent
