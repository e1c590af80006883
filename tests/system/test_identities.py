"""Tokens, answers and deletions follow a dataset's id, and query ids are each analyst's own."""

import pytest

import crypte
from crypte import col
from tests.support.data import AMPLE_BUDGET, EXACT, PEOPLE, people
from tests.support.problems import problem_of
from tests.support.wire import is_order


def holder(servers, name, role, dataset, **options):
    return servers.connect(servers.client.create_token(name, role, [dataset], **options).token)


def made_anew(servers, name, rows=None):
    """By the CSP's operator alone, so that the AS keeps what it has."""
    csp_only = servers.connect(None, servers.csp.token)
    csp_only.dataset(name).delete()
    csp_only.create_dataset(name, PEOPLE, budget=AMPLE_BUDGET, key_bits=2048)
    if rows:
        servers.client.dataset(name).upload(rows)
    return servers.client.dataset(name)


def count_of(name):
    return f"SELECT COUNT(*) FROM {name} WHERE age < 29"


def test_an_old_query_id_never_gives_the_old_datasets_answer(servers):
    name, client = servers.new_dataset(PEOPLE, people(2)).name, servers.client
    assert client.sql(count_of(name), epsilon=EXACT, query_id=name).value == 2
    made_anew(servers, name, people(1))

    with pytest.raises(crypte.NotFound):
        client.answer(name)
    assert name not in [past.query.id for past in client.history()]
    assert client.sql(count_of(name), epsilon=EXACT, query_id=name).value == 1
    assert client.answer(name).value == 1


def test_old_tokens_do_not_reach_a_new_dataset_of_the_name(servers):
    name = servers.new_dataset(PEOPLE, people(2)).name
    analyst, owner = (holder(servers, role, role, name) for role in ("analyst", "owner"))
    analyst.sql(count_of(name), epsilon=1, query_id="before")
    dataset = made_anew(servers, name, people(1))

    for call in (
        lambda: analyst.sql(count_of(name), epsilon=1),
        lambda: analyst.sql(count_of(name), epsilon=1, query_id="before"),
        lambda: analyst.explain(count_of(name), epsilon=1),
        analyst.dataset(name).ledger,
        owner.dataset(name).uploads,
        lambda: owner.dataset(name).upload(people(1)),
    ):
        with pytest.raises(crypte.Forbidden, match="another dataset that had the name"):
            call()
    assert analyst.datasets() == []
    assert dataset.budget().spent == 0
    assert holder(servers, "analyst", "analyst", name).sql(count_of(name), epsilon=EXACT).value == 1


@pytest.mark.parametrize("old_rows", [0, 2])
def test_the_late_half_of_a_deletion_spares_the_new_uploads(servers, old_rows):
    old = servers.new_dataset(PEOPLE, people(old_rows))
    old_id, new = old.info().id, made_anew(servers, old.name, people(1))
    as_only = servers.connect(servers.analytics.token).dataset(old.name)

    if old_rows:
        as_only.delete()
    with pytest.raises(crypte.Conflict, match=new.info().id):
        as_only.delete()
    old.delete()  # the handle that created the old one

    assert servers.analytics.select("SELECT 1 FROM uploads WHERE dataset_id = ?", old_id) == []
    assert servers.client.sql(count_of(new.name), epsilon=EXACT).value == 1
    as_only.delete(new.info().id)
    assert new.uploads() == []


def test_a_typo_in_a_name_is_refused_unless_it_is_meant(servers):
    dataset, client = servers.new_dataset(PEOPLE), servers.client
    holder(servers, "research", "analyst", dataset.name)
    holder(servers, "olga", "owner", dataset.name)
    for name in ("reserch", "olga"):
        with pytest.raises(crypte.NotFound, match="--ahead"):
            dataset.set_allowance(name, 1)
    with pytest.raises(crypte.NotFound, match="--ahead"):
        client.create_token("research", "analyst", [dataset.name, "misspelt"])

    dataset.set_allowance("research", 1)
    dataset.set_allowance("next year", 2, ahead=True)
    assert dataset.info().allowances.keys() == {"research", "next year"}


