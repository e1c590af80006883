"""Owners who lie. Each forgery is set aside, its owner can see why, and no count moves."""

import numpy as np
import pytest

import crypte
from crypte_common import limits
from crypte_common.mpc.circuits import field
from tests.support.data import EXACT
from tests.support.forger import Forger

SCHEMA = {
    "views": [["sex", "age"]],
    "columns": {
        "age": {"range": [20, 29]},
        "sex": {"values": ["Female", "Male"]},
        "pay": {"bounds": [0, 600]},
    },
}
HONEST = [{"age": 20 + i % 3, "sex": "Male", "pay": 600 - i} for i in range(5)]
ROW = {"id": 1, "age": 25, "sex": "Female", "pay": 7}


def a_slot_of_1000(forger):
    forger.slots[forger.cell(("age",), 5)] = 1000


def two_values_in_the_totals(forger):
    forger.slots[forger.cell(("sex",), 1)] = 1


def two_values_in_the_row(forger):
    forger.planes[forger.columns["age"].start] |= 1  # slot 0, which leaves the row's code as it was


def two_values_in_both(forger):
    two_values_in_the_row(forger)
    forger.slots[forger.cell(("age",), 0)] = 1


def three_values_with_the_code_of_the_totals(forger):
    forger.planes[forger.columns["age"]][[0, 1, 4, 5]] ^= 1


def a_view_that_differs(forger):
    forger.slots[forger.cell(("sex", "age"), 5)], forger.slots[forger.cell(("sex", "age"), 6)] = (
        0,
        1,
    )


def a_slot_off_by_the_prime(forger):
    forger.slots[forger.cell(("age",), 2)] = field.PRIME


def a_slot_off_by_half_the_ring(forger):
    forger.slots[forger.cell(("age",), 2)] = 2**63


def an_unused_slot(forger):
    forger.slots[-1, -1] = 1


def the_spare_slot(forger):
    forger.slots = np.pad(forger.slots, [(0, 0), (0, 1)], constant_values=1)


def a_number_beyond_its_bound(forger):
    forger.planes[forger.columns["pay"]] = [[601 >> bit & 1] for bit in range(10)]


FORGERIES = [
    a_slot_of_1000,
    two_values_in_the_totals,
    two_values_in_the_row,
    two_values_in_both,
    three_values_with_the_code_of_the_totals,
    a_view_that_differs,
    a_slot_off_by_the_prime,
    a_slot_off_by_half_the_ring,
    an_unused_slot,
    the_spare_slot,
    a_number_beyond_its_bound,
]


def counts(dataset):
    return {age: n for age, n in dataset.group_by_count("age").laplace(EXACT).rows if n}


def faults(dataset):
    return {upload.id: upload.fault for upload in dataset.uploads() if upload.check != "passed"}


@pytest.mark.parametrize("person", [None, {"id": "id", "max_rows": 2}])
def test_forgeries_among_honest_uploads_are_set_aside(servers, person):
    dataset, forged = servers.new_dataset(SCHEMA | {"person": person}), {}
    for index, forge in enumerate(FORGERIES):
        dataset.upload(HONEST[index % 5] | {"id": 100 + index})
        forge(forger := Forger(servers, dataset, [ROW]))
        forger.send()
        forged[forger.id] = forge.__name__
    Forger(servers, dataset, [ROW]).send()
    assert counts(dataset) == {20: 5, 21: 4, 22: 2, 25: 1}
    found = faults(dataset)
    assert [name for upload_id, name in forged.items() if upload_id not in found] == []
    assert found.keys() == forged.keys()
    assert all("disagree" in fault for fault in found.values())
    assert all(upload_id.encode() in servers.analytics.logged() for upload_id in forged)


def test_a_seed_that_does_not_open_is_set_aside(servers):
    dataset = servers.new_dataset(SCHEMA, HONEST)
    (forger := Forger(servers, dataset, [ROW])).send(sealed_for="another")
    assert counts(dataset) == {20: 2, 21: 2, 22: 1}
    assert "not sealed for" in faults(dataset)[forger.id]


