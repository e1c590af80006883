from contextlib import closing

import pytest

from tests.support.csp_store import CspStore


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def new_database(request):
    """Gives the `database_url` of an empty store."""
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("postgres").new_database


@pytest.fixture
def store(new_database, tmp_path):
    with closing(CspStore(tmp_path / "csp", new_database())) as store:
        yield store
