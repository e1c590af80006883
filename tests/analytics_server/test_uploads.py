"""Uploads over plain HTTP: repeated, altered and misdirected."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from crypte_common.wire.datasets import DatasetInfo
from tests.support.captures import unsent_upload
from tests.support.data import AMPLE_BUDGET, EXACT, PEOPLE, people
from tests.support.opened_keys import (
    OpenedKeys,
    from_base64,
    join_ciphertexts,
    split_ciphertexts,
    to_base64,
)
from tests.support.problems import problem_of

MEN_IN_THREE = 2  # of people(3), and both are from Mexico


@pytest.fixture(scope="module")
def dataset(shared_servers):
    return shared_servers.new_dataset(PEOPLE, people(30))


@pytest.fixture
def upload(dataset):
    return unsent_upload(dataset, people(3))


@pytest.fixture
def added(servers, dataset):
    """How many men the totals and the scan agree to have gained since the test began."""
    men = f"SELECT COUNT(*) FROM {dataset.name} WHERE sex = 'Male'"
    queries = {"totals": men, "scan": f"{men} AND country = 'Mexico'"}

    def count(source):
        answer = servers.client.sql(queries[source], epsilon=EXACT, noise="independent")
        assert (answer.source == "totals") == (source == "totals")
        return answer.value

    def gained():
        [agreed] = {count(source) - before[source] for source in queries}
        return agreed

    before = {source: count(source) for source in queries}
    return gained


def put(servers, path, body, token=None):
    return servers.analytics.request("PUT", path, token=token or servers.analytics.token, json=body)


def through_doubles(text):
    """As JavaScript parses and prints JSON."""
    return json.loads(text, parse_int=lambda digits: int(float(digits)))


def test_an_upload_whose_reply_was_lost_counts_once(servers, dataset, added):
    with (
        servers.client_to_analytics.recording() as messages,
        servers.client_to_analytics.dropping(lambda message: message.has_field("received")),
    ):
        dataset.upload(people(3))
    first, second = (message.body for message in messages if message.has_field("totals"))
    assert first == second
    assert added() == MEN_IN_THREE


def test_the_same_bytes_in_parallel_count_once(servers, upload, added):
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: put(servers, *upload), range(6)))
    assert {(reply.status_code, reply.text) for reply in replies} == {(200, replies[0].text)}
    assert added() == MEN_IN_THREE


def test_the_same_id_with_other_bytes_is_a_conflict(servers, dataset, upload, added):
    path, body = upload
    assert put(servers, path, body).is_success
    other_totals = unsent_upload(dataset, people(3))[1]["totals"]
    problem_of(put(servers, path, body | {"totals": other_totals}), 409)
    assert added() == MEN_IN_THREE


def test_a_late_retry_does_not_bring_back_a_withdrawn_upload(servers, dataset, upload, added):
    dataset.withdraw(put(servers, *upload).json()["id"])
    problem_of(put(servers, *upload), 409)
    assert added() == 0


def test_only_another_upload_that_counts_can_take_the_place_of_one(servers, dataset, upload, added):
    path, server = upload[0], servers.analytics
    own = put(servers, *upload).json()["id"]
    dataset.withdraw(gone := dataset.upload(people(1)))
    for successor, status in {own: 409, gone.id: 409, "absent": 404, "a b": 422}.items():
        reply = server.request(
            "DELETE", path, token=server.token, params={"replaced_by": successor}
        )
        problem_of(reply, status)
    assert added() == MEN_IN_THREE


def test_an_owner_cannot_touch_anothers_upload(servers, dataset, added):
    mine, theirs = (servers.client.create_token(n, "owner", [dataset.name]).token for n in "ab")
    (as_mine := servers.connect(mine).dataset(dataset.name)).accept_terms(epsilon=AMPLE_BUDGET)
    path, body = unsent_upload(as_mine, people(3))
    assert put(servers, path, body, mine).is_success
    problem_of(put(servers, path, body, theirs), 409)
    for method in ("GET", "DELETE"):
        problem_of(servers.analytics.request(method, path, token=theirs), 404)
    assert servers.connect(theirs).dataset(dataset.name).uploads() == []
    assert added() == MEN_IN_THREE


def test_another_datasets_key_is_refused_with_both_fingerprints(servers, dataset, added):
    other = servers.new_dataset(PEOPLE)
    path, body = unsent_upload(other, people(3))
    detail = problem_of(put(servers, path.replace(other.name, dataset.name, 1), body), 409)[
        "detail"
    ]
    assert other.info().key_fingerprint in detail
    assert dataset.info().key_fingerprint in detail
    assert added() == 0


def test_another_schema_is_refused_with_both_fingerprints(servers, dataset, upload, added):
    theirs = servers.new_dataset(PEOPLE | {"views": []}).info().definition.fingerprint
    path, body = upload
    detail = problem_of(put(servers, path, body | {"schema_fingerprint": theirs}), 409)["detail"]
    assert theirs in detail
    assert dataset.info().definition.fingerprint in detail
    assert added() == 0


def test_a_key_and_an_upload_survive_a_parser_that_holds_doubles(servers, dataset, upload, added):
    assert through_doubles(str(2**53 + 1)) != 2**53 + 1
    facts = servers.csp.request("GET", f"/v1/datasets/{dataset.name}", token=servers.csp.token)
    assert (
        DatasetInfo.model_validate_json(json.dumps(through_doubles(facts.text))) == dataset.info()
    )
    path, body = upload
    assert through_doubles(json.dumps(body)) == body
    assert put(servers, path, through_doubles(json.dumps(body))).is_success
    assert added() == MEN_IN_THREE


@pytest.mark.parametrize("name", ["0", "n", "n^2", "n^2 + 1", "p"])
def test_an_invalid_ciphertext_is_refused_and_no_count_moves(servers, dataset, upload, added, name):
    path, body = upload
    valid = split_ciphertexts(from_base64(body["totals"]))
    invalid = OpenedKeys(servers.csp, dataset).invalid_ciphertexts()[name]
    for totals in ([invalid, *valid[1:]], [*valid[:-1], invalid]):
        reply = put(servers, path, body | {"totals": join_ciphertexts(totals)})
        assert "coprime" in problem_of(reply, 422)["detail"]
    assert added() == 0


def test_wrong_counts_are_refused_and_leave_the_id_free(servers, upload, added):
    path, body = upload
    totals, part = from_base64(body["totals"]), body["last_part"]
    for change in (
        *({"totals": to_base64(each)} for each in (b"", totals[:-1], totals[:-512], totals * 2)),
        *({"rows": rows} for rows in (0, 2, 4, -3, 2**64)),
        {"last_part": None},
        {"last_part": part | {"planes": to_base64(from_base64(part["planes"])[:-1])}},
        {"proof": to_base64(from_base64(body["proof"])[:-1])},
        {"proof": to_base64(bytes(len(from_base64(body["proof"]))))},
    ):
        problem_of(put(servers, path, body | change), 422)
    problem_of(put(servers, path, body | {"staged_seeds": [part["sealed_seed"]]}), 409)
    assert added() == 0
    assert put(servers, path, body).is_success


def test_a_copy_under_another_id_or_row_count_is_set_aside(servers, dataset, upload, added):
    path, body = upload
    assert put(servers, f"{path}-copy", body).is_success
    assert put(
        servers, path, body | {"rows": 4, "last_part": body["last_part"] | {"rows": 4}}
    ).is_success
    assert added() == 0
    copy, stretched = (each.fault for each in dataset.uploads()[-2:])
    assert "proof" in copy
    assert "sealed" in stretched


def test_a_staged_part_counts_for_nothing(servers, upload, added):
    path, body = upload
    assert put(servers, f"{path}/parts/0", body["last_part"]).is_success
    assert added() == 0
    staged = {"last_part": None, "staged_seeds": [body["last_part"]["sealed_seed"]]}
    assert put(servers, path, body | staged).is_success
    assert added() == MEN_IN_THREE
