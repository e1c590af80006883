import warnings

import numpy as np
import pytest
from scipy import stats

from crypte import col
from tests.client.models.spells import HUGE, SPELLS


def truth_at(times, durations, events, confidence=0.95):
    curve = stats.ecdf(stats.CensoredData.right_censored(durations, ~events)).sf
    with warnings.catch_warnings(action="ignore"):  # at 0 and 1, it gives no interval
        low, high = curve.confidence_interval(confidence, method="log-log")
    survival = curve.evaluate(times)
    ends = (np.where(np.isnan(x := end.evaluate(times)), survival, x) for end in (low, high))
    return np.column_stack([survival, *ends])


def assert_agrees(ours, durations, events, confidence=0.95):
    truth = truth_at(ours.time, durations, events, confidence)
    np.testing.assert_allclose(ours.filter(like="survival"), truth, atol=1e-7)
    assert ours.at_risk.tolist() == [(durations > time).sum() for time in ours.time]


@pytest.mark.parametrize(
    ("time", "durations"),
    [
        ("months", SPELLS.months),
        ("years", SPELLS.years),
        ("days", SPELLS.days),  # more values than one grouping can have
        (col("ended") - col("began"), SPELLS.days),
        (col("days") / 365.25, SPELLS.days / 365.25),
    ],
)
def test_each_kind_of_time_agrees_with_scipy(spells, time, durations):
    fit = spells.kaplan_meier(time, event="left", epsilon=HUGE)
    assert_agrees(ours := fit.to_pandas(0.9), durations, SPELLS.left, 0.9)
    assert ours.survival[0] == 1
    assert "every value" in str(fit)


def test_groups_at_given_times_leave_out_null_and_flag_the_empty(spells):
    times = np.array([0, 6, 17.5, 60])
    fit = spells.kaplan_meier("months", col("stayed") == "no", by="job", times=times, epsilon=HUGE)
    for job, ours in fit.to_pandas().groupby("group"):
        assert ours.time.tolist() == times.tolist()
        if len(rows := SPELLS[SPELLS.job == job]):
            assert_agrees(ours, rows.months, rows.left)
        assert set(ours.swamped) == {job in ("pilot", "judge")}
    assert not fit.swamped


@pytest.mark.parametrize(
    ("time", "durations", "times"),
    [
        (col("days") * 40 + col("age"), SPELLS.days * 40 + SPELLS.age, [1000, 5000]),
        (col("days") / 365.25, SPELLS.days / 365.25, [1, 2.5]),
        ("years", SPELLS.years, [0.1, 2.1]),
    ],
)
def test_what_follows_the_last_given_time_takes_no_cells(spells, time, durations, times):
    fit = spells.kaplan_meier(time, event="left", times=times, epsilon=HUGE)
    assert_agrees(fit.to_pandas(), durations, SPELLS.left)


def test_times_below_zero_are_left_out(spells):
    fit = spells.kaplan_meier(col("months") - 5, event="left", epsilon=HUGE)
    rows = SPELLS.query("months >= 5")
    assert_agrees(fit.to_pandas(), rows.months - 5, rows.left)
    assert "below 0 are left out" in str(fit)


@pytest.mark.parametrize("times", [None, np.arange(1, 51) * 3_000_000])
def test_bands_cover_the_interval_of_the_exact_times(spells, times):
    fit = spells.kaplan_meier(col("seconds") + col("age"), event="left", times=times, epsilon=HUGE)
    ours = fit.to_pandas()
    survival, low, high = truth_at(ours.time, SPELLS.seconds + SPELLS.age, SPELLS.left).T
    assert "bands of" in str(fit)
    assert (ours.survival_low <= low + 1e-4).all()
    assert (ours.survival_high >= high - 1e-4).all()
    np.testing.assert_allclose(ours.survival, survival, atol=0.01)


@pytest.mark.parametrize("epsilon", [0.01, 1])
def test_a_noisy_curve_starts_at_one_and_falls_within_its_interval(spells, epsilon):
    fit = spells.kaplan_meier("days", event="left", by="sex", epsilon=epsilon)
    for _, ours in fit.to_pandas().groupby("group"):
        assert ours.survival.iloc[0] == 1
        assert ours.survival.is_monotonic_decreasing
        assert ours.eval("0 <= survival_low <= survival <= survival_high <= 1").all()
