import json

import pandas as pd

from crypte import col
from tests.support.cli import run_cli

HUGE = 10**12


def test_a_regression_in_sql_equals_the_sdks_and_is_read_again(client, staff, tmp_path):
    terms = ["bands(age, 30, 50)", "hours * 2", "union", "weight > 4"]
    options = ["--where", "job <> 'chef'", "--weights", "weight", "--id", f"{staff.name}-cli"]
    asked = ["model", "linear", staff.name, "pay", *terms, *options, "-e", HUGE, "-f", "json"]
    printed = json.loads(run_cli(client.profile, *asked).stdout)
    own = [col("age").bands(30, 50), col("hours") * 2, "union", col("weight") > 4]
    rows = staff.filter(col("job") != "chef")
    expected = rows.linear_regression("pay", own, weights="weight", epsilon=HUGE).to_dicts()
    pd.testing.assert_frame_equal(pd.DataFrame(printed).dropna(), pd.DataFrame(expected).dropna())

    spent, plot = staff.budget().spent, tmp_path / "fit.svg"
    again = run_cli(client.profile, "answers", f"{staff.name}-cli", "-f", "json")
    assert json.loads(again.stdout) == printed
    read = ["model", "read", f"{staff.name}-cli", "--methods", "--plot", plot]
    text = run_cli(client.profile, *read).stdout
    assert "std err" in text
    assert "differentially private" in text
    assert plot.stat().st_size
    assert staff.budget().spent == spent


def test_a_preview_and_a_refusal_cost_nothing(client, staff, tmp_path):
    spent, asked = staff.budget().spent, ["model", "means", staff.name, "pay"]
    preview = run_cli(client.profile, *asked, "sex", "-e", 1, "--preview")
    assert "difference" in preview.stdout
    assert "It would cost epsilon 1" in preview.stderr
    assert "compares two" in run_cli(client.profile, *asked, "job", "-e", 1, status=1).stderr
    run_cli(client.profile, *asked, "sex", "-e", 1, "--plot", tmp_path / "fit.txt", status=1)
    assert staff.budget().spent == spent


def test_json_has_null_for_an_end_that_nothing_bounds(client, staff):
    asked = ["model", "linear", staff.name, "pay", "age", "-e", "0.001", "-f", "json"]
    done = run_cli(client.profile, *asked)
    assert "Infinity" not in done.stdout
    assert [row["term"] for row in json.loads(done.stdout)] == ["Intercept", "age"]
    assert "meaningless" in done.stderr
