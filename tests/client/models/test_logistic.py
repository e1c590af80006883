import math

import numpy as np
import pandas as pd
import statsmodels.api as sm

from crypte import col
from tests.client.models.spells import HUGE, SPELLS


def assert_agrees(fit, outcome, columns, confidence=0.95):
    design = sm.add_constant(pd.DataFrame(columns).astype(float))
    truth = sm.Logit(outcome.astype(float), design).fit(disp=False)
    ours = fit.to_pandas(confidence).set_index("term").loc[["Intercept", *columns]]
    low, high = truth.conf_int(1 - confidence).T.to_numpy()
    for name, expected in [
        ("estimate", truth.params),
        ("standard_error", truth.bse),
        ("estimate_low", low),
        ("estimate_high", high),
        ("odds_ratio", np.exp(truth.params)),
        ("odds_ratio_high", np.exp(high)),
        ("p_value", truth.pvalues),
    ]:
        np.testing.assert_allclose(ours[name].astype(float), expected, 1e-5, 1e-6, err_msg=name)
    assert not ours.swamped.any()


def test_a_category_and_bands_agree_with_statsmodels(spells):
    fit = spells.logistic_regression("left", ["sex", col("age").bands(30, 50)], epsilon=HUGE)
    columns = {
        "sex[M]": SPELLS.sex == "M",
        "age[[30, 50)]": SPELLS.age.between(30, 49),
        "age[>=50]": SPELLS.age >= 50,
    }
    assert [row["term"] for row in fit.to_dicts()] == ["Intercept", *columns]
    assert_agrees(fit, SPELLS.left, columns, confidence=0.9)


def test_null_drops_a_row_and_an_empty_first_value_is_not_the_reference(spells):
    older = spells.filter(col("age") > 25)
    fit = older.logistic_regression(col("days") > 400, ["job", "left"], epsilon=HUGE)
    rows = SPELLS.dropna().query("age > 25")
    columns = {f"job[{job}]": rows.job == job for job in ("nurse", "chef")}
    assert_agrees(fit, rows.days > 400, columns | {"left[True]": rows.left})
    assert fit.references["job"] == "clerk"
    empty = [row for row in fit.to_dicts() if row["swamped"]]
    assert [(row["term"], row["estimate"], row["estimate_high"]) for row in empty] == [
        ("job[pilot]", None, math.inf),
        ("job[judge]", None, math.inf),
    ]


def test_many_cells_are_measured_by_margins_and_agree_too(spells):
    terms = ["job", col("age").bands(*range(25, 60, 5)), col("months").bands(3, 6, 12, 18, 24, 36)]
    fit = spells.logistic_regression("left", terms, epsilon=HUGE)
    assert len(fit.tables) == 4
    rows = SPELLS.dropna()
    columns = {f"job[{job}]": rows.job == job for job in ("nurse", "chef")}
    for bands in terms[1:]:
        places = np.digitize(rows[bands.name], [case.when.value for case in bands.cases[:-1]])
        for n, case in enumerate(bands.cases[1:], 1):
            columns[f"{bands.name}[{case.then}]"] = pd.Series(places == n, rows.index)
    assert_agrees(fit, rows.left, columns)
    assert spells.logistic_regression("left", terms).explain(epsilon=1).errors[0].error > 0


def test_of_two_texts_the_second_is_modelled_and_named(spells):
    fit = spells.logistic_regression("stayed", "sex", epsilon=HUGE)
    assert_agrees(fit, SPELLS.stayed == "no", {"sex[M]": SPELLS.sex == "M"})
    assert "stayed = no" in str(fit)


def test_separation_is_flagged(spells):
    fit = spells.logistic_regression("left", ["stayed", "sex"], epsilon=HUGE)
    assert {(row["estimate"], row["p_value"]) for row in fit.to_dicts()} == {(None, 1)}
    assert "Do not report" in str(fit)


def test_a_separated_value_leaves_the_other_terms_their_estimates(spells):
    fit = spells.logistic_regression("left", ["sex", col("days") >= 1800], epsilon=HUGE)
    rows = SPELLS.query("days < 1800")  # all others are censored
    assert_agrees(fit, rows.left, {"sex[M]": rows.sex == "M"})
    assert fit.to_dicts()[-1]["swamped"]
