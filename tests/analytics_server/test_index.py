import itertools
from collections import Counter
from decimal import Decimal

import numpy as np
import pytest
from scipy import stats

import crypte
from crypte.files import load_schema
from crypte_common.crypto.randomness import permutation
from crypte_common.mpc.circuits.shuffle import route, shuffle, strides
from crypte_common.mpc.protocols import index
from crypte_common.mpc.protocols.index import IndexDesign, index_blocks
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.shares import pack
from tests.support.data import AMPLE_BUDGET, PEOPLE, people
from tests.support.laws import FALSE_ALARM, assert_laplace
from tests.support.plaintext import add_rows, plaintext
from tests.support.wire import is_release
from tests.system.test_against_sqlite import check

random = np.random.default_rng(9)
_numbers = itertools.count()
PERU = "SELECT age, sex, COUNT(*) FROM {} WHERE country = 'Peru' GROUP BY age, sex"


def routed(targets):
    items = np.arange(len(targets))
    for stride, switches in zip(strides(len(items)), route(np.array(targets)), strict=True):
        pairs = items.reshape(-1, 2, stride)
        items = np.where(switches.reshape(-1, 1, stride), pairs[:, ::-1], pairs).ravel()
    return np.argsort(items).tolist()


def test_the_network_routes_any_permutation():
    small = [list(p) for n in (2, 4) for p in itertools.permutations(range(n))]
    for targets in small + [random.permutation(n).tolist() for n in (8, 8, 64, 4096)]:
        assert routed(targets) == targets


def test_permutations_are_uniform():
    seen = Counter(tuple(permutation(4)) for _ in range(4800))
    assert len(seen) == 24
    assert stats.chisquare(list(seen.values())).pvalue > FALSE_ALARM


def test_a_shuffle_keeps_the_rows_and_renews_the_shares(pair):
    rows = random.integers(0, 2**64, (3, 256), np.uint64)
    mask = random.integers(0, 2**64, rows.shape, np.uint64)
    shares = mask.copy(), mask ^ rows
    pair.run(lambda party, mine: shuffle(party.ot, mine), shares)
    shuffled = shares[0] ^ shares[1]
    assert sorted(shuffled.T.tolist()) == sorted(rows.T.tolist())
    assert (shuffled[0] == rows[0]).sum() < 15
    assert not np.isin(shares[0], mask).any()
    assert not np.isin(shares[1], mask ^ rows).any()


def test_each_server_alone_makes_the_bin_sizes_private():
    schema = load_schema({"columns": {"x": {"range": [1, 200]}}})
    design = IndexDesign(schema, "x", Decimal("0.5"), Decimal("1e-6"))
    draws = [design.draw_blank_labels() for _ in range(30)]
    assert {len(labels) for labels in draws} == {design.blanks}
    assert_laplace(np.ravel([np.bincount(each)[:200] for each in draws]) - design.shift, scale=4)

    # The exact delta when one bin gains a row and another loses one.
    law, noise = stats.dlaplace(1 / float(design.scale)), np.arange(-design.shift, design.shift + 1)
    pmf = law.pmf(noise)
    pmf[[0, -1]] = law.cdf(-design.shift)
    here, there = np.append(pmf, 0), np.append(0, pmf)
    assert np.maximum(np.outer(here, there) - np.exp(0.5) * np.outer(there, here), 0).sum() < 1e-6


def test_blocks_hold_every_row_under_its_label_and_nothing_else(pair, monkeypatch):
    monkeypatch.setattr(index, "_BLOCK_ROWS", 512)
    design = IndexDesign(
        load_schema({"columns": {"x": {"range": [0, 2]}}}), "x", Decimal(2), Decimal("1e-4")
    )
    values = random.integers(0, 3, 1000)
    planes = pack(values == np.arange(3)[:, None])
    mask = random.integers(0, 256, planes.shape, np.uint8)

    async def build(party, share):
        async def blocks():
            yield Block(share, len(values))

        return [each async for each in index_blocks(party.ot, design, blocks())]

    sides, found = pair.run(build, (mask, mask ^ planes)), Counter()
    assert len(sides[0]) == 3
    for (_, a, a_labels), (_, b, b_labels) in zip(*sides, strict=True):
        rows, labels = np.frombuffer(a, np.uint8) ^ np.frombuffer(b, np.uint8), a_labels ^ b_labels
        assert (rows[rows > 0] == 1 << labels[rows > 0]).all()
        assert all((rows[labels == value] == 0).any() for value in range(3))
        found.update(labels[rows > 0].tolist())
    assert found == Counter(values.tolist())


