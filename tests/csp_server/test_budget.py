"""Exact budgets, and one draw of noise for one charge."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

import crypte
from tests.support.data import PEOPLE, people
from tests.support.problems import problem_of

BY_AGE = "SELECT age, COUNT(*) FROM {} GROUP BY age"
both_noises = pytest.mark.parametrize("noise", ["independent", "joint"])


@pytest.mark.parametrize(("budget", "spends"), [(1, (0.1, 0.9)), (0.3, (0.1, 0.2))])
def test_a_budget_is_spent_to_exactly_zero(servers, budget, spends):
    dataset = servers.new_dataset(PEOPLE, people(5), budget=budget)
    sql = BY_AGE.format(dataset.name)
    for epsilon, noise in zip(spends, ("independent", "joint"), strict=True):
        servers.client.sql(sql, epsilon=epsilon, noise=noise)
    assert dataset.budget().remaining == 0
    with pytest.raises(crypte.BudgetExceeded):
        servers.client.sql(sql, epsilon="0.000000000001")
    assert len(servers.charges(dataset)) == 2


@both_noises
def test_twenty_parallel_queries_on_a_budget_for_ten_get_ten_answers(servers, noise):
    dataset = servers.new_dataset(PEOPLE, people(5), budget=1)
    sql = BY_AGE.format(dataset.name)
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(lambda _: servers.ask(sql, "0.1", noise=noise), range(20)))
    assert Counter(reply.status_code for reply in replies) == {200: 10, 403: 10}
    answered = [reply.json()["id"] for reply in replies if reply.is_success]
    assert sorted(answered) == sorted(servers.charges(dataset))
    assert dataset.budget().remaining == 0


def test_quote_receipt_and_ledger_agree_on_a_query_with_two_measures(servers):
    dataset = servers.new_dataset(PEOPLE, people(5), budget=1)
    sql = f"SELECT sex, COUNT(*), COUNT(country) FROM {dataset.name} GROUP BY sex"
    quote = servers.client.explain(sql, epsilon=0.5)
    assert [measure.epsilon for measure in quote.measures] == [Decimal("0.25")] * 2
    assert dataset.budget().spent == 0
    answer = servers.client.sql(sql, epsilon=0.5)
    assert quote.epsilon == answer.epsilon == dataset.budget().spent == Decimal("0.5")


@both_noises
def test_one_id_gets_one_answer_in_parallel_and_after_new_uploads(servers, noise):
    dataset = servers.new_dataset(PEOPLE, people(5), budget="0.01")

    def ask(_=None):
        return servers.ask(BY_AGE.format(dataset.name), "0.01", noise=noise, id=dataset.name)

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(ask, range(6)))
    dataset.upload(people(3))
    assert {(reply.status_code, reply.text) for reply in (*replies, ask())} == {(200, ask().text)}
    assert servers.charges(dataset) == [dataset.name]


def test_an_id_is_bound_to_its_analyst_and_query(servers):
    dataset = servers.new_dataset(PEOPLE, people(5))
    sql, query_id = BY_AGE.format(dataset.name), dataset.name
    mine, theirs = (servers.client.create_token(n, "analyst", [dataset.name]).token for n in "ab")
    assert servers.ask(sql, 1, id=query_id, token=mine).is_success
    for reply in (
        servers.ask(sql, 2, id=query_id, token=mine),
        servers.ask(sql, 1, id=query_id, token=mine, noise="independent"),
        servers.ask(sql.replace("age", "sex"), 1, id=query_id, token=mine),
    ):
        problem_of(reply, 409)
    problem_of(servers.analytics.request("GET", f"/v1/queries/{query_id}", token=theirs), 404)
    assert dataset.budget().spent == 1
