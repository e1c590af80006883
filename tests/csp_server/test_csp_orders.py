"""The CSP takes nothing in an order on trust. Each test alters an order that the AS really sent."""

import json
from decimal import Decimal

import numpy as np
import pytest
from websockets.sync.client import connect

import crypte
from crypte_common.wire.transport import PROTOCOL, PROTOCOL_HEADER
from tests.support.captures import altered, as_new_query, captured_order, empty_the_pool, post_order
from tests.support.data import PEOPLE, people
from tests.support.opened_keys import (
    WIDTH,
    OpenedKeys,
    from_base64,
    join_ciphertexts,
    signed_words,
    split_ciphertexts,
)
from tests.support.problems import problem_of
from tests.support.wire import is_order, starts_block

BY_AGE = "SELECT age, COUNT(*) FROM {} GROUP BY age"


@pytest.fixture(scope="module")
def dataset(shared_servers):
    return shared_servers.new_dataset(PEOPLE, people(40))


@pytest.fixture(scope="module")
def keys(shared_servers, dataset):
    return OpenedKeys(shared_servers.csp, dataset)


@pytest.fixture(scope="module")
def answered(shared_servers, dataset):
    return captured_order(shared_servers, BY_AGE.format(dataset.name), epsilon="0.001")


@pytest.fixture
def free(servers, dataset, answered):
    """Fails a test that moves the budget or the ledger."""
    before = dataset.budget(), servers.charges(dataset)
    yield
    assert (dataset.budget(), servers.charges(dataset)) == before


def test_an_unaltered_order_under_a_new_id_is_charged_and_answered(servers, dataset, answered):
    spent = dataset.budget().spent
    assert post_order(servers, as_new_query(answered)).status_code == 200
    assert dataset.budget().spent - spent == Decimal("0.001")


@pytest.mark.usefixtures("free")
@pytest.mark.parametrize("name", ["0", "n", "n^2", "n^2 + 1", "p"])
def test_an_invalid_ciphertext_is_refused(servers, answered, keys, name):
    ciphertexts = join_ciphertexts([keys.invalid_ciphertexts()[name]])
    reply = post_order(servers, as_new_query(answered) | {"ciphertexts": ciphertexts})
    assert "coprime" in problem_of(reply, 422)["detail"]


@pytest.mark.usefixtures("free")
@pytest.mark.parametrize("copies", [0, 2])
def test_it_decrypts_as_many_ciphertexts_as_the_plan_needs(servers, answered, copies):
    ciphertexts = join_ciphertexts(split_ciphertexts(from_base64(answered["ciphertexts"])) * copies)
    reply = post_order(servers, as_new_query(answered) | {"ciphertexts": ciphertexts})
    assert f"needs {WIDTH} bytes of ciphertexts" in problem_of(reply, 422)["detail"]


@pytest.mark.parametrize(
    ("sql", "noise"),
    [
        (BY_AGE, "joint"),
        ("SELECT COUNT(*) FROM {} WHERE age = 21 AND country = 'Cuba'", "independent"),
        ("SELECT age FROM {} GROUP BY age ORDER BY COUNT(*) DESC LIMIT 1", "independent"),
        ("SELECT COUNT(DISTINCT age) FROM {}", "independent"),
    ],
    ids=["joint noise", "scan", "noisy max", "distinct"],
)
def test_a_plan_that_needs_rounds_is_refused_over_http(servers, dataset, answered, sql, noise):
    order = captured_order(servers, sql.format(dataset.name), noise=noise)
    before = dataset.budget()
    reply = post_order(servers, as_new_query(answered | {"order": order}))
    assert "two-party engine" in problem_of(reply, 422)["detail"]
    assert dataset.budget() == before


def test_a_changed_query_under_a_used_id_is_a_conflict(servers, dataset, answered):
    sql = f"SELECT sex, COUNT(*) FROM {dataset.name} GROUP BY sex"
    ids = {name: answered["order"][name] for name in ("query_id", "attempt")}
    changed = [
        altered(captured_order(servers, sql, epsilon="0.001"), **ids),
        altered(captured_order(servers, BY_AGE.format(dataset.name), epsilon="0.002"), **ids),
    ]
    changed += [altered(each, attempt="later") for each in changed]
    before = dataset.budget()
    for request in (*changed, altered(answered, snapshot="another")):
        problem_of(post_order(servers, request), 409)
    assert dataset.budget() == before


@pytest.mark.usefixtures("free")
def test_a_used_id_gets_the_stored_share_whatever_it_sends(servers, answered, keys):
    other = {"ciphertexts": join_ciphertexts([keys.public.raw_encrypt(0)])}
    later = altered(answered, attempt="later", snapshot="another")
    replies = [post_order(servers, each) for each in (answered, answered | other, later | other)]
    assert [reply.status_code for reply in replies] == [200] * 3
    assert len({reply.text for reply in replies}) == 1


