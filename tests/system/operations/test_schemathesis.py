"""Requests generated from each server's OpenAPI document get documented replies, and no 500."""

from contextlib import suppress

import hypothesis
import pytest
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from crypte_common.wire.transport import PROTOCOL, PROTOCOL_HEADER
from tests.support.data import PEOPLE, people
from tests.system.operations.mutations import EFFORT, SEED

pytestmark = pytest.mark.slow

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]


def statuses_of(operation, mode, server, token, dataset):
    statuses = set()

    @hypothesis.seed(SEED)
    @hypothesis.settings(
        max_examples=2 * EFFORT,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(operation.as_strategy(generation_mode=mode))
    def send(case):
        # A made-up name would end nearly every request at a 404.
        if "dataset" in (case.path_parameters or {}) and operation.method.upper() != "DELETE":
            case.path_parameters["dataset"] = dataset.name
        base_url = f"http://127.0.0.1:{server.port}"
        headers = {"Authorization": f"Bearer {token}", PROTOCOL_HEADER: PROTOCOL}
        statuses.add(case.call_and_validate(base_url, headers=headers, checks=CHECKS).status_code)

    with suppress(hypothesis.errors.Unsatisfiable):  # a route without input has no invalid one
        send()
    return statuses


@pytest.mark.parametrize("name", ["analytics", "csp"])
def test_made_up_requests_crash_nothing(servers, name, monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)  # for the caches of both libraries
    server, dataset = getattr(servers, name), servers.new_dataset(PEOPLE, people(3))
    api = schemathesis.openapi.from_dict(server.request("GET", "/openapi.json", token=None).json())
    statuses = set()
    for operation in (found.ok() for found in api.get_all_operations()):
        token = servers.credential if "for the AS" in (operation.tags or ()) else server.token
        takes_input = operation.body or operation.path_parameters or operation.query
        for mode in list(schemathesis.GenerationMode)[: 2 if takes_input else 1]:
            statuses |= statuses_of(operation, mode, server, token, dataset)
    assert statuses >= {200, 404, 422}
