"""Adding a dataset to a live token, at both servers."""

from contextlib import closing

import pytest

import crypte
from crypte_analytics.app import open_database
from crypte_analytics.csp.passes import PassStore
from crypte_analytics.settings import Settings
from crypte_common.server.access import TokenStore
from crypte_common.wire.datasets import NewToken
from crypte_common.wire.orders import Scope
from crypte_common.wire.tokens import reader_pass, token_hash
from tests.support.cli import run_cli
from tests.support.data import AMPLE_BUDGET, EXACT, PEOPLE, people


def count(client, dataset):
    return client.sql(f"SELECT COUNT(*) FROM {dataset.name} WHERE age < 99", epsilon=EXACT).value


def assert_shut_out(analyst, dataset):
    with pytest.raises(crypte.Forbidden):
        count(analyst, dataset)
    with pytest.raises(crypte.Forbidden):
        analyst.dataset(dataset.name).info()


def test_a_live_token_gains_one_dataset_and_no_other(servers):
    first, second, third = (servers.new_dataset(PEOPLE, people(rows)) for rows in (3, 4, 5))
    issued = servers.client.create_token("ada", "analyst", [first.name])
    analyst = servers.connect(issued.token)
    assert_shut_out(analyst, second)
    run_cli(servers.client.profile, "token", "add-dataset", issued.id, second.name)
    assert [info.name for info in analyst.datasets()] == [first.name, second.name]
    assert (count(analyst, first), count(analyst, second)) == (3, 4)
    assert_shut_out(analyst, third)
    assert servers.client.add_to_token(issued.id, second.name).datasets == (first.name, second.name)


def test_a_reused_name_must_be_added_again_and_a_late_message_undoes_nothing(servers):
    client, first, old = servers.client, servers.new_dataset(PEOPLE), servers.new_dataset(PEOPLE)
    issued = client.create_token("bea", "analyst", [first.name])
    analyst, old_id = servers.connect(issued.token), old.info().id
    client.add_to_token(issued.id, old.name)
    old.delete()
    new = client.create_dataset(old.name, PEOPLE, budget=AMPLE_BUDGET, key_bits=2048)
    new.upload(people(6))
    assert_shut_out(analyst, new)
    client.add_to_token(issued.id, new.name)
    assert count(analyst, new) == 6

    for ids in ({first.name: first.info().id}, {first.name: first.info().id, old.name: old_id}):
        late = {
            "pass_hash": token_hash(reader_pass(issued.token)),
            "analyst": "bea",
            "datasets": list(ids),
            "dataset_ids": ids,
            "revoked": False,
        }
        reply = servers.csp.request("POST", "/v1/readers", token=servers.credential, json=late)
        assert reply.is_success
        assert analyst.dataset(new.name).info().id == new.info().id


def test_a_dataset_that_is_added_while_the_csp_is_being_told_is_told_too(tmp_path):
    settings = Settings(state_dir=tmp_path, pairing_dir=tmp_path, csp_url="https://csp.invalid")
    with closing(open_database(settings)) as database:
        tokens, passes = TokenStore(database), PassStore(database)
        issued = tokens.issue(NewToken(name="cy", role="owner", datasets=["a"]), {"a": "1"})
        [on_its_way] = passes.readers(published=False)
        tokens.add_dataset(issued.id, "b", "2")
        passes.mark_published(on_its_way, Scope(dataset_ids={"a": "1"}, revoked=False))
        [waiting] = passes.readers(published=False)
    assert waiting.dataset_ids == {"a": "1", "b": "2"}


def test_what_cannot_be_added_is_refused_with_its_cause(servers):
    client, name = servers.client, servers.new_dataset(PEOPLE).name
    owner, operator = (
        client.create_token("di", "owner", [name]),
        client.create_token("ed", "operator"),
    )
    with pytest.raises(crypte.NotFound, match="no dataset 'typo'"):
        client.add_to_token(owner.id, "typo")
    with pytest.raises(crypte.NotFound, match="No token"):
        client.add_to_token("absent", name)
    with pytest.raises(crypte.Conflict, match="every dataset"):
        client.add_to_token(operator.id, name)
    for token in (owner, operator):
        client.revoke_token(token.id)
    with pytest.raises(crypte.Conflict, match="revoked"):
        client.add_to_token(owner.id, name)
