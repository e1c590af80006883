from contextlib import ExitStack, closing

import pytest

import crypte
from tests.support.servers.server_process import ServerProcess


class Site:
    """A CSP with TLS, and an AS that reaches it by whichever address a test gives."""

    def __init__(self, root, stack):
        self.stack = stack
        self.csp = stack.enter_context(closing(ServerProcess("csp", root)))
        self.analytics = stack.enter_context(closing(ServerProcess("analytics", root)))
        self.certificate, self.key = self.csp.folder / "tls.crt", self.csp.folder / "tls.key"

    def start_csp(self, **settings):
        """Gives its port."""
        self.csp.settings |= settings
        self.csp.launch()
        self.csp.send_settings()
        return int(self.csp.process.stdout.readline().rpartition(b":")[2])

    def start_analytics(self, csp_url):
        self.analytics.settings["csp_url"] = csp_url
        self.analytics.launch()
        return self.analytics.configure()

    def connect(self, csp_url, csp_ca):
        client = crypte.connect(
            analytics_url=f"http://127.0.0.1:{self.analytics.port}",
            csp_url=csp_url,
            token=self.analytics.token,
            csp_token=self.csp.token,
            csp_ca=csp_ca,
        )
        return self.stack.enter_context(client)


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield Site(tmp_path, stack)
