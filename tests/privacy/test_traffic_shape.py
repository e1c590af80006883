"""What crosses the wire depends on public facts, and on nothing in the rows."""

import pytest

from tests.support.captures import empty_the_pool
from tests.support.data import EXACT, PEOPLE, people

QUERIES = [
    "SELECT sex, age, COUNT(*) FROM {} GROUP BY sex, age",
    "SELECT country, COUNT(*) FROM {} WHERE age > 24 OR sex = 'Male' GROUP BY country",
    "SELECT age FROM {} GROUP BY age ORDER BY COUNT(*) DESC LIMIT 2",
    "SELECT COUNT(DISTINCT age) FROM {} WHERE country = 'Peru'",
]
TABLES = people(150), [{"age": 22, "sex": "Female", "country": None}] * 150


@pytest.fixture(scope="module")
def twins(shared_servers):
    return [shared_servers.new_dataset(PEOPLE, rows, budget=1) for rows in TABLES]


def is_comparison(message):
    return message.line == "204" or "/journals/" in message.line or "/ledger" in message.line


def sizes(messages, to_server):
    """One direction at a time, because the two cross on the wire in no fixed order."""
    return [(len(m.line), len(m.body)) for m in messages if m.to_server == to_server]


@pytest.mark.usefixtures("twins")  # a client's first upload also asks for its own name
def test_message_sizes_are_the_same_for_two_tables_of_one_shape(servers):
    shapes, other = [], servers.new_dataset(PEOPLE, people(1))
    for rows in TABLES:
        dataset = servers.new_dataset(PEOPLE)
        empty_the_pool(servers, other)  # both tables start from a new connection
        with (
            servers.client_to_analytics.recording() as from_client,
            servers.analytics_to_csp.recording() as between,
        ):
            dataset.upload(rows[:1])
            dataset.upload(rows[1:])
            for sql in QUERIES:
                for noise in ("independent", "joint"):
                    servers.client.sql(sql.format(dataset.name), epsilon=1, noise=noise)
        shapes.append([sizes(from_client, True), sizes(between, True), sizes(between, False)])
    assert len(shapes[0][1]) > 100
    assert shapes[0] == shapes[1]


def test_a_table_of_another_length_does_change_the_sizes(servers):
    shapes = []
    for count in (150, 950):
        dataset = servers.new_dataset(PEOPLE, people(count))
        empty_the_pool(servers, dataset)
        with servers.analytics_to_csp.recording() as between:
            servers.client.sql(QUERIES[1].format(dataset.name), epsilon=1)
        shapes.append(sizes(between, True))
    assert shapes[0] != shapes[1]


@pytest.mark.parametrize(
    ("sql", "epsilon"),
    [
        ("SELECT * FROM {}", 1),
        ("SELECT COUNT(*) FROM {} WHERE country = 'Chile'", 1),
        ("SELECT COUNT(*) FROM {} WHERE height > 2", 1),
        ("SELECT COUNT(*) FROM {} WHERE country = 'Peru'", 2),
    ],
)
def test_a_refusal_is_free_and_the_same_for_both_tables(servers, twins, sql, epsilon):
    refusals = set()
    for dataset in twins:
        reply = servers.ask(sql.format(dataset.name), epsilon)
        assert reply.is_client_error
        assert dataset.budget().spent == 0
        refusals.add(reply.text.replace(dataset.name, ""))
    assert len(refusals) == 1


def test_the_papers_profile_is_paillier_over_plain_http_requests(servers):
    dataset = servers.new_dataset(PEOPLE | {"rows": False})
    with (
        servers.client_to_analytics.recording() as from_client,
        servers.analytics_to_csp.recording() as between,
    ):
        dataset.upload(people(30))
        sql = f"SELECT COUNT(*) FROM {dataset.name} WHERE sex = 'Male' AND age >= 20"
        assert servers.client.sql(sql, epsilon=EXACT, noise="independent").value == 20

    [upload] = (message.json() for message in from_client if message.has_field("totals"))
    assert not upload["last_part"]
    assert not upload["staged_seeds"]
    assert {message.line for message in between if not is_comparison(message)} == {
        f"GET /v1/datasets/{dataset.name}",
        "POST /v1/releases",
        "200",
    }
    assert not servers.analytics.select(
        "SELECT * FROM parts WHERE dataset_id = ?", dataset.info().id
    )
