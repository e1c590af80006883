"""One server as a process that can be killed, started again, and searched."""

import json
import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from subprocess import PIPE

import httpx
import psycopg

from crypte_common.wire.tokens import new_token
from crypte_common.wire.transport import PROTOCOL, PROTOCOL_HEADER
from tests.support.cli import run_module
from tests.support.servers.small_disk import SmallDisk
from tests.support.waiting import PATIENCE


class ServerProcess:
    def __init__(self, name, root, database_url=None):
        self.name, self.token = name, new_token()
        self.folder, self.pairing = root / name, root / "pairing"
        self.database, self._log = self.folder / f"{name}.db", root / f"{name}.log"
        self.secret_file, self.database_url = self.folder / "store.secret", database_url
        self.settings = {}
        self.process = self.port = self.memory_cap = self.disk = None
        self._http = httpx.Client(trust_env=False, timeout=PATIENCE)

    def launch(self):
        """Separate from `configure`, so that two servers can load their modules side by side."""
        # Stray and temporary files land in the state folder, where they are searched too.
        self.folder.mkdir(mode=0o700, exist_ok=True)
        command = [sys.executable, "-P", "-m", f"crypte_{self.name}", "serve", "--attached"]
        if self.disk:
            command = [*self.disk.entrance, *command]
        place = {"cwd": self.folder, "env": os.environ | {"TMPDIR": str(self.folder)}}
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=log, **place)
        if self.memory_cap and hasattr(resource, "prlimit"):  # Linux
            resource.prlimit(self.process.pid, resource.RLIMIT_DATA, (self.memory_cap,) * 2)

    def use_small_disk(self, megabytes):
        """Before the first launch: a state folder that really runs out of room."""
        self.disk = SmallDisk(self.folder, megabytes)

    def fill_disk(self):
        """Until `free_disk`. Without a small disk, a quota of 0 bytes, which a restart lifts."""
        if self.disk:
            self.disk.fill()
        else:
            self._limit_files(0)

    def free_disk(self):
        if self.disk:
            self.disk.free()
        else:
            self._limit_files(resource.RLIM_INFINITY)

    @contextmanager
    def full_disk(self):
        self.fill_disk()
        try:
            yield
        finally:
            self.free_disk()

    def configure(self):
        """Whether the server came up."""
        self.send_settings()
        return self.came_up()

    def send_settings(self):
        self.process.stdin.write(json.dumps(self._all_settings()).encode() + b"\n")
        self.process.stdin.flush()

    def came_up(self):
        if not (url := self.process.stdout.readline().decode()):
            self.process.wait(PATIENCE)
            return False
        self.port = httpx.URL(url.strip()).port
        return self.request("GET", "/health", token=None).is_success

    def twin(self):
        """A second process on the same store and folder."""
        twin = ServerProcess(self.name, self.folder.parent, self.database_url)
        twin.token, twin.settings = self.token, dict(self.settings)
        return twin

    def run(self, *arguments):
        """One of the server's other commands, under its settings."""
        variables = {
            f"CRYPTE_{self.name}_{key}".upper(): str(value)
            for key, value in self._all_settings().items()
            if value is not None
        }
        return run_module(f"crypte_{self.name}", arguments, os.environ | variables)

    def kill(self):
        self.port = None
        if self.process and not self.process.stdin.closed:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()
            self.process.stdin.close()

    def close(self):
        self.kill()
        self._http.close()
        if self.disk:
            self.disk.close()

    def request(self, method, path, *, token, headers=(), **options):
        """Plain HTTP, past the relays."""
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        headers = {
            "Content-Type": "application/json",
            PROTOCOL_HEADER: PROTOCOL,
            **bearer,
            **dict(headers),
        }
        url = f"http://127.0.0.1:{self.port}{path}"
        return self._http.request(method, url, headers=headers, **options)

    def select(self, query, *parameters):
        if self.database_url:
            with psycopg.connect(self.database_url) as database:
                return database.execute(query.replace("?", "%s"), parameters).fetchall()
        if self.disk:
            return self.disk.execute(self._uri, query, parameters)
        with closing(self._open_database()) as database:
            return database.execute(query, parameters).fetchall()

    def stored(self):
        """Every file, and a dump as well: on disk, SQLite packs numbers and splits long values."""
        files = {p.name: p.read_bytes() for p in self.folder.rglob("*") if p.is_file()}
        with closing(self._open_database()) as database:
            return files | {"dump": "\n".join(database.iterdump()).encode()}

    def logged(self):
        return self._log.read_bytes()

    def _all_settings(self):
        return {
            "state_dir": str(self.folder),
            "pairing_dir": str(self.pairing),
            "database_url": self.database_url,
            "host": "127.0.0.1",
            "port": 0,
            "operator_token": self.token,
        } | self.settings

    def _limit_files(self, size):
        """It stops the log too, and no write to PostgreSQL."""
        if self.process.poll() is None:
            limits = size, resource.RLIM_INFINITY
            resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, limits)

    @property
    def _uri(self):
        return f"{self.database.as_uri()}?mode=ro"

    def _open_database(self):
        return sqlite3.connect(self._uri, uri=True)
