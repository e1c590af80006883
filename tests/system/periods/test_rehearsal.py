"""A script meets the same periods, columns, rows and budgets in a rehearsal."""

from decimal import Decimal

import numpy as np
import pytest

import crypte
from crypte import col
from tests.system.periods.hospital import FIRST, SECOND, visits

pytestmark = pytest.mark.slow

ROWS = "SELECT period, COUNT(*) FROM rehearsed GROUP BY period"
ICU = "SELECT COUNT(*) FROM rehearsed WHERE icu AND period IN ('Q1', 'Q2')"


@pytest.fixture(scope="module")
def real(client):
    """Q1 is dropped, Q2 has spent delta, Q3 is Gaussian, Q4 was emptied, and Q5 is untouched."""
    options = {"budget": 4, "delta": "1e-5", "lifetime_budget": 20, "key_bits": 2048}
    dataset = client.create_dataset("rehearsed", FIRST, period="Q1", **options)
    for name in ("Q2", "Q3", "Q4", "Q5"):
        dataset.open_period(name, gaussian=name == "Q3")
    random, counts = np.random.default_rng(0), {"Q1": 5, "Q2": 30, "Q3": 10, "Q4": 7}
    *_, last = [dataset.upload(visits(random, n), period=name) for name, n in counts.items()]
    dataset.revise(SECOND | {"columns": SECOND["columns"] | {"flag": {"boolean": True}}})
    client.sql("SELECT COUNT(*) FROM rehearsed WHERE icu", epsilon="0.5")
    dataset.filter(col("period") == "Q2").group_by_count("site").stable(epsilon=3, delta="1e-6")
    dataset.withdraw(last.id)
    dataset.drop_period("Q1")
    return dataset


def left(info):
    own = [info.period(name) for name in info.open_periods]
    return {p.name: (p.budget.remaining, p.delta.remaining, p.gaussian_open) for p in own}


def test_it_has_what_the_real_one_has(client, real):
    before = real.info()
    with client.rehearsal("rehearsed") as stage:
        info = stage.dataset("rehearsed").info()
        assert info.asked_schema() == before.asked_schema()
        assert left(info) == left(before)
        assert info.lifetime.remaining == before.lifetime.remaining
        assert list(stage.sql(ROWS, epsilon=1).rows) == [("Q2", 30), ("Q3", 10)]
        with pytest.raises(crypte.BudgetExceeded, match="'Q2'"):
            stage.sql(ICU, epsilon="0.6")
        assert stage.sql(ICU, epsilon="0.5").periods == ("Q2",)
    assert real.info().head == before.head


def test_an_allowance_and_fewer_rows(client, real):
    token = client.create_token("rehearser", "analyst", ["rehearsed"]).token
    real.set_allowance("rehearser", "0.75")
    with (
        crypte.connect(client.profile.invitation(token)) as analyst,
        analyst.rehearsal("rehearsed", rows=8) as stage,
    ):
        budgets = {name: own[0] for name, own in left(stage.dataset("rehearsed").info()).items()}
        assert budgets == {"Q2": Decimal("0.5"), "Q3": 0.75, "Q4": 0.75, "Q5": 0.75}
        assert list(stage.sql(ROWS, epsilon=1).rows) == [("Q2", 6), ("Q3", 2)]
