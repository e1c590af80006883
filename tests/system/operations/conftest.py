import pytest

from tests.support.servers.deployment import Deployment

MEMORY_CAP = 2**30


@pytest.fixture(scope="session")
def capped_servers(tmp_path_factory):
    """A request that is not refused before it allocates ends in a MemoryError."""
    deployment = Deployment(tmp_path_factory.mktemp("operations"))
    deployment.analytics.memory_cap = deployment.csp.memory_cap = MEMORY_CAP
    with deployment:
        yield deployment


@pytest.fixture
def servers(capped_servers):
    """Fails a test that makes either server log a traceback."""
    both = capped_servers.analytics, capped_servers.csp
    starts = [len(server.logged()) for server in both]
    yield capped_servers
    capped_servers.start()
    for server, start in zip(both, starts, strict=True):
        log = server.logged()[start:].decode()
        assert not [line for line in log.splitlines() if "Traceback" in line]
