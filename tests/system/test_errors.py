"""Bad requests get problem details that name place and cause. None is echoed, none gives a 500."""

import json

import pytest

from crypte_common import limits
from tests.support.captures import as_new_query, captured_order, unsent_upload
from tests.support.data import PEOPLE, people
from tests.support.problems import problem_of
from tests.support.routes import call, operations

MARKER = "Private Remark!"
BAD_BODIES = {
    "empty": b"",
    "cut short": b'{"name": "Private Remark!',
    "not UTF-8": b'{"name": "Private Remark!\xff"}',
    "a list": b'["Private Remark!"]',
    "deep lists": b"[" * 100_000 + b"]" * 100_000,
    "deep objects": b'{"a":' * 50_000 + b"1" + b"}" * 50_000,
    "NaN": b"NaN",
    "a huge number": b'{"rows": ' + b"9" * 5000 + b"}",
    "a surrogate key": b'{"\\ud800": 1}',
    "an unknown field": b'{"remark": "Private Remark!"}',
    "a long key": b'{"' + b"Private Remark!" * 5000 + b'": 1}',
}
BAD_VALUES = {
    "NaN": float("nan"),
    "infinity": float("inf"),
    "surrogate": "half a character: \ud800",
    "nested": {"kind": [MARKER]},
    "unknown kind": {"kind": MARKER},
}


@pytest.fixture(autouse=True)
def _quiet_logs(servers):
    both = (servers.analytics, servers.csp)
    starts = [len(server.logged()) for server in both]
    yield
    for server, start in zip(both, starts, strict=True):
        log = server.logged()[start:].decode()
        assert "Traceback" not in log
        assert MARKER not in log


@pytest.fixture(scope="module")
def routes(shared_servers):
    """Every route with its description, and a token that may call it."""
    analytics, csp = shared_servers.analytics, shared_servers.csp
    found = [(analytics, route, analytics.token, op) for route, op in operations(analytics).items()]
    for route, operation in operations(csp).items():
        token = shared_servers.credential if "for the AS" in operation["tags"] else csp.token
        found.append((csp, route, token, operation))
    return found


@pytest.fixture(scope="module")
def good_requests(shared_servers):
    servers = shared_servers
    analytics, csp = servers.analytics, servers.csp
    dataset = servers.new_dataset(PEOPLE, people(5))
    sql = f"SELECT sex, COUNT(*) FROM {dataset.name} WHERE age > 21 GROUP BY sex"
    plan = servers.client.explain(sql, epsilon=1).plan.model_dump(mode="json", exclude_none=True)
    path, upload = unsent_upload(dataset, people(3))
    order = as_new_query(captured_order(servers, sql))
    creation = {"name": dataset.name, "schema": PEOPLE, "budget": "1", "key_bits": 2048}
    token = {"name": "a", "role": "owner", "datasets": ["b"]}
    return [
        (analytics, "POST /v1/queries", analytics.token, {"sql": sql, "epsilon": "1", "id": "a"}),
        (analytics, "POST /v1/explain", analytics.token, {"plan": plan, "epsilon": "1"}),
        (analytics, f"PUT {path}", analytics.token, upload),
        (analytics, "POST /v1/tokens", analytics.token, token),
        (analytics, "POST /v1/queries", analytics.token, {"plan": plan, "epsilon": "1"}),
        (csp, "POST /v1/datasets", csp.token, creation),
        (csp, "POST /v1/releases", servers.credential, order),
    ]


def fault_in(reply):
    """Why this is no proper refusal, if it is not."""
    if not reply.is_client_error or MARKER in reply.text:
        return f"{reply.status_code} {reply.text[:300]}"
    problem_of(reply, reply.status_code)
    return None


def with_one_value_replaced(document, value):
    entries = document.items() if isinstance(document, dict) else enumerate(document)
    for key, inner in entries:
        deeper = with_one_value_replaced(inner, value) if isinstance(inner, dict | list) else ()
        for place, replacement in (("", value), *deeper):
            changed = document.copy()
            changed[key] = replacement
            yield f"/{key}{place}", changed


@pytest.mark.parametrize("body", BAD_BODIES.values(), ids=BAD_BODIES)
def test_a_malformed_body_is_refused_on_every_route(routes, body):
    faults = {
        f"{server.name} {route}": fault_in(call(server, route, token, content=body))
        for server, route, token, operation in routes
        if "requestBody" in operation
    }
    assert len(faults) >= 10
    assert not {route: fault for route, fault in faults.items() if fault}