@pytest.mark.usefixtures("free")
@pytest.mark.parametrize("field", ["scale", "sensitivity", "seed"])
def test_an_order_cannot_dictate_its_noise(servers, answered, field):
    assert problem_of(post_order(servers, as_new_query(answered, **{field: 0})), 422)


def test_the_csp_derives_its_noise_from_the_plan(servers):
    dataset = servers.new_dataset({"columns": {"age": {"range": [1, 155]}}}, [{"age": 1}])
    request = captured_order(servers, BY_AGE.format(dataset.name), epsilon="0.001")
    # With encryptions of zero in place of masked counts, its share is its noise.
    zeros = join_ciphertexts([OpenedKeys(servers.csp, dataset).public.raw_encrypt(0)] * 5)
    replies = [
        post_order(servers, as_new_query(request) | {"ciphertexts": zeros}) for _ in range(8)
    ]
    noise = [signed_words(reply.json()["share"]) for reply in replies]
    assert np.abs(noise).mean() == pytest.approx(2 / 0.001, rel=0.2)  # 7 standard errors


def test_the_csp_enforces_the_budget_itself(servers):
    dataset = servers.new_dataset(PEOPLE, people(3), budget=1)
    request = captured_order(servers, BY_AGE.format(dataset.name), epsilon="0.6")
    problem = problem_of(post_order(servers, as_new_query(request)), 403)
    assert problem["type"].endswith("budget-exceeded")
    assert dataset.budget().spent == Decimal("0.6")


@pytest.mark.usefixtures("free")
def test_an_order_for_an_earlier_dataset_of_the_name_is_refused(servers, answered):
    assert problem_of(post_order(servers, as_new_query(answered, dataset_id="earlier")), 404)


@pytest.fixture(scope="module")
def opening(shared_servers, dataset):
    """The frames of the AS's base OTs, and its first order."""
    frames = empty_the_pool(shared_servers, dataset)
    order = next(filter(is_order, frames))
    return [frame.body for frame in frames[: frames.index(order)]], order.body


def refusal_of_frames(servers, frames):
    url = f"ws://127.0.0.1:{servers.csp.port}/v1/rounds"
    bearer = {"Authorization": f"Bearer {servers.credential}", PROTOCOL_HEADER: PROTOCOL}
    with connect(url, additional_headers=bearer, proxy=None) as websocket:
        for frame in frames:
            websocket.send(frame)
        *_, last = websocket  # until the CSP closes the connection
    problem = json.loads(last)
    assert problem["status"] == 422
    return problem["detail"]


@pytest.mark.usefixtures("free")
@pytest.mark.parametrize("name", ["0", "n", "n^2"])
def test_an_invalid_ciphertext_ends_the_rounds(servers, opening, keys, name):
    base_ots, order = opening
    ciphertext = keys.invalid_ciphertexts()[name].to_bytes(WIDTH)
    assert "coprime" in refusal_of_frames(servers, [*base_ots, order, ciphertext])


@pytest.mark.usefixtures("free")
def test_a_malformed_frame_ends_the_rounds(servers, opening):
    base_ots, order = opening
    assert "out of step" in refusal_of_frames(servers, [b"short"])
    assert "Invalid message" in refusal_of_frames(servers, [*base_ots, order[:-1]])
    assert "out of step" in refusal_of_frames(servers, [*base_ots, order, bytes(WIDTH - 1)])


def test_each_dataset_has_keys_of_its_own(servers, keys):
    other = OpenedKeys(servers.csp, servers.new_dataset(PEOPLE))
    assert not {keys.p, keys.q, keys.unsealing} & {other.p, other.q, other.unsealing}


def test_keys_schema_and_budget_are_fixed_at_creation(servers, dataset):
    before = dataset.info()
    with pytest.raises(crypte.Conflict):
        servers.client.create_dataset(dataset.name, PEOPLE, budget=5, key_bits=2048)
    assert dataset.info() == before


@pytest.mark.parametrize("in_one_block", [True, False])
def test_a_seal_that_comes_twice_in_one_order_is_refused(servers, opening, in_one_block):
    dataset = servers.new_dataset(PEOPLE, people(3))
    sql = f"SELECT COUNT(*) FROM {dataset.name} GROUP BY age, country"
    with servers.analytics_to_csp.recording() as messages:
        servers.client.sql(sql, epsilon=1)
    [order], block = filter(is_order, messages), next(filter(starts_block, messages))
    again = json.dumps(order.json() | {"query_id": "again", "attempt": "again"}).encode()
    doubled = json.dumps({"seals": block.json()["seals"] * 2}).encode()

    blocks = [doubled] if in_one_block else [block.body] * 2
    assert "same rows twice" in refusal_of_frames(servers, [*opening[0], again, *blocks])
    assert dataset.budget().spent == 1
