"""A command as a process of its own, forked from one that has its modules loaded.

Loading them takes a second, and the tests start servers by the dozen. This offers as much of
`subprocess` as they use.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

from tests.support.waiting import PATIENCE

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "crypte_analytics.app",
        "crypte_common.server.commands",
        "crypte_csp.app",
        "httpcore",
        "psycopg",
        "pytest",  # the parent's main module, which each child loads again
        "uvloop",
        "websockets.server",
    ]
)


class Forked:
    """In place of `Popen`, for `python -m` with piped stdin and stdout, and stderr in a file."""

    def __init__(self, command, stderr, cwd=None, env=None, **_):
        package, *arguments = map(str, command[command.index("-m") + 1 :])
        (its_stdin, stdin), (stdout, its_stdout) = (_CONTEXT.Pipe(duplex=False) for _ in range(2))
        with its_stdin, stdin, stdout, its_stdout:
            where = its_stdin, its_stdout, stderr.name, cwd or Path.cwd(), env or dict(os.environ)
            self._process = _CONTEXT.Process(target=_run, args=(package, arguments, *where))
            self._process.start()
            self.stdin = os.fdopen(os.dup(stdin.fileno()), "wb")
            self.stdout = os.fdopen(os.dup(stdout.fileno()), "rb")
        self.pid, self.kill = self._process.pid, self._process.kill
        self.terminate, self.wait = self._process.terminate, self._process.join

    @property
    def returncode(self):
        return self._process.exitcode

    def communicate(self, timeout=PATIENCE):
        watchdog = threading.Timer(timeout, self.kill)
        watchdog.daemon = True  # or Ctrl-C would wait for it
        watchdog.start()
        self.stdin.close()
        with self.stdout:
            printed = self.stdout.read()
        self.wait()
        watchdog.cancel()
        return printed, None


def run_forked(package, arguments, env):
    with tempfile.NamedTemporaryFile("r") as log:
        process = Forked(["-m", package, *arguments], stderr=log, env=env)
        printed = process.communicate()[0].decode()
        return subprocess.CompletedProcess(arguments, process.returncode, printed, log.read())


def fork_local_servers(monkeypatch):
    forking = SimpleNamespace(**vars(subprocess) | {"Popen": Forked})
    monkeypatch.setattr("crypte.sandbox.servers.subprocess", forking)


def _run(package, arguments, stdin, stdout, log, cwd, env):
    with stdin, stdout, Path(log).open("ab") as stderr:
        for number, source in enumerate((stdin, stdout, stderr)):
            os.dup2(source.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.stdin, sys.argv, tempfile.tempdir = os.fdopen(0), [package, *arguments], None
    runpy.run_module(package, run_name="__main__")
