"""What one query has stored or cached must never change the answer to another."""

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
