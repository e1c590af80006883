"""The test of `tests/privacy/test_neighbours.py`, for a person who has rows at two owners."""

import pytest

from tests.support.linking import Table, Upload, exact_results, planned
from tests.support.privacy import outcomes_on_each, privacy_loss_shown

SCHEMA = {
    "person": {"id": "id", "max_rows": 2, "register": "r"},
    "columns": {"x": {"range": [0, 1]}},
}
EPSILON = 2


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM t WHERE x = 1",
        "SELECT COUNT(DISTINCT id) FROM t WHERE x = 1",
        pytest.param(
            "SELECT COUNT(*) FROM (SELECT id FROM t GROUP BY id HAVING MAX(x) = 1)",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_no_more_than_epsilon_is_lost_unless_each_upload_is_capped_alone(pair, sql):
    def loss(owners):
        """Uploads under different owners' names are not linked."""
        tables = [
            Table("t", SCHEMA, [Upload([(7, [{"x": x}] * 2)], owner=each) for each in owners])
            for x in (0, 1)
        ]
        [step] = planned(sql, tables[0], epsilon=EPSILON, noise="joint")[1].steps
        neighbours = [exact_results(pair, sql, table) for table in tables]
        return privacy_loss_shown(*outcomes_on_each(pair, step, "joint", neighbours))

    assert 0 < loss(["", ""]) <= EPSILON
    assert loss(["one", "another"]) > EPSILON
