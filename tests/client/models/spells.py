"""Spells of employment, for the models that rest on counts."""

import numpy as np
import pandas as pd

HUGE = 10**12
SPELL_COLUMNS = {
    "months": {"range": [0, 60]},
    "days": {"bounds": [0, 5000]},
    "seconds": {"bounds": [0, 200_000_000]},
    "years": {"bounds": [0.5, 8], "step": 0.25},
    "began": {"dates": ["2015-01-01", "2020-12-31"]},
    "ended": {"dates": ["2015-01-01", "2026-12-31"]},
    "left": {"boolean": True},
    "stayed": {"values": ["yes", "no"]},
    "sex": {"values": ["F", "M"]},
    "job": {"values": ["pilot", "clerk", "nurse", "chef", "judge"], "missing": []},
    "age": {"range": [18, 67]},
}


def _rows(count=400):
    """No one is a pilot or a judge, and some jobs are missing."""
    random = np.random.default_rng(22)
    sex, age = random.choice(["F", "M"], count), random.integers(18, 68, count)
    leaves = random.exponential(np.where(sex == "F", 1200, 700) * age / 40)
    watched = np.minimum(random.uniform(0, 3000, count), 1800)
    days, left = np.minimum(leaves, watched).astype(int), leaves <= watched
    began = pd.Timestamp("2015-01-01") + pd.to_timedelta(random.integers(0, 2000, count), "D")
    return pd.DataFrame(
        {
            "months": days // 30,
            "days": days,
            "seconds": days * 86_400,
            "years": days // 91 / 4 + 0.5,
            "began": began.date,
            "ended": (began + pd.to_timedelta(days, "D")).date,
            "left": left,
            "stayed": np.where(left, "no", "yes"),
            "sex": sex,
            "job": random.choice(["clerk", "nurse", "chef", None], count, p=[0.4, 0.3, 0.2, 0.1]),
            "age": age,
        }
    )


SPELLS = _rows()
