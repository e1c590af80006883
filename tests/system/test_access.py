"""Every route of both servers against every kind of caller."""

import hashlib

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from crypte_common.wire.tokens import new_token, reader_pass
from crypte_common.wire.transport import PROTOCOL, PROTOCOL_HEADER
from tests.support.data import PEOPLE, people, private_count
from tests.support.problems import problem_of
from tests.support.routes import call, operations
from tests.support.searching import places_of
from tests.support.waiting import eventually

OPERATOR = {"operator"}
OWNERS, ANALYSTS = OPERATOR | {"owner"}, OPERATOR | {"analyst"}
USERS = OWNERS | ANALYSTS
CSP_OPERATOR, ANALYTICS = {"CSP operator"}, {"AS credential"}
READERS = CSP_OPERATOR | ANALYTICS | {f"pass of {role}" for role in USERS}
UPLOADS = "/v1/datasets/{dataset}/uploads"

# A new route fails the tests until it is listed here.
ALLOWED = {
    "analytics": {
        "GET /v1/datasets": USERS,
        "GET /v1/datasets/{dataset}": USERS,
        "GET /v1/datasets/{dataset}/ledger": USERS,
        "GET /v1/datasets/{dataset}/ledger/head": USERS,
        "GET /v1/datasets/{dataset}/columns": USERS,
        "GET /v1/datasets/{dataset}/contributors": USERS,
        "DELETE /v1/datasets/{dataset}": OPERATOR,
        "DELETE /v1/datasets/{dataset}/lost-uploads": OPERATOR,
        "DELETE /v1/datasets/{dataset}/periods/{period}": OPERATOR,
        "PUT /v1/datasets/{dataset}/collection": OPERATOR,
        f"GET {UPLOADS}": OWNERS,
        f"GET {UPLOADS}/{{upload_id}}": OWNERS,
        f"PUT {UPLOADS}/{{upload_id}}": OWNERS,
        f"DELETE {UPLOADS}/{{upload_id}}": OWNERS,
        f"PUT {UPLOADS}/{{upload_id}}/parts/{{index}}": OWNERS,
        f"DELETE {UPLOADS}/{{upload_id}}/parts": OWNERS,
        "POST /v1/datasets/{dataset}/cache": ANALYSTS,
        "DELETE /v1/datasets/{dataset}/cache": {"operator"},
        "GET /v1/jobs": ANALYSTS,
        "POST /v1/datasets/{dataset}/indexes": OPERATOR,
        "POST /v1/explain": ANALYSTS,
        "POST /v1/queries": ANALYSTS,
        "GET /v1/queries": ANALYSTS,
        "GET /v1/queries/{query_id}": ANALYSTS,
        "GET /v1/queries/{query_id}/csv": ANALYSTS,
        "GET /v1/queries/{query_id}/presentation": ANALYSTS,
        "DELETE /v1/queries/{query_id}": ANALYSTS,
        "GET /v1/tokens/own": USERS,
        "GET /v1/tokens": OPERATOR,
        "POST /v1/tokens": OPERATOR,
        "DELETE /v1/tokens/{token_id}": OPERATOR,
        "PUT /v1/tokens/{token_id}/datasets/{name}": OPERATOR,
    },
    "csp": {
        "GET /v1/datasets": READERS,
        "GET /v1/datasets/{dataset}": READERS,
        "GET /v1/datasets/{dataset}/ledger": READERS,
        "GET /v1/datasets/{dataset}/ledger/holds": READERS,
        "GET /v1/journals": ANALYTICS,
        "GET /v1/journals/{dataset}": ANALYTICS,
        "POST /v1/journals/{dataset}": ANALYTICS,
        "DELETE /v1/journals/{dataset}": ANALYTICS,
        "PUT /v1/journals/{dataset}/comparison": ANALYTICS,
        "POST /v1/datasets": CSP_OPERATOR,
        "DELETE /v1/datasets/{dataset}": CSP_OPERATOR,
        "PUT /v1/datasets/{dataset}/allowance": CSP_OPERATOR,
        "PUT /v1/datasets/{dataset}/delta-grant": CSP_OPERATOR,
        "PUT /v1/datasets/{dataset}/gaussian": CSP_OPERATOR,
        "PUT /v1/datasets/{dataset}/schema": CSP_OPERATOR,
        "POST /v1/datasets/{dataset}/periods": CSP_OPERATOR,
        "DELETE /v1/datasets/{dataset}/periods/{period}": CSP_OPERATOR,
        "GET /v1/tokens/own": READERS,
        "POST /v1/releases": ANALYTICS,
        "POST /v1/releases/earlier": ANALYTICS,
        "POST /v1/readers": ANALYTICS,
    },
}
KNOWN = {"analytics": USERS, "csp": READERS}
ROUTES = [(name, route) for name, routes in ALLOWED.items() for route in routes]


@pytest.fixture(scope="module")
def callers(shared_servers):
    """Scoped to a dataset that does not exist, so that an allowed call changes nothing."""
    client = shared_servers.client
    tokens = {}
    for role in USERS:
        scope = None if role == "operator" else ["absent"]
        tokens[role] = client.create_token(role, role, scope, ahead=True).token
        revoked = client.create_token(role, role, scope, ahead=True)
        client.revoke_token(revoked.id)
        tokens[f"revoked {role}"] = revoked.token
    tokens |= {f"pass of {name}": reader_pass(token) for name, token in tokens.items()}
    return tokens | {
        "CSP operator": shared_servers.csp.token,
        "AS credential": shared_servers.credential,
        "stored hash": hashlib.sha256(tokens["operator"].encode()).hexdigest(),
        "never issued": new_token(),
        "no token": None,
    }


