from contextlib import ExitStack
from functools import partial

import pytest

from tests.system.people.model import Twin


@pytest.fixture
def new_twin(client):
    with ExitStack() as stack:
        yield partial(Twin, client, stack)
