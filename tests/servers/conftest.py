import pytest

from tests.support.deployment import Deployment


@pytest.fixture(scope="package")
def shared_servers(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("deployment")) as deployment:
        yield deployment


@pytest.fixture
def servers(shared_servers):
    """Left running for the next test, even if this one fails while a server is down."""
    yield shared_servers
    shared_servers.start()
