import itertools

import pytest

from tests.support.data import AMPLE_BUDGET, PEOPLE, people

_numbers = itertools.count()


@pytest.fixture
def with_delta(client):
    def create(budget=AMPLE_BUDGET, delta=1e-6, schema=PEOPLE, rows=600):
        name = f"m{next(_numbers)}"
        dataset = client.create_dataset(name, schema, budget=budget, delta=delta, key_bits=2048)
        dataset.upload(people(rows))
        return dataset

    return create
