"""Both servers as child processes on loopback. One user then holds both sides' secrets."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from crypte.connection.profile import Profile
from crypte.files import FilePath, using_file
from crypte_common.errors import Conflict, Unavailable
from crypte_common.wire.tokens import new_token

_HOST = "127.0.0.1"
_NAMES = "analytics", "csp"
_STOP_SECONDS = 10


class _Server:
    """It stops when its stdin closes, so it cannot outlive this process, however that ends."""

    def __init__(self, package: str, folder: Path, token: str | None) -> None:
        self._package, self._folder, self._log = package, folder, folder / "server.log"
        self.token = token or new_token()
        with using_file(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
            self._log.touch(mode=0o600)
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", package, "serve", "--attached"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the query, not for the servers
            )

    def configure(self, port: int, **settings: str | None) -> str:
        """Send the settings, which keeps the token out of `ps`, and wait for the URL."""
        assert self.process.stdin
        assert self.process.stdout
        fixed = {
            "state_dir": str(self._folder),
            "pairing_dir": str(self._folder.with_name("pairing")),
            "host": _HOST,
            "port": port,
            "operator_token": self.token,
            "tls_certificate": None,
            "tls_key": None,
            "tls_names": "",
            "database_url": None,
            "rows_url": None,
        }
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(fixed | settings).encode() + b"\n")
            self.process.stdin.flush()
        if not (url := self.process.stdout.readline().decode().strip()):
            self.process.wait()
            cause = "".join(self._log.read_text(errors="replace").splitlines()[-1:])
            raise Unavailable(f"{self._package} did not start. {cause}")
        return url

    def wait_for_stop(self) -> None:
        try:
            self.process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.communicate()


@contextmanager
def _sole_use(folder: Path) -> Iterator[None]:
    """A second pair of servers on one folder would revoke the tokens of the first."""
    with using_file(path := folder / "lock"), suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    # SQLite's lock works on every system, and ends with this process.
    with closing(sqlite3.connect(path, timeout=0, check_same_thread=False)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise Conflict(f"{folder} is in use by servers that are still running.") from None
        yield


def _require_free(port: int, name: str) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise Conflict(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Free it, or choose "
            f"another with --{name}-port (0 picks one). An invitation works on one port only."
        ) from None


@contextmanager
def running_servers(
    folder: FilePath | None,
    ports: tuple[int, int] = (0, 0),
    tokens: tuple[str | None, str | None] = (None, None),
) -> Iterator[Profile]:
    """Each pair has the AS's first. An operator's token that is not given is made anew."""
    with ExitStack() as stack:
        root = Path(folder or stack.enter_context(tempfile.TemporaryDirectory(prefix="crypte-")))
        with using_file(root):
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
        stack.enter_context(_sole_use(root))
        servers = []
        for name, port in zip(_NAMES, ports, strict=True):
            _require_free(port, name)
        for name, token in zip(_NAMES, tokens, strict=True):
            servers.append(server := _Server(f"crypte_{name}", root / name, token))
            stack.callback(server.wait_for_stop)
        for server in servers:
            stack.callback(server.process.terminate)
        analytics, csp = servers
        csp_url = csp.configure(ports[1], secret_file=None)
        analytics_url = analytics.configure(ports[0], csp_url=csp_url, scheduler=None)
        yield Profile(
            analytics_url=analytics_url,
            csp_url=csp_url,
            token=analytics.token,
            csp_token=csp.token,
            receipts_dir=root.resolve() / "receipts",
        )
