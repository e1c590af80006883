"""What the three models have in common."""

import json
import re

import pandas as pd
import pytest
from scipy import stats

from crypte import InvalidInput, col, count
from tests.client.models.spells import HUGE, SPELL_COLUMNS, SPELLS
from tests.support.cli import run_cli

MODELS = {
    "logistic": lambda rows, **price: rows.logistic_regression("left", ["sex", "job"], **price),
    "independence": lambda rows, **price: rows.independence_test("sex", "job", **price),
    "survival": lambda rows, **price: rows.kaplan_meier("days", event="left", by="job", **price),
}
FEW_COLUMNS = {name: SPELL_COLUMNS[name] for name in ("left", "sex", "job", "days")}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@each_model
def test_it_is_previewed_free_charged_once_and_read_again(client, spells, model, tmp_path):
    before = spells.budget().spent
    assert model(spells).explain(epsilon=1).errors[0].error > 0
    fit = model(spells, epsilon=1)
    again = client.answer(fit.id)
    assert spells.budget().spent == before + 1
    assert (type(again), again.to_dicts(), str(again)) == (type(fit), fit.to_dicts(), str(fit))
    assert fit.description.title in fit.methods()
    fit.plot(path := tmp_path / "fit.svg")
    assert path.stat().st_size


@each_model
def test_no_rows_give_a_flagged_fit(spells, model, tmp_path):
    fit = model(spells.filter(col("days") > 4000), epsilon=HUGE)
    assert fit.swamped
    assert "Do not report" in str(fit)
    assert fit.plot(tmp_path / "fit.png")


@pytest.mark.parametrize(
    ("method", "arguments", "options", "cause"),
    [
        ("logistic_regression", ("job", "sex"), {}, "'job' is not true or false"),
        ("logistic_regression", ("seconds", "sex"), {}, "'seconds' is not true or false"),
        ("logistic_regression", ("left", "age"), {}, "col('age').bands("),
        ("independence_test", ("sex", "sex"), {}, "'sex' is used twice"),
        ("kaplan_meier", ("days", "stayed"), {}, "'stayed' is not true or false"),
        ("kaplan_meier", ("sex", "left"), {}, "a number is needed"),
        ("kaplan_meier", ("ended", "left"), {}, "Subtract a date"),
        ("kaplan_meier", (-col("days"), "left"), {}, "never above 0"),
        ("kaplan_meier", ("days", "left"), {"times": [9, 3]}, "must rise"),
        ("kaplan_meier", ("days", "left"), {"times": [6000]}, "from 0 to 5000"),
    ],
)
def test_bad_input_is_refused_free(spells, method, arguments, options, cause):
    before = spells.budget().spent
    with pytest.raises(InvalidInput, match=re.escape(cause)):
        getattr(spells, method)(*arguments, **options, epsilon=1)
    assert spells.budget().spent == before


@pytest.mark.parametrize(
    ("words", "model"),
    [
        (
            ["logistic", "left", "sex", "bands(age, 40)"],
            lambda rows: rows.logistic_regression("left", ["sex", col("age").bands(40)]),
        ),
        (["independence", "sex", "job"], lambda rows: rows.independence_test("sex", "job")),
        (["survival", "months", "left"], lambda rows: rows.kaplan_meier("months", "left")),
        (
            ["survival", "months * 2", "stayed = 'no'", "--by", "sex", "--at", 12, "--at", 30],
            lambda rows: rows.kaplan_meier(col("months") * 2, "left", by="sex", times=[12, 30]),
        ),
    ],
)
def test_the_command_line_gives_the_same_fit(client, spells, words, model):
    asked = ["model", words[0], spells.name, *words[1:], "-e", HUGE, "-f", "json"]
    printed = pd.DataFrame(json.loads(run_cli(client.profile, *asked).stdout))
    pd.testing.assert_frame_equal(printed, model(spells).fit(HUGE).to_pandas())


@each_model
def test_gaussian_noise_widens_it_too(client, model, request):
    options = {"budget": 50, "delta": 1e-6, "gaussian": True, "key_bits": 2048}
    name = f"gaussian_{request.node.callspec.id}"
    dataset = client.create_dataset(name, {"columns": FEW_COLUMNS}, **options)
    dataset.upload(SPELLS[list(FEW_COLUMNS)])
    fine, rough = (model(dataset).explain(rho=rho).errors[0].error for rho in (1, 0.01))
    assert rough > 2 * fine
    assert "discrete Gaussian" in model(dataset, rho=1).methods()


def test_they_work_on_a_join_and_for_each_person(new_dataset):
    person = {"id": "id", "register": "counts", "max_rows": 1}
    rows, datasets = SPELLS.assign(id=SPELLS.index + 1), []
    for names in ["left", "months"], ["sex"]:
        columns = {name: SPELL_COLUMNS[name] for name in names}
        datasets.append(new_dataset({"columns": columns, "person": person}))
        datasets[-1].upload(rows[["id", *names]])
    joined, sex = datasets[0].join(datasets[1]), f"{datasets[1].name}.sex"
    table = pd.crosstab(rows.sex, rows.left)
    truth = stats.chi2_contingency(table, correction=False).pvalue
    assert joined.independence_test(sex, "left", epsilon=HUGE).p_value == pytest.approx(truth)
    odds = stats.contingency.odds_ratio(table, kind="sample").statistic
    fit = joined.logistic_regression("left", sex, epsilon=HUGE)
    assert fit.to_dicts()[1]["odds_ratio"] == pytest.approx(odds)
    people = joined.per_person(
        last=col("months").max(), gone=count().where(col("left").is_in([True]))
    )
    fit = people.kaplan_meier("last", col("gone") > 0, times=[20], epsilon=HUGE)
    curve = stats.ecdf(stats.CensoredData.right_censored(rows.months, ~rows.left)).sf
    assert fit.to_dicts()[0]["survival"] == pytest.approx(curve.evaluate(20))
