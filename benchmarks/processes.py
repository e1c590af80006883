"""Servers, a Dask cluster and PostgreSQL as child processes on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

import crypte

PATIENCE_SECONDS = 60
SLOTS = 4  # two workers, each with two tasks at once


class Processes(ExitStack):
    """The parts of one deployment. They share a temporary folder, and stop when this closes."""

    def __init__(self):
        super().__init__()
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="crypte-")))
        self.tokens = {side: f"crypte_{secrets.token_hex(32)}" for side in ("analytics", "csp")}
        self.pids = {}

    def start(self, role, side, *arguments, **settings):
        """Run a command of `crypte-analytics` or `crypte-csp`. Returns the address it prints."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CRYPTE_")}
        variables = {f"CRYPTE_{side}_{k}".upper(): str(v) for k, v in settings.items()}
        with (log := self.root / f"{role}.log").open("wb") as errors:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"crypte_{side}", *arguments],
                env=inherited | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        self.enter_context(process)
        self.callback(process.kill)
        self.pids[role] = process.pid
        if "--attached" in arguments:
            print("{}", file=process.stdin, flush=True)  # the variables say it all
        if not (address := process.stdout.readline().strip()):
            sys.exit(f"{log.read_text()}{role} did not start.")
        return address

    def serve(self, role, side, **settings):
        usual = {
            "state_dir": self.root / side,
            "pairing_dir": self.root / "pairing",
            "host": "127.0.0.1",
            "port": 0,
            "operator_token": self.tokens[side],
        }
        return self.start(role, side, "serve", "--attached", **usual | settings)

    def connect(self, analytics_url, csp_url):
        profile = crypte.Profile(
            analytics_url=analytics_url,
            csp_url=csp_url,
            token=self.tokens["analytics"],
            csp_token=self.tokens["csp"],
            receipts_dir=self.root / "receipts",
        )
        return self.enter_context(crypte.connect(profile))


@contextmanager
def postgres(programs):
    """Yields its process id, and the URL of a new database for each side."""
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    password, sides = secrets.token_hex(16), ("analytics", "csp")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="crypte-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, *arguments]
            variables = os.environ | {"PGDATA": "data", "PGPASSWORD": password}
            subprocess.run(
                command, cwd=folder, env=variables, user=user, check=True, stdout=subprocess.DEVNULL
            )

        Path(folder, "password").write_text(password)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)
        login = "--username=crypte", "--pwfile=password", "--auth=scram-sha-256"
        run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")
        try:
            for side in sides:
                run("createdb", "--host=127.0.0.1", f"--port={port}", "--username=crypte", side)
            pid = int(Path(folder, "data", "postmaster.pid").read_text().split()[0])
            yield pid, {s: f"postgresql://crypte:{password}@127.0.0.1:{port}/{s}" for s in sides}
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@contextmanager
def cluster():
    """Yields a client and each role's process id: the AS, its cluster, and two CSP replicas."""
    with Processes() as parts:
        stores = {side: {"rows_url": parts.root / f"{side}-rows"} for side in parts.tokens}
        # Debian keeps PostgreSQL's programs off the PATH.
        on_debian = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if initdb := shutil.which("initdb") or on_debian:
            programs = Path(initdb).resolve().parent
            parts.pids["PostgreSQL"], urls = parts.enter_context(postgres(programs))
            for side, url in urls.items():
                stores[side]["database_url"] = url
        else:
            print("PostgreSQL is not installed, so the replicas share SQLite.")
        dask = {"scheduler": "tls://127.0.0.1:0", "cluster_dir": parts.root / "cluster"}
        dask["scheduler"] = parts.start("scheduler", "analytics", "scheduler", **dask)
        for number in (1, 2):
            parts.start(f"worker {number}", "analytics", "worker", **dask)
        replicas = [parts.serve(f"CSP {number}", "csp", **stores["csp"]) for number in (1, 2)]
        settings = {"csp_url": ",".join(replicas), **dask, **stores["analytics"]}
        client = parts.connect(parts.serve("AS", "analytics", **settings), replicas[-1])
        _wait_for_workers(client.profile)
        yield client, parts.pids


def _wait_for_workers(profile):
    url, bearer = f"{profile.analytics_url}/metrics", {"Authorization": f"Bearer {profile.token}"}
    deadline = time.monotonic() + PATIENCE_SECONDS
    with httpx.Client(headers=bearer, trust_env=False, timeout=PATIENCE_SECONDS) as http:
        while f"crypte_cluster_slots {SLOTS}" not in http.get(url).raise_for_status().text:
            if time.monotonic() > deadline:
                sys.exit("The workers did not join the cluster.")
            time.sleep(0.1)
