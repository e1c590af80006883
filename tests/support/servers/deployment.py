"""Both servers as processes, with a relay on each of the three links."""

import itertools
from contextlib import ExitStack, closing

import crypte
from tests.support.data import AMPLE_BUDGET
from tests.support.servers.relay import Relay
from tests.support.servers.server_process import ServerProcess
from tests.support.waiting import eventually


class Deployment:
    def __init__(self, root, new_database=lambda: None):
        self._stack, self._numbers, self._root = ExitStack(), itertools.count(), root
        self.analytics = self._own(ServerProcess("analytics", root, new_database()))
        self.csp = self._own(ServerProcess("csp", root, new_database()))
        self.client_to_analytics = self._own(Relay(self.analytics))
        self.client_to_csp = self._own(Relay(self.csp))
        self.analytics_to_csp = self._own(Relay(self.csp))
        self.analytics.settings["csp_url"] = self.analytics_to_csp.url
        self.analytics.settings["precompute"] = False  # its messages would stray into recordings
        self.analytics.settings["watch_csp"] = False  # and so would these
        self.client = self.connect(self.analytics.token, self.csp.token)

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self):
        """Start whichever server is down, on the state that it left."""
        down = [server for server in (self.csp, self.analytics) if server.port is None]
        for server in down:
            server.launch()
        for server in down:
            assert server.configure(), server.logged().decode()
        # The AS's first requests to the CSP must not stray into a test's recording.
        self.analytics.request("GET", "/health", token=None)
        assert eventually(
            lambda: not self.analytics.select("SELECT 1 FROM tokens WHERE NOT published")
        )

    @property
    def credential(self):
        """The AS's credential for the CSP."""
        return (self.csp.pairing / "credential").read_text()

    def connect(self, token, csp_token=None):
        profile = crypte.Profile(
            analytics_url=self.client_to_analytics.url,
            csp_url=self.client_to_csp.url,
            token=token,
            csp_token=csp_token,
            receipts_dir=self._root / "receipts",
        )
        return self._own(crypte.connect(profile))

    def new_dataset(self, schema, rows=None, budget=AMPLE_BUDGET):
        name = f"d{next(self._numbers):04}"  # of one length, so that message sizes compare
        dataset = self.client.create_dataset(name, schema, budget=budget, key_bits=2048)
        if rows:
            dataset.upload(rows)
        return dataset

    def ask(self, sql, epsilon, wait=None, token=None, **fields):
        """One request for an answer, without the SDK's retries."""
        return self.analytics.request(
            "POST",
            "/v1/queries",
            token=token or self.analytics.token,
            params={} if wait is None else {"wait": wait},
            json={"sql": sql, "epsilon": str(epsilon), **fields},
        )

    def charges(self, dataset):
        """The ledger's entries on disk."""
        query = "SELECT query_id FROM ledger WHERE dataset_id = ? AND query_id IS NOT NULL"
        rows = self.csp.select(f"{query} ORDER BY number", dataset.info().id)
        return [query_id for (query_id,) in rows]

    def _own(self, resource):
        return self._stack.enter_context(closing(resource))
