"""A throwaway PostgreSQL cluster on loopback."""

import itertools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from crypte_common.server.tls import self_signed
from tests.support.programs import installed
from tests.support.waiting import eventually


def installed_programs():
    """The folder of `initdb`, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self, programs, tls_name=None):
        self._programs, self._tls_name, self._numbers = programs, tls_name, itertools.count()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._folder = Path(tempfile.mkdtemp(prefix="crypte-postgres-"))
        self.certificate, self._key = self._folder / "tls.crt", self._folder / "tls.key"
        self.password = secrets.token_hex(16)
        self._port = _free_port()

    def __enter__(self):
        (self._folder / "password").write_text(self.password)
        if self._tls_name:
            self_signed((self.certificate, self._key), [self._tls_name], renew=False)
        if self._user:
            for path in (self._folder, *self._folder.iterdir()):
                shutil.chown(path, self._user)
        login = "--username=crypte", "--pwfile=password", "--auth=scram-sha-256"
        self._run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {self._port} -c unix_socket_directories= -c fsync=off"
        if self._tls_name:
            options += f" -l -c ssl_cert_file={self.certificate} -c ssl_key_file={self._key}"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "--mode=immediate")
        shutil.rmtree(self._folder)

    @property
    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def new_database(self):
        name = f"store{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    @contextmanager
    def pooled(self, sessions):
        """PgBouncer in transaction mode. Gives a function like `new_database`."""
        port, settings = _free_port(), self._folder / "pgbouncer.ini"
        (self._folder / "users").write_text(f'"crypte" "{self.password}"\n')
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            f"default_pool_size = {sessions}\nserver_round_robin = 1\n"
        )
        command = [installed("pgbouncer"), "--quiet", settings]
        with subprocess.Popen(command, cwd=self._folder, user=self._user) as bouncer:
            try:
                assert eventually(lambda: bouncer.poll() is not None or _is_listening(port))
                assert bouncer.poll() is None
                yield lambda: self.new_database().replace(f":{self._port}/", f":{port}/")
            finally:
                bouncer.kill()

    def _url(self, name):
        return f"postgresql://crypte:{self.password}@127.0.0.1:{self._port}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments, "--pgdata=data"]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )
