import pytest

from crypte_common.mpc.protocols.traffic import traffic
from tests.support.engine import answer, physical_plan

SCHEMA = {
    "columns": {"a": {"range": [1, 100]}, "b": {"boolean": True}, "x": {"bounds": [0, 10**5]}}
}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT COUNT(*) FROM t WHERE a = 5 AND b AND x > 1234",
        "SELECT a, b, COUNT(*) FROM t GROUP BY a, b",
        "SELECT b, STDDEV(x), MEDIAN(x) FROM t GROUP BY b",
        "SELECT COUNT(DISTINCT a) FROM t WHERE b",
        "SELECT a FROM t GROUP BY a ORDER BY COUNT(*) DESC LIMIT 5",
    ],
)
def test_the_forecast_is_near_what_is_sent(pair, query):
    answer(pair, query, SCHEMA, [{"a": 1, "b": True, "x": 7}] * 20_000, epsilon=1)
    sent = sum(len(frame) for frames in pair.sent for frame in frames)
    physical = physical_plan(query, SCHEMA, 20_000, 1)
    assert traffic(physical, 0, [(physical.scanned, 20_000)]) == pytest.approx(sent, rel=0.25)
