"""What the three models have in common."""

import re

import pytest

from crypte import InvalidInput, col
from tests.client.models.spells import SPELL_COLUMNS

MODELS = {
    "logistic": lambda rows, **price: rows.logistic_regression("left", ["sex", "job"], **price),
    "independence": lambda rows, **price: rows.independence_test("sex", "job", **price),
    "survival": lambda rows, **price: rows.kaplan_meier("days", event="left", by="job", **price),
}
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
def test_no_rows_give_a_flagged_fit(new_dataset, model, tmp_path):
    columns = {name: SPELL_COLUMNS[name] for name in ("left", "sex", "job", "days")}
    fit = model(new_dataset({"columns": columns}), epsilon=1)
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
