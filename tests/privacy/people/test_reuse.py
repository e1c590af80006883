"""What one query has stored or cached must never change the answer to another."""

from tests.support.data import EXACT
from tests.support.linking import Links, Table, Upload, exact_results

SCHEMA = {"person": {"id": "id", "max_rows": 2}, "columns": {"x": {"bounds": [0, 9]}}}


def test_a_merge_of_some_periods_is_not_read_under_the_pad_of_more(pair):
    """The last period adds nothing to the first owner's merge."""
    entries = [(person, [{"x": 1}]) for person in range(20)]
    uploads = [Upload(entries, "p1"), Upload(entries, "p2"), Upload(entries, "p3", "another")]
    table, links = Table("t", SCHEMA, uploads), Links()
    sql = "SELECT COUNT(DISTINCT id) FROM t WHERE period <= '{}'"
    assert exact_results(pair, sql.format("p2"), table, links=links) == [[20]]
    assert exact_results(pair, sql.format("p3"), table, links=links) == [[40]]


def test_cached_cells_tell_a_persons_values_apart_when_their_names_change_places(servers):
    dataset = servers.new_dataset(SCHEMA, [{"id": 1, "x": 2}, {"id": 1, "x": 7}])
    sql = "SELECT SUM({2}), SUM({3}) FROM (SELECT MIN(x) {0}, MAX(x) {1} FROM {4} GROUP BY id)"
    for names in ("abab", "baba"):
        answer = servers.client.sql(sql.format(*names, dataset.name), epsilon=EXACT)
        assert list(answer.rows) == [(2, 7)]
