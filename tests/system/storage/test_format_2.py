"""Stores that release 0.2.0 wrote open whole.

`format_2/` holds dumps of both, from revisions analytics_2 and csp_2, with the output of `crypte
ledger staff --format json` and of `crypte-analytics mirror`. `facts.json` has the tokens, the
requests with their answers, the budgets, and the made-up rows of each upload that should count.

staff    A view, a wide number and delta. Two owners' uploads: one withdrawn, one replaced, one of
         one row after the index, and one unchecked. An allowance, Gaussian noise, a sparse vector
         after two questions, and a query that was charged but whose release was lost.
visits   At most two rows a person, and an index.
jobs     Three checked batches. The second has, between two honest uploads, a forged row that the
         check passed: planes 1, 2 and 4 of `job` are set, and its totals say 7.
tallies  Totals without rows.
empty    Tokens, but no upload.
renewed  Deleted at the CSP alone and created again. The AS holds an upload to each, and an answer
         from the first. `former_owner` got its token before the deletion, `later_owner` after.
"""

import json
from pathlib import Path

import pytest

import crypte
from crypte import col
from crypte_common.accounting.chain import Chain, Head, Ledger, follow
from tests.support.data import EXACT
from tests.support.plaintext import assert_same_groups, plaintext
from tests.support.servers.deployment import Deployment
from tests.system.storage.old_stores import (
    assert_is_one_period_and_can_be_revised,
    load_dumps,
    moved_to_postgres,
)
from tests.system.test_against_sqlite import check

FOLDER = Path(__file__).with_name("format_2")
FACTS = json.loads((FOLDER / "facts.json").read_text())
DATASETS, TOKENS = FACTS["datasets"], FACTS["tokens"]

IN_PERU = "SELECT age, COUNT(*), SUM(pay) FROM {} WHERE country = 'Peru' GROUP BY age"
IN_WARD = "SELECT urgent, COUNT(*) FROM {} WHERE ward = 2 GROUP BY urgent"
BY_JOB = "SELECT job, COUNT(*) FROM {} GROUP BY job"
BY_JOB_AND_SEX = "SELECT job, sex, COUNT(*) FROM {} GROUP BY job, sex"
NEW_ROWS = {
    "staff": [{"age": 23, "sex": "Female", "country": "Peru", "pay": 599}],
    "visits": [{"id": 100, "ward": 2, "urgent": "yes"}],
    **{name: [{"job": 5, "sex": "Male"}] for name in ("tallies", "empty", "renewed")},
}


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def servers(request, tmp_path):
    root = load_dumps("format_2", tmp_path)
    if request.param == "sqlite":
        deployment = Deployment(root)
    else:
        deployment = moved_to_postgres(root, request.getfixturevalue("postgres"))
    with deployment:
        yield deployment


def rows_of(name, without=()):
    uploads = DATASETS[name]["rows"]
    return [row for upload, rows in uploads.items() if upload not in without for row in rows]


def truth_of(client, name, rows):
    return plaintext("t", client.dataset(name).info().revisions[0].columns, rows)


def exact_source(client, name, rows, query, keys):
    """The source of an answer under a fresh id, which must equal SQLite's on `rows`."""
    return check(client, client.dataset(name), truth_of(client, name, rows), query, keys)


def indexes_for(client, name, query):
    return client.explain(query.format(name), epsilon=1).indexes


def assert_holds(now, then):
    """A later release may add fields."""
    assert {key: now.get(key) for key in then} == then


def assert_budgets_are_unchanged(client):
    assert {info.name for info in client.datasets()} == DATASETS.keys()
    for name, facts in DATASETS.items():
        assert_holds(client.dataset(name).info().model_dump(mode="json"), facts["budgets"])


def assert_uploads_are_listed(client):
    for name, facts in DATASETS.items():
        uploads = client.dataset(name).uploads()
        assert {u.id: [u.owner, u.rows, u.withdrawn] for u in uploads} == facts["uploads"]


def assert_answers_read_back(servers):
    for past in FACTS["answers"]:
        token = (TOKENS | {"operator": servers.analytics.token})[past["analyst"]]
        request = past["request"]
        if request["id"] == "before-deletion":
            with pytest.raises(crypte.NotFound):
                servers.client.answer(request["id"])
            continue
        for reply in (
            servers.analytics.request("GET", f"/v1/queries/{request['id']}", token=token),
            servers.analytics.request("POST", "/v1/queries", token=token, json=request),
        ):
            assert reply.status_code == 200, (request["id"], reply.text)
            assert_holds(reply.json(), past["answer"])


