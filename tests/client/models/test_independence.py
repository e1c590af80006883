import pandas as pd
import pytest
from scipy import stats

from crypte import col
from tests.client.models.spells import HUGE, SPELLS


@pytest.mark.parametrize(
    ("first", "second", "down", "across"),
    [
        ("sex", "job", SPELLS.sex, SPELLS.job),  # with NULLs, and two values that no row has
        ("left", col("age").bands(40), SPELLS.left, SPELLS.age >= 40),
        ("age", "job", SPELLS.age, SPELLS.job),
        ("left", "stayed", SPELLS.left, SPELLS.stayed),  # a p-value of 1e-88
    ],
)
def test_it_is_pearsons_without_noise(spells, first, second, down, across):
    test = spells.independence_test(first, second, epsilon=HUGE)
    truth = stats.chi2_contingency(pd.crosstab(down, across), correction=False)
    assert test.degrees_of_freedom == truth.dof
    assert (test.statistic, test.p_value) == pytest.approx(truth[:2], rel=1e-6, abs=0)
    assert not test.swamped


def test_one_occupied_value_tests_nothing(spells, tmp_path):
    rows = spells.filter(col("job").is_in(["pilot", "clerk"]))
    test = rows.independence_test("sex", "job", epsilon=HUGE)
    assert (test.p_value, test.swamped) == (1, True)
    assert "nothing is tested" in str(test)
    assert test.plot(tmp_path / "test.png")
