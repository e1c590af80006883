"""No call spends more than it names, and no query leaves the others without delta."""

import itertools
from decimal import Decimal

import pytest

import crypte
from tests.support.cli import run_cli
from tests.support.data import PEOPLE, people

_numbers = itertools.count()


@pytest.fixture
def dataset(client):
    made = client.create_dataset(
        f"named{next(_numbers)}", PEOPLE, budget=5, delta=1e-6, key_bits=2048
    )
    made.upload(people(20))
    return made


@pytest.fixture
def as_analyst(client, dataset):
    token = client.create_token("ann", "analyst", [dataset.name]).token
    with crypte.connect(client.profile, token=token, csp_token=None) as analyst:
        yield analyst.dataset(dataset.name)


def spent(dataset):
    info = dataset.info()
    return info.budget.spent, info.delta.spent


def test_gaussian_noise_waits_for_the_csps_operator(client, dataset, as_analyst):
    for asking in (dataset, as_analyst):
        with pytest.raises(crypte.BudgetExceeded, match="open-gaussian"):
            asking.group_by_count("sex").gaussian(rho=1e-9)
    assert not as_analyst.group_by_count("sex").explain(rho=1e-9).affordable
    with pytest.raises(crypte.InvalidInput, match="csp_token"):
        as_analyst.open_gaussian()
    assert spent(dataset) == (0, 0)

    terms = dataset.info().gaussian
    run_cli(client.profile, "dataset", "open-gaussian", dataset.name, "--yes")
    dataset.open_gaussian()
    result = as_analyst.group_by_count("sex").gaussian(rho=1e-9)

    assert spent(dataset) == (terms.opening_epsilon + result.epsilon, terms.opening_delta)
    assert [entry.kind for entry in dataset.ledger().entries] == ["gaussian", "query"]


def test_a_dataset_that_cannot_open_gaussian_noise_is_not_created(client):
    with pytest.raises(crypte.InvalidInput, match="needs a dataset with a delta"):
        client.create_dataset("unopened", PEOPLE, budget=5, gaussian=True, key_bits=2048)
    assert "unopened" not in [info.name for info in client.datasets()]


def test_a_rehearsal_of_an_opened_dataset_is_opened_and_has_what_is_left(client, dataset):
    dataset.open_gaussian()
    real = dataset.group_by_count("sex").gaussian(rho=0.01)
    with client.rehearsal(dataset.name, rows=10) as stage:
        assert (rehearsed := stage.dataset(dataset.name)).budget() == dataset.budget()
        assert rehearsed.group_by_count("sex").gaussian(rho=0.01).epsilon == real.epsilon


def test_a_query_takes_no_larger_a_part_of_delta_than_of_epsilon(client, dataset, as_analyst):
    ages = as_analyst.group_by_count("age")
    with pytest.raises(crypte.BudgetExceeded, match="same part"):
        ages.stable(epsilon=1e-6, delta=1e-6)
    with (
        crypte.connect(client.profile, csp_token=None) as operator,
        pytest.raises(crypte.BudgetExceeded, match="same part"),
    ):
        operator.dataset(dataset.name).create_index("country", epsilon=1, delta=3e-7)
    assert spent(dataset) == (0, 0)

    ages.stable(epsilon=0.5, delta=1e-7)
    assert spent(dataset) == (Decimal("0.5"), Decimal("1e-7"))


def test_the_csps_operator_can_grant_one_query_more_delta(client, dataset, as_analyst):
    ages = as_analyst.group_by_count("age")
    run_cli(client.profile, "dataset", "allow-delta", dataset.name, "ann", "rare", "2e-7")
    for query_id, delta in (("other", 2e-7), ("rare", 3e-7)):
        with pytest.raises(crypte.BudgetExceeded):
            ages.stable(epsilon=0.1, delta=delta, query_id=query_id)

    ages.stable(epsilon=0.1, delta=2e-7, query_id="rare")
    dataset.group_by_count("age").stable(epsilon=0.1, delta=2e-7)  # asked by the operator itself
    assert spent(dataset) == (Decimal("0.2"), Decimal("4e-7"))