def test_a_token_issued_ahead_is_for_the_next_dataset_of_the_name_only(servers):
    used, unused = (holder(servers, name, "analyst", "awaited", ahead=True) for name in "ab")
    servers.client.create_dataset("awaited", PEOPLE, budget=1, key_bits=2048)
    assert used.explain(count_of("awaited"), epsilon=1).affordable

    made_anew(servers, "awaited")
    for client in (used, unused):
        with pytest.raises(crypte.Forbidden):
            client.explain(count_of("awaited"), epsilon=1)


def test_no_analyst_can_take_the_id_of_anothers_next_question(servers):
    name = servers.new_dataset(PEOPLE, people(5)).name
    ann, bob = (holder(servers, each, "analyst", name) for each in ("ann", "bob"))
    session = ann.dataset(name).sparse_vector(epsilon=EXACT)
    assert not session.is_above(col("age") > 0, 6)

    assert bob.sql(count_of(name), epsilon=EXACT, query_id=f"{session.id}.1").value == 4

    assert session.is_above(col("age") > 0, 5)
    assert ann.answer(f"{session.id}.1").value is True
    with pytest.raises(crypte.Conflict, match="Say whose"):
        servers.client.answer(f"{session.id}.1")
    assert servers.client.answer(f"{session.id}.1", analyst="bob").value == 4
    with pytest.raises(crypte.Forbidden):
        bob.answer(f"{session.id}.0", analyst="ann")


def test_sessions_of_one_name_have_thresholds_of_their_own(servers):
    name = servers.new_dataset(PEOPLE, people(5)).name
    with servers.analytics_to_csp.recording() as messages:
        for each in ("ann", "bob"):
            dataset = holder(servers, each, "analyst", name).dataset(name)
            session = dataset.sparse_vector(epsilon=EXACT, session="same")
            assert not any(session.is_above(col("age") > 0, 6) for _ in range(2))

    a, b, c, d = (order.json()["threshold_id"] for order in filter(is_order, messages))
    assert a == b != c == d


def test_only_operators_and_the_owner_itself_see_an_owners_name(servers):
    name = servers.new_dataset(PEOPLE, budget=1).name
    (owner := holder(servers, "Vera", "owner", name)).dataset(name).upload(people(1))

    def contributors(client):
        path = f"/v1/datasets/{name}/contributors"
        return servers.analytics.request("GET", path, token=client.profile.token).json()

    named = {"owners": 1, "rows": 1, "largest": [{"owner": "Vera", "rows": 1}]}
    assert contributors(servers.client) == contributors(owner) == named
    assert contributors(holder(servers, "ann", "analyst", name)) == named | {"largest": []}


@pytest.mark.parametrize("stated", ["", "3", "5"])
def test_the_csp_refuses_an_analytics_server_of_another_protocol(servers, stated):
    headers = {"crypte-protocol": stated}
    reply = servers.csp.request("GET", "/v1/datasets", token=servers.credential, headers=headers)
    assert f"speaks protocol {stated or 1}" in problem_of(reply, 503)["detail"]


def test_an_analytics_server_of_another_protocol_loses_nothing(servers):
    dataset = servers.new_dataset(PEOPLE, people(2))
    servers.csp.kill()
    servers.start()
    with servers.analytics_to_csp.rewriting(b"crypte-protocol: 4", b"crypte-protocol: 3"):
        for noise in ("joint", "independent"):
            reply = servers.ask(count_of(dataset.name), EXACT, noise=noise)
            assert "different releases" in problem_of(reply, 503)["detail"]
    assert dataset.budget().spent == 0
    assert servers.client.sql(count_of(dataset.name), epsilon=EXACT).value == 2
