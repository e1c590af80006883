import pytest

from crypte_common.mpc.protocols.query import Program
from crypte_common.mpc.protocols.segment_cells import Routed
from crypte_common.mpc.protocols.traffic import per_row, traffic
from crypte_common.wire.orders import SegmentRoutes
from tests.support.engine import answer, physical_plan, segment_plan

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
    plan = segment_plan(physical)
    program = Program(physical, [Routed(plan, SegmentRoutes(snapshot="any", rows=20_000))])
    assert traffic(program, 0, 20_000 * per_row(plan.scanned, plan.schema)) == pytest.approx(
        sent, rel=0.25
    )
