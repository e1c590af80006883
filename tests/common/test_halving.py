import pytest

from tests.support.data import PEOPLE, people
from tests.support.plaintext import plaintext
from tests.system.test_against_sqlite import check


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ("SELECT country, sex, COUNT(*) FROM {} GROUP BY country, sex", 2),
        ("SELECT age < 25, country, COUNT(*) FROM {} WHERE country <> 'Cuba' GROUP BY 1, 2", 2),
        ("SELECT country IS NULL, SUM(age) FROM {} GROUP BY 1", 1),
    ],
)
def test_one_of_two_groups_comes_from_the_totals(client, new_dataset, query, keys):
    schema, rows = PEOPLE | {"views": []}, people(6000)
    small, large = new_dataset(schema, rows[:600]), new_dataset(schema, rows)
    per_row = [
        (each := client.explain(query.format(d.name), epsilon=1, noise="independent")).traffic
        / each.dataset_rows
        for d in (small, large)
    ]
    assert per_row[1] < 0.9 * per_row[0]
    database = plaintext("t", PEOPLE["columns"], rows)
    assert [check(client, large, database, query, keys) for _ in range(2)] == ["scan", "cache"]
