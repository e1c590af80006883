"""A join is charged to both datasets or to neither, and needs access to both."""

from decimal import Decimal
from random import Random

import pytest

import crypte
from tests.system.people.drawing import DEATHS, VISITS, rows_of, schema_of

ROLES = "visits", "deaths"


class Linked:
    def __init__(self, new_dataset):
        schemas = schema_of(VISITS, 2), schema_of(DEATHS)
        self.datasets = {
            role: new_dataset(schema, rows_of(Random(2), schema, range(5)), budget=10)
            for role, schema in zip(ROLES, schemas, strict=True)
        }
        self.names = [dataset.name for dataset in self.datasets.values()]
        self.sql = "SELECT COUNT(*) FROM {} JOIN {} USING (patient) WHERE icu".format(*self.names)

    def spent(self):
        return [dataset.budget().spent for dataset in self.datasets.values()]

    def charges(self, query_id):
        ledgers = (dataset.ledger() for dataset in self.datasets.values())
        return [sum(each.query_id == query_id for each in x.entries) for x in ledgers]


@pytest.fixture
def linked(new_dataset):
    return Linked(new_dataset)


def analyst_of(client, name, datasets):
    token = client.create_token(name, "analyst", datasets).token
    return crypte.connect(client.profile, token=token, csp_token=None)


def test_both_pay_once_however_often_the_id_is_asked(client, linked):
    query_id = f"join-{linked.names[0]}"
    answers = [client.sql(linked.sql, epsilon=0.01, query_id=query_id) for _ in range(3)]
    assert len({answer.rows for answer in answers}) == 1
    assert linked.spent() == [Decimal("0.01")] * 2
    assert linked.charges(query_id) == [1, 1]
    client.release({"a": linked.sql, "b": f"{linked.sql} GROUP BY cause"}, epsilon=1)
    assert linked.spent() == [Decimal("1.01")] * 2


@pytest.mark.parametrize("role", ROLES)
def test_neither_pays_if_one_is_short_of_budget(client, linked, role):
    short = linked.datasets[role]
    client.sql(f"SELECT COUNT(DISTINCT patient) FROM {short.name}", epsilon=9)
    before = linked.spent()
    assert sorted(before) == [0, 9]
    assert not client.explain(linked.sql, epsilon=2).affordable
    with pytest.raises(crypte.BudgetExceeded, match="only 1 of 10 is left"):
        client.sql(linked.sql, epsilon=2)
    assert linked.spent() == before
    client.sql(linked.sql, epsilon=1)
    assert linked.spent() == [each + 1 for each in before]


@pytest.mark.parametrize("role", ROLES)
def test_neither_pays_if_one_allowance_is_short(client, linked, role):
    with analyst_of(client, "research", linked.names) as analyst:
        linked.datasets[role].set_allowance("research", 1.5)
        analyst.sql(linked.sql, epsilon=1)
        with pytest.raises(crypte.BudgetExceeded, match="allowance"):
            analyst.sql(linked.sql, epsilon=1)
        assert linked.spent() == [1, 1]
        analyst.sql(linked.sql, epsilon=0.5)
    assert linked.spent() == [Decimal("1.5")] * 2


def test_a_token_needs_both_datasets(client, linked):
    for name in linked.names:
        with analyst_of(client, "research", [name]) as analyst:
            for ask in (analyst.sql, analyst.explain):
                with pytest.raises(crypte.Forbidden):
                    ask(linked.sql, epsilon=1)
    assert linked.spent() == [0, 0]