def test_a_replacement_that_is_set_aside_is_not_said_to_count(servers):
    dataset = servers.new_dataset(SCHEMA, HONEST[:1])
    replaced = dataset.upload(HONEST[1])
    Forger(servers, dataset, [ROW]).send(sealed_for="another", replaces=replaced.id)
    assert counts(dataset) == {20: 1}
    dataset.withdraw(replaced)


@pytest.mark.parametrize("rows", [True, False])
@pytest.mark.parametrize("multiple", [1, 10**6])
def test_a_multiple_of_anothers_ciphertext_moves_no_count_and_asks_the_csp_nothing(
    servers, rows, multiple
):
    columns = {name: SCHEMA["columns"][name] for name in ("age", "sex")}
    dataset = servers.new_dataset({"columns": columns, "rows": rows}, HONEST[:1])
    assert counts(dataset) == {20: 1}
    query = "SELECT totals, proof FROM uploads WHERE dataset_id = ?"
    [(totals, proof)] = servers.analytics.select(query, dataset.info().id)
    forger = Forger(servers, dataset, [ROW])
    key = forger.info.paillier_key
    forger.send(
        totals=key.dump([pow(c, multiple, key.n_squared) for c in key.load(totals)]), proof=proof
    )
    with servers.analytics_to_csp.recording() as messages:
        assert counts(dataset) == {20: 1}
    assert "proof" in faults(dataset)[forger.id]
    assert not any(b'"check"' in message.body for message in messages)


def test_withdrawing_one_of_two_forgeries_that_cancel_does_not_free_the_other(servers):
    dataset = servers.new_dataset(SCHEMA, HONEST)
    more, less = Forger(servers, dataset, [ROW]), Forger(servers, dataset, [ROW])
    more.slots[more.cell(("age",), 5)], less.slots[less.cell(("age",), 5)] = 2, 0
    more.send()
    less.send()
    assert counts(dataset) == {20: 2, 21: 2, 22: 1, 25: 2}
    dataset.withdraw(less.id)
    assert counts(dataset) == {20: 2, 21: 2, 22: 1}
    assert faults(dataset)[more.id]


def test_totals_are_never_checked_once_their_rows_are_withdrawn(servers):
    """Otherwise the verdict would say whether another upload's rows match those totals."""
    dataset = servers.new_dataset(SCHEMA)
    a_slot_of_1000(forger := Forger(servers, dataset, [ROW]))
    forger.send()
    dataset.upload(HONEST[0])
    victim = dataset.upload(HONEST[1])
    with servers.analytics_to_csp.holding(lambda message: message.has_field("seed"), 2) as trap:
        servers.ask(f"SELECT COUNT(*) FROM {dataset.name} WHERE age = 20", EXACT, wait=0)
        trap.wait()  # the batch has failed, and its first half is being checked
        dataset.withdraw(victim)
    assert counts(dataset) == {20: 1}
    assert victim.id.encode() + b" to" not in servers.analytics.logged()


def test_unchecked_uploads_count_towards_the_limit_on_rows(servers):
    dataset = servers.new_dataset({"columns": {"age": SCHEMA["columns"]["age"]}, "rows": False})
    forger = Forger(servers, dataset, [ROW])
    forger.rows = limits.ROWS
    forger.send()
    with pytest.raises(crypte.LimitExceeded):
        dataset.upload(HONEST)


def test_field_arithmetic_agrees_with_python():
    edges = [0, 1, field.PRIME - 1, 2**31 - 1, 2**31, 2**60]
    x = np.array(edges + np.random.default_rng(0).integers(0, field.PRIME, 50).tolist(), np.uint64)
    exact = x.astype(object)
    assert (field.times(x[:, None], x).astype(object) == exact[:, None] * exact % field.PRIME).all()
    assert field.total(x) == sum(exact) % field.PRIME
    wide = [field.PRIME, 2**61, 2**64 - 1]
    assert field.reduced(np.array(wide, np.uint64)).tolist() == [n % field.PRIME for n in wide]
