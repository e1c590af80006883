import math

import numpy as np
import pandas as pd
import statsmodels.api as sm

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
