"""The noise that real servers add, on every path that an answer can take."""

import pytest

from tests.support.laws import assert_laplace

SCHEMA = {"columns": {"x": {"range": [1, 4000]}, "y": {"boolean": True}}}


@pytest.fixture
def dataset(new_dataset):
    return new_dataset(SCHEMA, [{"x": 1, "y": False}])


@pytest.mark.parametrize(("noise", "draws"), [("joint", 1), ("independent", 2)])
@pytest.mark.parametrize(("where", "source"), [("x > 1", "totals"), ("y = TRUE", "scan")])
def test_empty_cells_get_the_stated_noise(client, dataset, noise, draws, where, source):
    query = f"SELECT x, COUNT(*) FROM {dataset.name} WHERE {where} GROUP BY x"
    result = client.sql(query, epsilon=0.1, noise=noise)
    assert result.source == source
    assert all(type(count) is int for _, count in result.rows)
    assert_laplace([count for _, count in result.rows], scale=20, draws=draws)
    if source == "scan":
        again = client.sql(query, epsilon=0.1, noise=noise)
        assert again.source == "cache"
        assert_laplace([count for _, count in again.rows], scale=20, draws=draws)


@pytest.mark.slow
def test_ungrouped_counts_get_two_draws_at_their_share_of_epsilon(client, new_dataset):
    name = new_dataset({"columns": {"x": {"range": [0, 32]}}}, [{"x": 0}]).name
    counts = ", ".join(f"COUNT(*) FILTER (WHERE x = {x})" for x in range(1, 33))
    query = f"SELECT {counts} FROM {name}"
    results = [client.sql(query, epsilon=3.2, noise="independent") for _ in range(90)]
    assert_laplace([count for each in results for count in each.rows[0]], scale=10, draws=2)
