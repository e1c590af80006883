"""A query is charged, its release is lost, and the dataset changes before it is repeated."""

import pytest

from tests.support.problems import problem_of
from tests.support.wire import is_release
from tests.system.periods.hospital import THIRD
from tests.system.periods.network import EXACT, SCAN, TOTALS, Network


def revise(network):
    network.revise(THIRD)
    network.upload("Q1")


def open_period(network):
    network.open("Q0")
    network.upload("Q0")


def drop_one(network):
    network.drop("Q1")


def drop_all(network):
    open_period(network)
    network.drop("Q1")
    network.drop("Q2")


@pytest.mark.parametrize("change", [revise, open_period, drop_one, drop_all])
@pytest.mark.parametrize(
    ("question", "noise", "restarts"),
    [(TOTALS, "independent", False), pytest.param(SCAN, "joint", True, marks=pytest.mark.slow)],
    ids=["totals", "scan"],
)
def test_it_gets_the_answer_that_it_paid_for(servers, change, question, noise, restarts):
    network = Network(servers.client, budget=EXACT)  # nothing is left for a second charge
    network.open("Q2")
    for period in ("Q1", "Q2"):
        network.upload(period)
    sql, expected = question.sql.format(network.name), network.model.answer(question)
    with servers.analytics_to_csp.dropping(is_release):
        problem_of(servers.ask(sql, EXACT, id=network.name, noise=noise), 503)
    network.model.charge(["Q1", "Q2"], "", EXACT)
    network.check_books()

    change(network)
    if restarts:
        servers.analytics.kill()
        servers.start()
    for _ in range(2):
        answer = servers.client.sql(sql, epsilon=EXACT, query_id=network.name, noise=noise)
        assert (question.groups(answer.rows), answer.periods) == (expected, ("Q1", "Q2"))
    network.check_books()
