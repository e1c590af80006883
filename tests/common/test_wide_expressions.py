"""Expressions on wide numbers: their stated errors, and what is too large to plan or to add up."""

from functools import reduce

import numpy as np
import pytest

from crypte.files import load_schema
from crypte_common.errors import LimitExceeded
from crypte_common.planner.row_values import RowValues
from crypte_common.query.conditions import ALWAYS, ColumnValue, Like
from crypte_common.query.expressions import about, call, compared, fixed, text_of
from crypte_common.query.plan import Output, Plan
from crypte_common.query.predicates import truths
from crypte_common.query.terms import Moment
from tests.support.engine import physical_plan

SCHEMA = load_schema(
    {
        "columns": {
            "x": {"bounds": [-3000, 50_000]},
            "y": {"bounds": [0, "999.99"], "step": "0.01"},
            "h": {"bounds": [-(10**12), 10**12]},
            "s": {"bounds": [-300, 700]},
        }
    }
)
x, y, h, s = (ColumnValue(name=name) for name in "xyhs")


def sample(column, random):
    """Codes from all over its range, and densely at both ends and around zero."""
    low, high = column.span
    near = np.geomspace(1, high, 2000).astype(int)
    steps = [random.integers(low, high, 4000), low + near - 1, high + 1 - near, near - 1, -near]
    return random.permutation(np.concatenate(steps).clip(low, high) - low)


ROUNDED = [
    (call("ln", x), lambda x, **_: np.log(x)),
    (call("log10", h), lambda h, **_: np.log10(h)),
    (call("sqrt", y), lambda y, **_: np.sqrt(y)),
    (call("cbrt", x), lambda x, **_: np.cbrt(x)),
    (call("exp", call("/", x, fixed(-1000))), lambda x, **_: np.exp(x / -1000)),
    (call("power", y, fixed(1.5)), lambda y, **_: y**1.5),
    (call("power", x, fixed(-0.5)), lambda x, **_: x**-0.5),
    (call("power", fixed(0.99), y), lambda y, **_: 0.99**y),
    (call("/", x, y), lambda x, y, **_: x / y),
    (call("/", y, s), lambda y, s, **_: y / s),
]


@pytest.mark.parametrize(("expression", "truth"), ROUNDED, ids=[text_of(x) for x, _ in ROUNDED])
def test_what_is_rounded_keeps_its_stated_error_and_its_bounds(expression, truth):
    random, columns, rows = np.random.default_rng(0), SCHEMA.columns, RowValues(SCHEMA)
    codes = {name: sample(column, random) for name, column in columns.items()}
    values = {name: (codes[name] + x.span[0]) * float(x.step) for name, x in columns.items()}
    with np.errstate(all="ignore"):
        expected = truth(**values)
    number = rows.number(expression)
    facts = truths([*number.form.facts(), number.known], codes)
    known = np.isfinite(expected)
    steps = number.form.evaluate(facts).view(np.int64)[known]
    [rounding] = rows.roundings
    assert (facts[number.known] == known).all()
    assert number.low <= steps.min() <= steps.max() <= number.high
    assert abs(steps * float(number.step) - expected[known]).max() <= rounding.error * 1.0001


def sum_of(expression, where=ALWAYS):
    term = Moment(statistic="sum", **about(expression))
    plan = Plan(dataset="t", where=where, outputs=[Output(name="a", term=term)])
    physical = physical_plan(plan, SCHEMA, rows=1000, epsilon=1)
    physical.check_rows()
    return physical


def repeated(times, step):
    return reduce(lambda inner, _: step(inner), range(times), x)


def test_a_sum_that_could_overflow_is_refused_unless_a_filter_bounds_it():
    with pytest.raises(LimitExceeded, match="overflow"):
        sum_of(call("*", h, x))
    with pytest.raises(LimitExceeded, match=r"2\^80"):
        sum_of(call("exp", x))
    small = compared(h, ">=", fixed(0)) & compared(h, "<=", fixed(10))
    assert sum_of(call("*", h, x), small).tallies[0].bounds == (-30_000, 500_000)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: repeated(100, lambda inner: call("abs", inner)), "nest"),
        (lambda: repeated(25, lambda inner: call("+", inner, inner)), "parts"),
        (lambda: call("least", *[x, y, s] * 300), "too much work"),
    ],
)
def test_what_is_too_large_to_plan_is_refused(build, cause):
    with pytest.raises(LimitExceeded, match=cause):
        sum_of(build())


@pytest.mark.slow
def test_the_gates_of_tables_count_as_work():
    texts = (call("text", call("+", call("*", s, fixed(3)), fixed(n))) for n in range(130))
    tests = (Like(**about(text), pattern="%1") for text in texts)
    with pytest.raises(LimitExceeded, match="too much work"):
        sum_of(x, reduce(lambda a, b: a | b, tests))
