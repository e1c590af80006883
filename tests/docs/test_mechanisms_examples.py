import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def printed(name):
    path = Path(__file__).parents[2] / "examples" / name
    return subprocess.check_output([sys.executable, path], text=True, timeout=120).splitlines()


def test_sparse_vector():
    found, cost = printed("sparse_vector.py")
    assert found.startswith("Ages 70 to 74")
    assert cost == "15 questions cost epsilon 0.5 in all."


def test_ladder():
    *scores, spent = (line.rpartition(": ")[2] for line in printed("ladder.py"))
    assert [score == "no better" for score in scores] == [False, True, False, True, False]
    assert int(scores[-1].removesuffix("% right")) == pytest.approx(95, abs=2)
    assert spent == "0.75"


def test_stable_histogram():
    plain, *headings, a, b, c, d = printed("stable_histogram.py")
    assert int(re.sub(r"\D", "", plain)) > 1000
    assert len(headings) == 3
    shown = dict(map(int, line.split()) for line in (a, b, c, d))
    assert shown == pytest.approx({250: 900, 401: 600, 1629: 300, 3004: 150}, abs=50)
