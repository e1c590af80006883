"""One server as a process that can be killed, started again, and searched."""

import json
import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx

from crypte_common.tokens import new_token
from tests.support.waiting import PATIENCE


class ServerProcess:
    def __init__(self, name, root):
        self.name, self.token = name, new_token()
        self.folder, self.pairing = root / name, root / "pairing"
        self.database, self._log = self.folder / f"{name}.db", root / f"{name}.log"
        self.settings, self.environment = {}, {}
        self.process = self.port = self.memory_cap = None
        self._http = httpx.Client(trust_env=False, timeout=PATIENCE)

    def launch(self):
        """Separate from `configure`, so that two servers can load their modules side by side."""
        # Stray and temporary files land in the state folder, where they are searched too.
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"crypte_{self.name}", "serve", "--attached"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.folder,
                env=os.environ | {"TMPDIR": str(self.folder)} | self.environment,
            )
        if self.memory_cap and hasattr(resource, "prlimit"):  # Linux
            resource.prlimit(self.process.pid, resource.RLIMIT_DATA, (self.memory_cap,) * 2)

    def configure(self):
        """Whether the server came up."""
        settings = {
            "state_dir": str(self.folder),
            "pairing_dir": str(self.pairing),
            "host": "127.0.0.1",
            "port": 0,
            "operator_token": self.token,
        }
        self.process.stdin.write(json.dumps(settings | self.settings).encode() + b"\n")
        self.process.stdin.flush()
        if not (url := self.process.stdout.readline().decode()):
            self.process.wait(PATIENCE)
            return False
        self.port = httpx.URL(url.strip()).port
        return self.request("GET", "/health", token=None).is_success

    def kill(self):
        self.port = None
        if self.process and not self.process.stdin.closed:
            self.process.kill()
            self.process.communicate()

    def close(self):
        self.kill()
        self._http.close()

    def request(self, method, path, *, token, headers=(), **options):
        """Plain HTTP, past the relays."""
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        headers = {"Content-Type": "application/json", **bearer, **dict(headers)}
        url = f"http://127.0.0.1:{self.port}{path}"
        return self._http.request(method, url, headers=headers, **options)

    def select(self, query, *parameters):
        with closing(self._open_database()) as database:
            return database.execute(query, parameters).fetchall()

    def stored(self):
        """Every file, and a dump as well: on disk, SQLite packs numbers and splits long values."""
        files = {p.name: p.read_bytes() for p in self.folder.rglob("*") if p.is_file()}
        with closing(self._open_database()) as database:
            return files | {"dump": "\n".join(database.iterdump()).encode()}

    def logged(self):
        return self._log.read_bytes()

    def _open_database(self):
        return sqlite3.connect(f"{self.database.as_uri()}?mode=ro", uri=True)
