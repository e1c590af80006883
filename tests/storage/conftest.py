import os
from contextlib import closing

import pytest

from tests.storage.csp_store import CspStore
from tests.storage.postgres import Cluster, installed_programs


@pytest.fixture(scope="session")
def cluster():
    if not (programs := installed_programs()):
        required = os.environ.get("CRYPTE_TEST_POSTGRES") == "required"
        (pytest.fail if required else pytest.skip)("PostgreSQL is not installed")
    with pytest.MonkeyPatch.context() as patch, Cluster(programs) as cluster:
        patch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{programs}")
        yield cluster


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def new_database(request):
    """Gives the `database_url` of an empty store."""
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("cluster").new_database


@pytest.fixture
def store(new_database, tmp_path):
    with closing(CspStore(tmp_path / "csp", new_database())) as store:
        yield store
