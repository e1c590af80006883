"""Neither an id, nor a match, nor the number of matches shows in what the servers exchange."""

from types import SimpleNamespace

import pytest

from crypte_common.wire.orders import Stored
from crypte_csp.link_pads import LinkPad
from tests.support.captures import empty_the_pool
from tests.support.data import PEOPLE, people
from tests.support.forger import Forger
from tests.support.searching import places_of

QUERIES = [
    "SELECT ward, COUNT(*), COUNT(DISTINCT patient) FROM {0} GROUP BY ward",
    "SELECT SUM(n) FROM (SELECT COUNT(*) AS n FROM {0} JOIN {1} USING (patient) GROUP BY patient)",
]
SIZE = 12


def patients(start, size=SIZE):
    return [{"patient": f"Lovelace{n:04}", "ward": n % 4} for n in range(start, start + size)]


def recorded(servers, schemas, starts):
    """Two uploads to each of two datasets, and then every kind of linking."""
    datasets = list(map(servers.new_dataset, schemas))
    empty_the_pool(servers, servers.new_dataset(PEOPLE, people(1)))  # start from a new connection
    with (
        servers.client_to_analytics.recording() as from_client,
        servers.client_to_csp.recording() as at_csp,
        servers.analytics_to_csp.recording() as between,
    ):
        for dataset, start in zip(datasets * 2, starts, strict=True):
            dataset.upload(patients(start), again=True)
        for sql in QUERIES:
            servers.client.sql(sql.format(*(each.name for each in datasets)), epsilon=1)
    return SimpleNamespace(
        dataset=datasets[0], from_client=from_client, at_csp=at_csp, between=between
    )


@pytest.fixture(scope="module")
def runs(shared_servers, schemas):
    """In the first all uploads have the same people, and in the second no two share one."""
    return [recorded(shared_servers, schemas, x) for x in ([0] * 4, range(0, 4 * SIZE, SIZE))]


def sizes(messages, to_server):
    return [(len(m.line), len(m.body)) for m in messages if m.to_server == to_server]


def test_message_sizes_are_the_same_whoever_is_in_two_uploads(runs):
    everyone, nobody = runs
    assert sum(b'"kind":"link"' in message.body for message in everyone.between) == len(QUERIES)
    for to_server in (True, False):
        assert sizes(everyone.between, to_server) == sizes(nobody.between, to_server)
    uploads = ([len(m.body) for m in run.from_client if m.has_field("totals")] for run in runs)
    assert next(uploads) == next(uploads)


def test_no_id_or_hash_of_one_is_sent_stored_or_logged(servers, runs):
    places = {
        f"{name} {number}": b"\n".join(message.content for message in getattr(run, name))
        for number, run in enumerate(runs)
        for name in ("from_client", "at_csp", "between")
    }
    for name, server in (("AS", servers.analytics), ("CSP", servers.csp)):
        held = server.stored() | {"log": server.logged()}
        places |= {f"{name} {place}": data for place, data in held.items()}
    hashes = Forger(servers, runs[0].dataset, patients(0)).ids.tolist()
    for secret in (b"Lovelace", b"lovelace", b"LOVELACE", hashes[0], hashes[-1]):
        assert not places_of(secret, places)

    query = "SELECT ids FROM parts WHERE dataset_id = ?"
    masked = [ids for (ids,) in servers.analytics.select(query, runs[0].dataset.info().id)]
    assert len({ids[n : n + 8] for ids in masked for n in range(0, len(ids), 8)}) == 2 * SIZE
    found = places_of(masked[0][:8], places)  # the search does find what is there
    assert found >= {"from_client 0", "AS dump"}
    assert not any(place.startswith(("between", "at_csp", "CSP")) for place in found)


def test_no_pad_of_a_stored_result_serves_twice(servers, runs):
    nonces = servers.analytics.select("SELECT nonce FROM links")
    assert len(set(nonces)) == len(nonces) > len(runs) * len(QUERIES)


def test_what_the_analytics_server_stores_of_a_link_looks_random(servers, schemas):
    """Nobody is in both uploads. In the clear, no match would be set, and every row would count."""
    dataset, size = servers.new_dataset(schemas[0]), 512
    for start in (0, size):
        dataset.upload(patients(start, size), again=True)
    servers.client.sql(QUERIES[0].format(dataset.name), epsilon=1)
    query = "SELECT planes FROM link_blocks JOIN link_sources USING (link_id) WHERE dataset_id = ?"
    stored = [planes for (planes,) in servers.analytics.select(query, dataset.info().id)]
    assert len(stored) >= 4  # the swaps, the matches, the cap and the marks of people
    for planes in stored:
        ones = int.from_bytes(planes).bit_count() / (8 * len(planes))
        assert ones == pytest.approx(0.5, abs=0.12)  # over seven standard deviations


def test_each_result_block_and_set_of_periods_has_its_own_pad():
    first, second = (SimpleNamespace(unsealing=bytes([n]) * 32) for n in range(2))
    sources = [("a", [first]), ("b", [first]), ("a", [second]), ("a", [first, second])]
    pads = [
        pad.of_block(Stored(nonce=nonce, block=block), 1, 256).tobytes()
        for pad in (LinkPad.of(*each) for each in sources)
        for nonce in (pad.new_nonce(), pad.new_nonce())
        for block in range(2)
    ]
    assert len(set(pads)) == len(pads)
    assert len({LinkPad.of(*each).seed for each in sources}) == len(sources)
