"""Seeded random histories agree with a plaintext model, in answers and in every period's spend.

CRYPTE_TEST_HISTORIES says how many long ones to run on each database.
"""

import os

import pytest

from tests.support.servers.deployment import Deployment
from tests.system.periods.history import KINDS, History

_LONG_ONES = int(os.environ.get("CRYPTE_TEST_HISTORIES", len(KINDS)))


@pytest.fixture(scope="module")
def started(new_database, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("histories"), new_database) as deployment:
        yield deployment


@pytest.mark.parametrize(
    ("seed", "length"),
    [(0, 30), *(pytest.param(1 + n, 60, marks=pytest.mark.slow) for n in range(_LONG_ONES))],
)
def test_a_history_agrees_with_the_model(started, seed, length):
    started.start()
    history = History(started, seed + 3000 * bool(started.csp.database_url))
    history.run(length)
    print(history.outcomes)
    assert history.outcomes
    assert b"Traceback" not in started.analytics.logged() + started.csp.logged()
