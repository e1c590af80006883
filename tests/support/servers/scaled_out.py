"""A scheduler, two workers, two replicas of the CSP and the AS, as processes on loopback."""

import os
import subprocess
import sys
from contextlib import ExitStack, closing

import crypte
from tests.support.servers.server_process import ServerProcess
from tests.support.waiting import eventually


class Node:
    """A scheduler or a worker. It is given no setting but the cluster's address and key."""

    def __init__(self, command, root):
        self._command, self._root = command, root
        self.process = self.address = None

    def launch(self, scheduler):
        (scratch := self._root / "scratch").mkdir(exist_ok=True)
        variables = {
            "CRYPTE_ANALYTICS_SCHEDULER": scheduler,
            "CRYPTE_ANALYTICS_CLUSTER_DIR": str(self._root / "cluster"),
            "TMPDIR": str(scratch),
        }
        with (self._root / f"{self._command}.log").open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "crypte_analytics", self._command],
                env=os.environ | variables,
                cwd=scratch,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def came_up(self):
        self.address = self.process.stdout.readline().strip()
        return bool(self.address)

    def logged(self):
        return (self._root / f"{self._command}.log").read_bytes()

    def kill(self):
        self.address = None
        if self.process and self.process.returncode is None:
            self.process.kill()
            self.process.communicate()

    close = kill


class ScaledOut:
    def __init__(self, root, new_database, url_of=None):
        """`url_of` can put a relay in front of each replica."""
        self._stack, self.root, self._url_of = ExitStack(), root, url_of or _own_url
        self.analytics = self.own(ServerProcess("analytics", root, new_database()))
        first = ServerProcess("csp", root, new_database())
        for server in (self.analytics, first):
            server.settings["rows_url"] = str(root / f"{server.name}-rows")
        self.replicas = [self.own(each) for each in (first, first.twin())]
        self.scheduler = self.own(Node("scheduler", root))
        self.workers = [self.own(Node("worker", root)) for _ in range(2)]

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self)
            self.analytics.launch()
            self._scheduler_address = "tls://127.0.0.1:0"
            self.start()
            urls = list(map(self._url_of, self.replicas))
            self.analytics.settings |= {
                "csp_url": ",".join(urls),
                "scheduler": self.scheduler.address,
                "cluster_dir": str(self.root / "cluster"),
            }
            assert self.analytics.configure(), self.analytics.logged().decode()
            profile = crypte.Profile(
                analytics_url=_own_url(self.analytics),
                csp_url=urls[-1],
                token=self.analytics.token,
                csp_token=self.replicas[0].token,
                receipts_dir=self.root / "receipts",
            )
            self.client = self.own(crypte.connect(profile))
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self):
        """Start whichever replica, scheduler or worker is down."""
        replicas = [each for each in self.replicas if each.port is None]
        for replica in replicas:
            replica.launch()
        if self.scheduler.address is None:
            self.scheduler.launch(self._scheduler_address)
            assert self.scheduler.came_up(), self.scheduler.logged().decode()
            self._scheduler_address = self.scheduler.address
        workers = [each for each in self.workers if each.address is None]
        for worker in workers:
            worker.launch(self.scheduler.address)
        for replica in replicas:
            assert replica.configure(), replica.logged().decode()
        for worker in workers:
            assert worker.came_up(), worker.logged().decode()
        assert eventually(lambda: self.analytics.port is None or self.slots() == 4)

    def slots(self):
        metrics = self.analytics.request("GET", "/metrics", token=self.analytics.token).text
        return float(metrics.rpartition("crypte_cluster_slots ")[2].split()[0])

    def own(self, resource):
        return self._stack.enter_context(closing(resource))


def _own_url(server):
    return f"http://127.0.0.1:{server.port}"