def assert_the_interrupted_query_finishes(servers):
    request = FACTS["interrupted"]
    answer = servers.connect(TOKENS["ann"]).sql(
        request["sql"], epsilon=request["epsilon"], query_id=request["id"]
    )
    charged = rows_of("staff", without=["pending"])
    truth = truth_of(servers.client, "staff", charged)
    assert_same_groups(answer.rows, truth.execute(request["sql"].replace("staff", "t")), 1)
    assert answer.dataset_rows == len(charged)


def assert_the_sparse_vector_resumes(servers):
    staff, is_man = servers.connect(TOKENS["bob"]).dataset("staff"), col("sex") == "Male"
    watch = staff.sparse_vector(epsilon=EXACT, session="watch", asked=2)
    men = sum(row["sex"] == "Male" for row in rows_of("staff"))
    assert [watch.is_above(is_man, threshold) for threshold in (men + 1, men)] == [False, True]


def assert_gaussian_noise_is_open(servers):
    ann = servers.connect(TOKENS["ann"])
    staff = ann.dataset("staff")
    before = staff.info()
    answer = ann.sql("SELECT sex, COUNT(*) FROM staff GROUP BY sex", rho="0.01")
    assert answer.rho == pytest.approx(0.01)
    assert staff.budget().spent == before.budget.spent + answer.epsilon
    assert staff.info().delta == before.delta


def assert_exact_answers(client, added):
    def source(name, query, keys):
        return exact_source(client, name, rows_of(name) + added.get(name, []), query, keys)

    assert source("staff", IN_PERU, 1) in ("scan", "cache")
    assert source("visits", IN_WARD, 1) in ("scan", "cache")
    for name, columns, expected in [
        ("staff", ["sex", "age"], "totals"),
        ("staff", ["sex", "country"], "cache" if added else "scan"),
        ("visits", ["ward"], "totals"),
        ("visits", ["ward", "urgent"], "cache" if added else "scan"),
        ("tallies", ["job"], "totals"),
        ("renewed", ["job"], "totals"),
        ("renewed", ["job", "sex"], "cache" if added else "scan"),
    ]:
        query = "SELECT {0}, COUNT(*) FROM {{}} GROUP BY {0}".format(", ".join(columns))
        assert source(name, query, len(columns)) == expected, (name, columns)


def assert_tokens_keep_their_rights(servers):
    for owner, name in [("olga", "staff"), ("omar", "staff"), ("later_owner", "renewed")]:
        own = {id for id, (whose, *_) in DATASETS[name]["uploads"].items() if whose == owner}
        assert {u.id for u in servers.connect(TOKENS[owner]).dataset(name).uploads()} == own
    for owner, upload in [("olga", "first"), ("omar", "replacement")]:
        servers.connect(TOKENS[owner]).dataset("staff").withdraw(upload)
    left = rows_of("staff", without=["first", "replacement"]) + NEW_ROWS["staff"]
    exact_source(servers.client, "staff", left, IN_PERU, 1)  # right from the pieces that are left
    servers.client.dataset("staff").clear_cache()
    assert exact_source(servers.client, "staff", left, IN_PERU, 1) == "scan"

    revoked = servers.connect(TOKENS["revoked"])
    for at_either_server in (revoked.history, revoked.dataset("staff").info):
        with pytest.raises(crypte.Unauthenticated):
            at_either_server()

    assert servers.connect(TOKENS["early_owner"]).dataset("empty").uploads() == []
    early = servers.connect(TOKENS["early_analyst"])
    assert exact_source(early, "empty", NEW_ROWS["empty"], BY_JOB, 1) == "totals"
    with pytest.raises(crypte.Forbidden):
        early.sql(BY_JOB.format("tallies"), epsilon=1)


