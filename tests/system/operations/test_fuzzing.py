"""Damaged uploads, orders and frames are refused or set aside, and crash neither server."""

import json
from contextlib import suppress
from random import Random

import pytest
from websockets.exceptions import ConnectionClosedOK
from websockets.sync.client import connect

from crypte_common.wire.transport import PROTOCOL, PROTOCOL_HEADER
from tests.support.captures import as_new_query, captured_order, empty_the_pool, unsent_upload
from tests.support.data import AMPLE_BUDGET, EXACT, PEOPLE, people, private_count
from tests.support.problems import problem_of
from tests.support.waiting import PATIENCE
from tests.support.wire import is_order
from tests.system.operations.mutations import EFFORT, SEED, damaged

SCAN = "SELECT country, sex, COUNT(*) FROM {} WHERE age < 25 GROUP BY country, sex"


@pytest.fixture
def random():
    return Random(SEED)


def assert_no_crash(reply):
    if reply.is_error:
        assert problem_of(reply, reply.status_code)["status"] < 500


def test_a_damaged_upload_counts_truly_or_not_at_all(servers, random):
    dataset, analytics = servers.new_dataset(PEOPLE), servers.analytics
    for _ in range(10 * EFFORT):
        path, upload = unsent_upload(dataset, people(1))
        part = json.dumps(upload["last_part"]).encode()
        for _ in range(10):  # until one is stored, since its id then takes no other
            for target, body in ((f"{path}/parts/0", part), (path, json.dumps(upload).encode())):
                body = damaged(body, random)
                reply = analytics.request("PUT", target, token=analytics.token, content=body)
                assert_no_crash(reply)
            if reply.is_success:
                break
    answer = servers.client.sql(
        f"SELECT COUNT(*) FROM {dataset.name} WHERE age = 20", epsilon=EXACT
    )
    checks = [upload.check for upload in dataset.uploads()]
    assert "failed" in checks
    assert answer.value == answer.dataset_rows == checks.count("passed")


def test_a_damaged_order_does_not_crash_the_csp(servers, random):
    dataset, csp = servers.new_dataset(PEOPLE, people(9)), servers.csp
    request = captured_order(
        servers, f"SELECT sex, COUNT(*) FROM {dataset.name} WHERE age < 25 GROUP BY sex"
    )
    for _ in range(100 * EFFORT):
        body = damaged(json.dumps(as_new_query(request)).encode(), random)
        assert_no_crash(csp.request("POST", "/v1/releases", token=servers.credential, content=body))


@pytest.fixture(scope="module")
def conversations(capped_servers):
    """The AS's frames for a new connection, followed by those of each kind of order."""
    servers, client = capped_servers, capped_servers.client
    dataset = client.create_dataset(
        "fuzzed", PEOPLE, budget=AMPLE_BUDGET, delta="0.001", key_bits=2048
    )
    dataset.upload(people(1))
    client.explain(private_count(dataset), epsilon=1)  # has the upload checked
    opening = empty_the_pool(servers, dataset)
    base_ots = [frame.body for frame in opening if not is_order(frame)]
    client.sql(private_count(dataset), epsilon=1)
    dataset.upload(people(9))
    found = {"base OTs": ([], base_ots)}
    for name, act in {
        "check": lambda: client.explain(SCAN.format("fuzzed"), epsilon=1),
        "scan": lambda: client.sql(SCAN.format("fuzzed"), epsilon=1, noise="independent"),
        "index": lambda: dataset.create_index("country", epsilon=5, delta="0.000001"),
    }.items():
        with servers.analytics_to_csp.recording() as messages:
            act()
        found[name] = base_ots, [m.body for m in messages if m.is_frame and m.to_server]
    return found


def last_words(servers, frames):
    """What the CSP says before it closes. Any but an orderly close raises."""
    url = f"ws://127.0.0.1:{servers.csp.port}/v1/rounds"
    bearer = {"Authorization": f"Bearer {servers.credential}", PROTOCOL_HEADER: PROTOCOL}
    options = {"additional_headers": bearer, "proxy": None, "max_size": None, "max_queue": None}
    with connect(url, **options) as websocket:
        with suppress(ConnectionClosedOK):
            for frame in frames:
                websocket.send(frame)
        while isinstance(reply := websocket.recv(PATIENCE), bytes):
            pass
        assert list(websocket) == []
    return json.loads(reply)


@pytest.mark.parametrize("name", ["base OTs", "check", "scan", "index"])
def test_a_damaged_frame_ends_the_connection_cleanly(servers, conversations, random, name):
    opening, frames = conversations[name]
    structured = [place for place, frame in enumerate(frames) if frame.startswith(b'{"')]
    for _ in range(15 * EFFORT):
        fresh = list(frames)
        if b'"query_id"' in fresh[0]:  # a used id would get its stored release at once
            ids = {key: random.randbytes(16).hex() for key in ("query_id", "attempt")}
            fresh[0] = json.dumps(json.loads(fresh[0]) | ids).encode()
        place = random.choice(random.choice([structured, None]) or range(len(frames)))
        fresh[place] = damaged(fresh[place], random)
        # Damage to a share cannot be seen. The empty frame at the end fits nowhere.
        assert last_words(servers, [*opening, *fresh, b""])["status"] != 500


@pytest.mark.parametrize(
    "point",
    [bytes(32), b"\1" + bytes(31), b"\2" + bytes(31), b"\xff" * 32],
    ids=["of order 4", "the identity", "off the curve", "not canonical"],
)
@pytest.mark.parametrize("place", [0, 1])
def test_a_point_outside_the_group_is_refused(servers, conversations, point, place):
    frames = conversations["base OTs"][1][: place + 1]
    frames[place] = point + frames[place][32:]
    assert "not in the group" in last_words(servers, frames)["detail"]


def test_a_text_frame_is_refused(servers):
    assert "out of step" in last_words(servers, ["text"])["detail"]
