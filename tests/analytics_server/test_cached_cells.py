from pathlib import Path

from tests.support.data import EXACT, PEOPLE, people
from tests.support.plaintext import add_rows, plaintext
from tests.support.random_queries import World
from tests.support.wire import starts_block
from tests.system.test_against_sqlite import check

BY_COUNTRY = "SELECT age, country, COUNT(*) FROM {} GROUP BY age, country"


def test_any_query_on_a_cached_cross_product_needs_no_scan(client, new_dataset):
    world = World(seed=11)
    rows = world.rows(300)
    dataset = new_dataset(world.schema(with_view=False), rows, budget=100 * EXACT)
    dataset.cache(*world.slotted)
    assert dataset.budget().spent == 0
    database = plaintext("t", world.columns, rows)
    queries = [world.query(columns=world.slotted) for _ in range(25)]
    queries += [("SELECT c1, SUM(c0) FROM {} WHERE c3 = 'a' GROUP BY c1", 1)]
    sources = {check(client, dataset, database, *query) for query in queries}
    assert "cache" in sources
    assert "scan" not in sources


def test_random_queries_between_uploads_and_withdrawals(client, new_dataset):
    world = World(seed=12)
    dataset, uploads = new_dataset(world.schema(with_view=False)), {}
    queries, sources = [world.query() for _ in range(6)], set()
    for step in range(10):
        if step in (4, 8):
            dataset.withdraw(gone := world.random.choice(list(uploads)))
            del uploads[gone]
        else:
            rows = world.rows(world.random.choice([1, 7, 70]))
            uploads[dataset.upload(rows).id] = rows
        database = plaintext("t", world.columns, [])
        for rows in uploads.values():
            add_rows(database, "t", world.columns, rows)
        for query in world.random.sample(queries, 4):
            sources.add(check(client, dataset, database, *query))
    assert {"cache", "scan"} <= sources


def test_a_narrower_filter_comes_from_the_cache_and_a_wider_one_does_not(client, new_dataset):
    dataset, database = (
        new_dataset(PEOPLE, people(99)),
        plaintext("t", PEOPLE["columns"], people(99)),
    )
    query = "SELECT age, COUNT(*) FROM {{}} WHERE country = 'Mexico' AND {} GROUP BY age"
    filters = ["age > 23", "age > 23", "age > 25", "age > 20", "age > 25 AND sex = 'Male'"]
    sources = [check(client, dataset, database, query.format(each), 1) for each in filters]
    assert sources == ["scan", "cache", "cache", "scan", "scan"]


def test_only_new_uploads_are_read_and_each_answer_has_fresh_noise(servers):
    dataset = servers.new_dataset(PEOPLE, people(50))
    query = BY_COUNTRY.format(dataset.name)
    first = servers.client.sql(query, epsilon=0.01)
    with servers.analytics_to_csp.recording() as record:
        assert servers.client.sql(query, epsilon=0.01).rows != first.rows
    added = dataset.upload(people(3))
    assert servers.client.explain(query, epsilon=1).source == "cache"
    with servers.analytics_to_csp.recording() as later:
        assert sum(row[-1] for row in servers.client.sql(query, epsilon=EXACT).rows) == 53
    [block] = filter(starts_block, record + later)
    assert [seal["upload_id"] for seal in block.json()["seals"]] == [added.id]


def test_a_csp_that_lost_its_cells_costs_a_scan_and_nothing_else(servers):
    dataset, database = (
        servers.new_dataset(PEOPLE, people(50)),
        plaintext("t", PEOPLE["columns"], people(50)),
    )
    assert check(servers.client, dataset, database, BY_COUNTRY, 2) == "scan"
    servers.csp.kill()
    servers.start()
    assert check(servers.client, dataset, database, BY_COUNTRY, 2) == "scan"
    assert len(servers.charges(dataset)) == 2


def test_a_dataset_that_is_erased_and_filled_again_has_no_stale_cells(servers):
    dataset = servers.new_dataset(PEOPLE, people(50))
    dataset.cache("age", "country")
    servers.analytics.request(
        "DELETE", f"/v1/datasets/{dataset.name}", token=servers.analytics.token
    )
    dataset.upload(rows := people(60)[10:])
    assert (
        check(servers.client, dataset, plaintext("t", PEOPLE["columns"], rows), BY_COUNTRY, 2)
        == "scan"
    )


def test_the_threat_model_says_that_a_source_shows_what_a_colleague_asked(client, new_dataset):
    dataset = new_dataset(PEOPLE, people(20))
    query = f"SELECT sex, COUNT(*) FROM {dataset.name} WHERE country = '{{}}' GROUP BY sex"
    client.sql(query.format("Mexico"), epsilon=1)

    sources = [client.explain(query.format(c), epsilon=1).source for c in ("Cuba", "Mexico")]
    assert sources == ["scan", "cache"]
    page = (Path(__file__).parents[2] / "docs" / "threat-model.md").read_text()
    assert "**Secret queries.**" in page
