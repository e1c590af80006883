"""Planning and forecasting do a bounded amount of work, and end with their request."""

import itertools
from decimal import Decimal
from itertools import combinations

import numpy as np
import pytest

from crypte.files import load_schema
from crypte_analytics.sql.statement import Statement
from crypte_common.checkpoints import Abandoned, at_checkpoints
from crypte_common.estimation.forecast import epsilon_for, expected_errors
from crypte_common.estimation.uncertain import Uncertain
from crypte_common.planner.physical import plan_tables
from crypte_common.query.plan import TableSet, Weighted

FLAGS = [f"b{i}" for i in range(12)]
SCHEMA = load_schema(
    {"columns": {name: {"boolean": True} for name in FLAGS} | {"x": {"range": [1, 50]}}}
)
ELEVENS = [f"SELECT COUNT(*) FROM d GROUP BY {', '.join(by)}" for by in combinations(FLAGS, 11)]


def planned(statements, epsilon=Decimal(1)):
    plans = [Statement(sql).compile(SCHEMA) for sql in statements]
    tables = TableSet(tables={f"t{i}": Weighted(plan=plan) for i, plan in enumerate(plans)})
    return plan_tables(tables, SCHEMA, epsilon, "joint")


@pytest.fixture
def ending_after():
    def end_after(checkpoints):
        passed = itertools.count()

        def checkpoint():
            if next(passed) >= checkpoints:
                raise Abandoned

        at_checkpoints.set(checkpoint)

    token = at_checkpoints.set(lambda: None)
    yield end_after
    at_checkpoints.reset(token)


@pytest.mark.parametrize("error", [0.5, 5, 50, 5000])
def test_the_epsilon_is_the_least_that_suits_every_output(error):
    statements = [
        "SELECT COUNT(*), SUM(x), COUNT(*) FILTER (b1) * 3 FROM d GROUP BY ROLLUP(b0)",
        "SELECT SUM(x) FILTER (b2) / 2, SUM(x) FILTER (b3) / 2 FROM d",
    ]
    epsilon = epsilon_for(error, planned(statements))
    assert max(expected_errors(planned(statements, epsilon)).values()) <= error
    less = round(epsilon * Decimal("0.97"), 9)
    assert max(expected_errors(planned(statements, less)).values()) > error


@pytest.mark.parametrize("checkpoints", [0, 100, 1000])
def test_work_ends_once_its_request_has(ending_after, checkpoints):
    ending_after(checkpoints)
    with pytest.raises(Abandoned):
        epsilon_for(50, planned(ELEVENS))


def test_a_number_may_be_zero_if_its_interval_holds_zero():
    random = np.random.default_rng(0)
    versions = (random.normal(size=(81, 2000)) + random.uniform(-4, 4, 2000)).round(1)
    versions[random.random(versions.shape) < 0.01] = np.nan
    number = Uncertain.of(versions)
    low, high = number.interval(0.95)
    assert number.may_be_zero(0.95).tolist() == ((low <= 0) & (high >= 0)).tolist()
