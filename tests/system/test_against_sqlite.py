from concurrent.futures import ThreadPoolExecutor
from itertools import compress

import pytest

import crypte
from tests.support.data import EXACT
from tests.support.plaintext import add_rows, assert_same_groups, plaintext
from tests.support.random_queries import World


def check(client, dataset, database, query, keys, noise="joint"):
    """Returns the source that answered."""
    truth = database.execute(query.format("t")).fetchall()
    try:
        result = client.sql(query.format(dataset.name), epsilon=EXACT, noise=noise)
    except crypte.InvalidInput as refusal:
        if "rules out every group" not in str(refusal):
            raise
        assert truth == [], query
        return None
    assert_same_groups(result.rows, truth, keys)
    return result.source


@pytest.mark.parametrize("count", [0, 1, 63, 64, 65, 129, 1000])
def test_random_queries_agree_with_sqlite(client, new_dataset, count):
    world = World(seed=count)
    rows = world.rows(count)
    dataset, database = (
        new_dataset(world.schema(with_view=False), rows),
        plaintext("t", world.columns, rows),
    )
    sources = [
        check(
            client, dataset, database, *world.query(), world.random.choice(["joint", "independent"])
        )
        for _ in range(20)
    ]
    assert "scan" in sources if count else set(sources) - {None} == {"public"}


@pytest.mark.parametrize("seed", [1, 2])
def test_totals_and_scan_agree(client, new_dataset, seed):
    world = World(seed)
    rows = world.rows(200)
    viewed, plain = (new_dataset(world.schema(with_view), rows) for with_view in (True, False))
    database, sources = plaintext("t", world.columns, rows), set()
    for _ in range(12):
        query = world.query(columns=world.slotted)
        noise = world.random.choice(["joint", "independent"])
        sources.add(tuple(check(client, each, database, *query, noise) for each in (viewed, plain)))
    assert ("totals", "scan") in sources
    assert "scan" not in dict(sources)


@pytest.mark.slow
def test_many_small_uploads_and_withdrawals(client, new_dataset):
    world = World(seed=7)
    dataset, database = (
        new_dataset(world.schema(with_view=False)),
        plaintext("t", world.columns, []),
    )

    def send(rows, is_kept):
        receipt = dataset.upload(rows)
        if not is_kept:
            dataset.withdraw(receipt)

    for batch in range(3):
        tables = [world.rows(world.random.choice([1, 1, 1, 2, 9])) for _ in range(95)]
        kept = [world.random.random() > 0.05 for _ in tables]
        with ThreadPoolExecutor(4) as owners:  # in any pause, the AS would check them one by one
            list(owners.map(send, tables, kept))
        for rows in compress(tables, kept):
            add_rows(database, "t", world.columns, rows)
        scan = "SELECT c0, c3, COUNT(*) FROM {} GROUP BY c0, c3"
        check(client, dataset, database, scan, 2)  # right from the pieces that are left
        dataset.clear_cache()
        assert check(client, dataset, database, scan, 2) == "scan", batch
        assert (
            check(client, dataset, database, "SELECT c0, COUNT(*) FROM {} GROUP BY c0", 1)
            == "totals"
        )


def test_a_table_of_several_parts_and_chunks(client, new_dataset):
    world = World(seed=8)
    rows = world.rows(700) * 100
    dataset = new_dataset(world.schema(with_view=False), rows)
    dataset.upload(rows[:5])
    database = plaintext("t", world.columns, rows + rows[:5])
    assert "scan" in [check(client, dataset, database, *world.query()) for _ in range(3)]