def assert_ledgers_go_on(servers):
    ledgers = [servers.client.dataset(name).ledger() for name in DATASETS]  # which verifies them
    at_csp = {ledger.dataset_id: ledger.entries for ledger in ledgers}
    export = Ledger.model_validate_json((FOLDER / "ledger.json").read_text())
    export.verify()
    assert at_csp[export.dataset_id][: len(export.entries)] == export.entries

    then = chains_in((FOLDER / "mirror.jsonl").read_text())
    now = chains_in(servers.analytics.run("mirror").stdout)
    export.verify(then[export.dataset_id][-1].head)
    assert len(then.keys() - at_csp.keys()) == 1  # the deleted dataset's
    for dataset_id, entries in then.items():
        assert now[dataset_id][: len(entries)] == entries
        if dataset_id in at_csp:
            assert at_csp[dataset_id][: len(entries)] == entries


def chains_in(mirror):
    chains = [Chain.model_validate_json(line) for line in mirror.splitlines()]
    for chain in chains:
        follow(Head.start(chain.dataset_id), chain.entries)
    return {chain.dataset_id: chain.entries for chain in chains}


def test_format_2(servers):
    client = servers.client
    assert_budgets_are_unchanged(client)
    assert_uploads_are_listed(client)
    assert_answers_read_back(servers)
    assert_the_interrupted_query_finishes(servers)
    assert_the_sparse_vector_resumes(servers)
    assert_budgets_are_unchanged(client)  # all of that was free

    assert indexes_for(client, "staff", IN_PERU) == ("country",)
    assert indexes_for(client, "visits", IN_WARD) == ("ward",)
    assert_exact_answers(client, added={})
    for name, rows in NEW_ROWS.items():
        client.dataset(name).upload(rows)
    assert_exact_answers(client, added=NEW_ROWS)

    assert_gaussian_noise_is_open(servers)
    assert_tokens_keep_their_rights(servers)
    assert_ledgers_go_on(servers)


def the_forged_upload_is_set_aside(servers):
    client, honest = servers.client, rows_of("jobs")
    first = client.sql(BY_JOB.format("jobs"), epsilon=EXACT)
    checks = {upload.id: upload.check for upload in client.dataset("jobs").uploads()}
    assert checks == dict.fromkeys(DATASETS["jobs"]["rows"], "passed") | {"forged": "failed"}
    assert_same_groups(first.rows, truth_of(client, "jobs", honest).execute(BY_JOB.format("t")), 1)
    assert first.dataset_rows == len(honest)
    assert exact_source(client, "jobs", honest, BY_JOB_AND_SEX, 2) == "scan"


def the_index_outlives_a_later_upload(servers):
    client = servers.client
    servers.connect(TOKENS["olga"]).dataset("staff").withdraw("one-row")
    assert indexes_for(client, "staff", IN_PERU) == ("country",)
    left = rows_of("staff", without=["one-row"])
    assert exact_source(client, "staff", left, IN_PERU, 1) == "scan"


def a_revision_keeps_rows_ledger_and_answers(servers):
    client, rows = servers.client, rows_of("staff")
    assert_is_one_period_and_can_be_revised(client, "staff", rows, *NEW_ROWS["staff"])
    assert indexes_for(client, "staff", IN_PERU) == ("country",)
    assert_answers_read_back(servers)
    assert_the_interrupted_query_finishes(servers)
    assert_ledgers_go_on(servers)


@pytest.mark.parametrize(
    "holds",
    [
        the_forged_upload_is_set_aside,
        the_index_outlives_a_later_upload,
        a_revision_keeps_rows_ledger_and_answers,
    ],
)
def test_newer_rules_reach_what_was_stored(servers, holds):
    holds(servers)


def test_uploads_without_ids_stay_apart_until_they_are_replaced(servers):
    visits = (client := servers.client).dataset("visits")
    people = "SELECT COUNT(DISTINCT id) FROM visits"
    for ward in (1, 2, 3):
        visits.upload([{"id": 1, "ward": ward, "urgent": "yes"}])
    answer = client.sql("SELECT COUNT(*) FROM visits", epsilon=EXACT)
    assert (answer.value, answer.evidence.across_uploads) == (len(rows_of("visits")) + 2, False)
    assert indexes_for(client, "visits", IN_WARD) == ()
    with pytest.raises(crypte.InvalidInput, match="carry no ids"):
        client.sql(people, epsilon=EXACT)
    for upload_id in DATASETS["visits"]["rows"]:
        visits.withdraw(upload_id)
    answer = client.sql(people, epsilon=EXACT)
    assert (answer.value, answer.evidence.across_uploads) == (1, True)