@pytest.mark.parametrize("value", BAD_VALUES.values(), ids=BAD_VALUES)
def test_a_bad_value_is_refused_in_every_field(good_requests, value):
    faults = {
        f"{route} {place}": fault_in(call(server, route, token, content=json.dumps(changed)))
        for server, route, token, body in good_requests
        for place, changed in with_one_value_replaced(body, value)
    }
    assert len(faults) > 50
    assert not {place: fault for place, fault in faults.items() if fault}


@pytest.mark.slow
@pytest.mark.parametrize(
    "value",
    [10**400, -(2**63) - 1, 1e308, None, True, "", "\0", [], {}],
    ids=lambda value: repr(value)[:9],
)
def test_an_odd_value_that_some_fields_allow_breaks_none(good_requests, value):
    failures = [
        f"{route} {place}"
        for server, route, token, body in good_requests
        for place, changed in with_one_value_replaced(body, value)
        if call(server, route, token, content=json.dumps(changed)).is_server_error
    ]
    assert not failures


@pytest.mark.parametrize("value", [MARKER, f"{MARKER}%00", f"{MARKER}%ED%A0%80"])
def test_a_malformed_id_in_a_path_is_refused(servers, routes, value):
    owner = servers.client.create_token("scoped", "owner", ["absent"], ahead=True).token
    faults = {
        f"{server.name} {route} {name}": fault_in(call(server, route, token, {name: value}))
        for server, route, token, operation in routes
        for name in (
            each["name"] for each in operation.get("parameters", ()) if each["in"] == "path"
        )
    }
    route = "GET /v1/datasets/{dataset}"
    faults["scoped"] = fault_in(call(servers.analytics, route, owner, {"dataset": value}))
    assert not {place: fault for place, fault in faults.items() if fault}


@pytest.mark.parametrize("wait", ["nan", "inf", "-1", MARKER])
def test_a_bad_wait_is_refused(servers, wait):
    reply = servers.ask("SELECT COUNT(*) FROM absent", 1, wait=wait)
    assert "wait" in problem_of(reply, 422)["detail"]
    assert not fault_in(reply)


@pytest.mark.parametrize("depth", [40, 200, 400, 900])
def test_deeply_nested_conditions_are_refused(servers, good_requests, depth):
    server, route, token, body = good_requests[1]
    flat = good_requests[0][3]["sql"]
    sql = flat.replace("age > 21", "NOT (" * depth + "age > 21" + ")" * depth)
    negated = servers.client.explain(flat.replace("age > 21", "NOT (age > 21)"), epsilon=1)
    where = json.dumps(body["plan"]["where"])
    wrapper = json.dumps(negated.plan.where.model_dump(mode="json", exclude_none=True))
    before, after = wrapper.split(where)
    nested = json.dumps(body).replace(where, before * depth + where + after * depth)
    assert not fault_in(call(server, route, token, content=nested))
    assert not fault_in(call(server, route, token, json={"sql": sql, "epsilon": "1"}))


@pytest.mark.parametrize("name", ["analytics", "csp"])
def test_unknown_paths_and_methods_get_problem_details(servers, name):
    server = getattr(servers, name)
    for route, status in (
        (f"GET /{MARKER.replace(' ', '%20')}", 404),
        (f"GET /v1/{MARKER.replace(' ', '%20')}", 404),
        ("PATCH /v1/datasets", 405),
        ("POST /health", 405),
    ):
        assert MARKER not in str(problem_of(call(server, route, server.token), status))


def test_a_body_that_is_not_marked_as_json_gets_a_hint(good_requests):
    server, route, token, body = good_requests[1]
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = call(server, route, token, content=json.dumps(body), headers=form)
    assert "application/json" in problem_of(reply, 422)["detail"]


@pytest.mark.parametrize("chunked", [False, True], ids=["with a length", "chunked"])
def test_an_oversized_body_is_refused_on_every_route(routes, chunked):
    body = b" " * (limits.CIPHERTEXT_REQUEST_BYTES + 1)
    for server, route, token, operation in routes:
        if "requestBody" in operation:
            reply = call(server, route, token, content=iter([body]) if chunked else body)
            assert problem_of(reply, 413)["type"].endswith("limit-exceeded"), route


def test_the_token_is_checked_before_the_body(routes):
    for server, route, _, _ in routes:
        assert problem_of(call(server, route, None, content=BAD_BODIES["deep lists"]), 401)


@pytest.mark.parametrize("header", [b"Bearer", b"Basic YTpi", b"Bearer \xff\xfe", b"Bearer a b"])
def test_a_malformed_authorization_header_is_refused(servers, header):
    for server in (servers.analytics, servers.csp):
        reply = call(server, "GET /v1/datasets", None, headers={"Authorization": header})
        assert problem_of(reply, 401)
