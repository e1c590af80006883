"""An owner replaces an upload at the worst moments of another's query."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.support.data import EXACT, PEOPLE, people, private_count
from tests.support.wire import is_order


def is_check(message):
    return message.to_server and message.has_field("seed")


def test_a_replacement_during_the_check_counts_in_place_of_the_old_rows(servers):
    dataset = servers.new_dataset(PEOPLE, people(500))
    dataset.count().explain(epsilon=1)
    old = dataset.upload(people(100))
    with servers.analytics_to_csp.holding(is_check) as trap:
        servers.ask(private_count(dataset), EXACT, wait=0, id="gap")
        trap.wait()
        dataset.upload(people(101), replace=old)
    assert servers.client.answer("gap").value == 601


@pytest.mark.parametrize("moment", [is_check, is_order])
def test_endless_replacements_do_not_fail_a_query(servers, moment):
    dataset = servers.new_dataset(PEOPLE, people(500))
    receipts = [dataset.upload(people(1))]
    sql = f"SELECT COUNT(*) FROM {dataset.name} WHERE age = 20 OR country = 'Peru'"

    def replace():
        receipts.append(dataset.upload(people(1), replace=receipts[-1], again=True))

    def replacing(message):
        if moment(message):
            wait([owner.submit(replace)], timeout=0.5)  # it may be kept waiting
        return True

    with ThreadPoolExecutor(1) as owner, servers.analytics_to_csp.filtering(replacing):
        answer = servers.ask(sql, EXACT).json()
    rows = people(500) + people(1)
    assert answer["rows"] == [[sum(row["age"] == 20 or row["country"] == "Peru" for row in rows)]]
    assert len(receipts) > 2