def indexable(servers, name, **budget):
    options = {"budget": AMPLE_BUDGET, "delta": "2e-6", "key_bits": 2048} | budget
    dataset = servers.client.create_dataset(name, PEOPLE, **options)
    return dataset, dataset.upload(people(3000)), plaintext("t", PEOPLE["columns"], people(3000))


def test_an_index_loses_no_row_outlives_a_restart_and_ends_with_its_rows(servers):
    client, (dataset, first, database) = servers.client, indexable(servers, "indexed")
    before = client.explain(PERU.format("indexed"), epsilon=1, noise="independent")
    dataset.create_index("country", epsilon=1, delta=1e-6)
    assert (dataset.budget().spent, dataset.info().delta.spent) == (1, Decimal("1e-6"))
    for server in (servers.analytics, servers.csp):
        server.kill()
    servers.start()
    later = dataset.upload(people(40))
    add_rows(database, "t", PEOPLE["columns"], people(40))

    after = client.explain(PERU.format("indexed"), epsilon=1, noise="independent")
    assert (before.indexes, after.indexes) == ((), ("country",))
    assert after.traffic < before.traffic / 4
    for query, keys in (
        (PERU, 2),
        ("SELECT SUM(age) FROM {} WHERE country IS NULL OR country = 'Cuba'", 0),
        ("SELECT COUNT(*) FROM {} WHERE country = 'Mexico' OR age = 21", 0),
    ):
        assert check(client, dataset, database, query, keys) == "scan"
    dataset.withdraw(later)
    dataset.clear_cache()
    dataset.create_index("sex", epsilon=1, delta=1e-6)  # the CSP must keep the earlier one too
    assert client.explain(PERU.format("indexed"), epsilon=1).indexes == ("country",)
    check(client, dataset, plaintext("t", PEOPLE["columns"], people(3000)), PERU, 2)
    assert (
        len(
            servers.analytics.select(
                "SELECT id FROM indexes WHERE dataset_id = ?", dataset.info().id
            )
        )
        == 2
    )

    dataset.upload(people(30), replace=first)
    assert client.explain(PERU.format("indexed"), epsilon=1).indexes == ()
    assert (
        servers.analytics.select("SELECT id FROM indexes WHERE dataset_id = ?", dataset.info().id)
        == []
    )
    check(client, dataset, plaintext("t", PEOPLE["columns"], people(30)), PERU, 2)


def test_a_lost_release_is_charged_once_and_opens_the_first_shuffle(servers):
    dataset, _, database = indexable(servers, "retried")
    with servers.analytics_to_csp.dropping(is_release):
        dataset.create_index("country", epsilon=1, delta=1e-6)
    assert len(servers.charges(dataset)) == 1
    assert servers.client.explain(PERU.format("retried"), epsilon=1).indexes == ("country",)
    check(servers.client, dataset, database, PERU, 2)


@pytest.mark.parametrize(
    ("index", "error"),
    [
        ({"column": "country", "epsilon": 1, "delta": 3e-6}, crypte.BudgetExceeded),
        ({"column": "country", "epsilon": 3, "delta": 1e-6}, crypte.BudgetExceeded),
        ({"column": "nosuch", "epsilon": 1, "delta": 1e-6}, crypte.InvalidInput),
        ({"column": "country", "epsilon": 1, "delta": 0}, crypte.InvalidInput),
        ({"column": "country", "epsilon": 1e-9, "delta": 1e-6}, crypte.LimitExceeded),
    ],
)
def test_a_refused_index_is_free(servers, index, error):
    dataset, _, _ = indexable(servers, f"refused{next(_numbers)}", budget=2)
    with pytest.raises(error):
        dataset.create_index(**index)
    assert dataset.budget().spent == dataset.info().delta.spent == 0


def test_one_id_can_name_an_index_on_each_of_two_datasets(servers):
    for name in ("left", "right"):
        indexable(servers, name)[0].create_index("country", epsilon=1, delta=1e-6, query_id="same")
    assert servers.client.explain(PERU.format("left"), epsilon=1).indexes == ("country",)
