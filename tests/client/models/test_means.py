import pytest
from scipy import stats

from crypte import InvalidInput, col

HUGE = 10**12


@pytest.mark.parametrize("outcome", ["pay", "hours", "union"])
def test_it_agrees_with_welchs_test(staff, staff_rows, outcome):
    fit = staff.difference_in_means(outcome, "sex", epsilon=HUGE)
    women, men = (x.dropna().astype(float) for _, x in staff_rows.groupby("sex")[outcome])
    truth = stats.ttest_ind(men, women, equal_var=False)
    difference, first, second = fit.to_dicts(0.9)
    assert difference["term"] == "sex[M] - sex[F]"
    assert fit.difference == pytest.approx(men.mean() - women.mean())
    assert fit.p_value == pytest.approx(truth.pvalue)
    ends = difference["estimate_low"], difference["estimate_high"]
    assert ends == pytest.approx(tuple(truth.confidence_interval(0.9)))
    alone = stats.ttest_1samp(women, 0).confidence_interval(0.9)
    assert (first["estimate_low"], first["estimate_high"]) == pytest.approx(tuple(alone))
    assert second["estimate"] == pytest.approx(men.mean())
    assert not fit.swamped


def test_a_filter_leaves_two_groups_of_more(staff, staff_rows):
    with pytest.raises(InvalidInput, match="'job' has 4 values"):
        staff.difference_in_means("pay", "job", epsilon=1)
    two = staff.filter(col("job").is_in(["nurse", "chef"]))
    means = staff_rows.groupby("job").pay.mean()
    fit = two.difference_in_means("pay", "job", epsilon=HUGE)
    assert fit.difference == pytest.approx(means["chef"] - means["nurse"])


def test_a_group_without_rows_is_flagged(staff):
    fit = staff.difference_in_means("pay", col("job") == "pilot", epsilon=HUGE)
    assert (fit.swamped, fit.difference, fit.p_value) == (True, None, 1)
    assert "meaningless" in str(fit)