@pytest.fixture(scope="module")
def dataset(shared_servers):
    return shared_servers.new_dataset(PEOPLE, people(5))


def expected_refusal(name, caller, allowed):
    return None if caller in allowed else 403 if caller in KNOWN[name] else 401


@pytest.mark.parametrize("name", ALLOWED)
def test_every_route_has_a_stated_policy_and_declares_its_token(servers, name):
    found = operations(getattr(servers, name))
    assert found.keys() == ALLOWED[name].keys()
    assert all(operation["security"] == [{"bearer": []}] for operation in found.values())


@pytest.mark.parametrize(("name", "route"), ROUTES)
def test_a_route_admits_its_roles_and_nobody_else(servers, callers, name, route):
    for caller, token in callers.items():
        reply = call(getattr(servers, name), route, token)
        if status := expected_refusal(name, caller, ALLOWED[name][route]):
            assert reply.status_code == status, caller
            problem_of(reply, status)
            assert ("www-authenticate" in reply.headers) == (status == 401)
        else:
            assert reply.status_code in (200, 204, 404, 422), caller


def test_the_websocket_admits_the_analytics_server_alone(servers, callers):
    def refusal(token):
        headers = {"Authorization": f"Bearer {token}", PROTOCOL_HEADER: PROTOCOL} if token else {}
        url = f"ws://127.0.0.1:{servers.csp.port}/v1/rounds"
        try:
            with connect(url, additional_headers=headers, proxy=None):
                return None
        except InvalidStatus as error:
            response = error.response
        assert response.headers["content-type"] == "application/problem+json"
        return response.status_code

    assert {caller: refusal(token) for caller, token in callers.items()} == {
        caller: expected_refusal("csp", caller, ANALYTICS) for caller in callers
    }


@pytest.mark.parametrize(("name", "route"), [each for each in ROUTES if "{dataset}" in each[1]])
def test_a_token_is_refused_outside_its_datasets(servers, callers, dataset, name, route):
    for role in ("owner", "analyst"):
        token = callers[role if name == "analytics" else f"pass of {role}"]
        assert problem_of(
            call(getattr(servers, name), route, token, {"dataset": dataset.name}), 403
        )


@pytest.mark.parametrize("route", ["POST /v1/explain", "POST /v1/queries"])
def test_a_query_is_refused_outside_the_tokens_datasets(servers, callers, dataset, route):
    sql = private_count(dataset)
    plan = servers.client.explain(sql, epsilon=1).plan.model_dump(mode="json")
    before = dataset.budget()
    for form in ({"sql": sql}, {"plan": plan}):
        problem_of(
            call(servers.analytics, route, callers["analyst"], json=form | {"epsilon": "1"}), 403
        )
    assert dataset.budget() == before


def test_a_narrower_token_of_the_same_name_cannot_read_an_old_answer(servers, callers, dataset):
    wide = servers.client.create_token("analyst", "analyst", [dataset.name]).token
    sql = private_count(dataset)
    query_id = servers.ask(sql, 1, token=wide).json()["id"]
    route, narrow = f"GET /v1/queries/{query_id}", callers["analyst"]
    assert call(servers.analytics, route, wide).status_code == 200
    problem_of(call(servers.analytics, route, narrow), 403)
    problem_of(servers.ask(sql, 1, token=narrow, id=query_id), 403)


def test_a_listing_holds_the_tokens_datasets_alone(servers, dataset):
    servers.new_dataset(PEOPLE)
    token = servers.client.create_token("lister", "analyst", [dataset.name]).token
    for server, shown in ((servers.analytics, token), (servers.csp, reader_pass(token))):
        listed = call(server, "GET /v1/datasets", shown).json()
        assert [each["name"] for each in listed] == [dataset.name]


def test_a_revocation_that_the_csp_missed_reaches_it_later(servers):
    issued = servers.client.create_token("leaver", "owner", ["absent"], ahead=True)

    def status_at_csp():
        return call(servers.csp, "GET /v1/datasets", reader_pass(issued.token)).status_code

    assert status_at_csp() == 200
    with servers.analytics_to_csp.dropping(lambda message: message.has_field("pass_hash")):
        servers.client.revoke_token(issued.id)
    problem_of(call(servers.analytics, "GET /v1/datasets", issued.token), 401)
    assert eventually(lambda: status_at_csp() == 401)


def test_tokens_are_stored_as_hashes_and_never_listed(servers, callers):
    listing = call(servers.analytics, "GET /v1/tokens", servers.analytics.token).content
    for name, known in KNOWN.items():
        server = getattr(servers, name)
        places = server.stored() | {"log": server.logged(), "listing": listing}
        for token in (callers[caller].encode() for caller in known):
            assert not places_of(token, places)
            assert "dump" in places_of(hashlib.sha256(token).digest(), places)


def test_a_token_from_the_command_reads_at_the_csp_at_once(servers):
    dataset = servers.new_dataset(PEOPLE, budget=3)
    done = servers.analytics.run("token")
    if "has not heard" in done.stderr:  # a stalled machine can outlast the command's wait
        assert eventually(lambda: is_published(servers))
    assert is_published(servers)
    assert servers.connect(done.stdout.strip()).dataset(dataset.name).budget().remaining == 3


def test_the_command_says_when_the_csp_has_not_heard_of_its_token(servers):
    with servers.analytics_to_csp.filtering(lambda message: not message.has_field("pass_hash")):
        done = servers.analytics.run("token")
    assert done.returncode == 0
    assert "has not heard" in done.stderr
    assert eventually(lambda: is_published(servers))
    assert call(servers.csp, "GET /v1/datasets", reader_pass(done.stdout.strip())).is_success


def is_published(servers):
    return not servers.analytics.select("SELECT 1 FROM tokens WHERE NOT published")
