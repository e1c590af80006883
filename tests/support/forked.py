"""A server's command as a process of its own, forked from one that has its modules loaded.

Loading them takes a second, and the tests start servers by the dozen. This offers as much of
`subprocess.Popen` as they use.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile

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
    def __init__(self, package, arguments, log, cwd, env):
        (its_stdin, stdin), (stdout, its_stdout) = (_CONTEXT.Pipe(duplex=False) for _ in range(2))
        with its_stdin, stdin, stdout, its_stdout:
            where = its_stdin, its_stdout, log, cwd, env
            self._process = _CONTEXT.Process(target=_run, args=(package, arguments, *where))
            self._process.start()
            self.stdin = os.fdopen(os.dup(stdin.fileno()), "wb")
            self.stdout = os.fdopen(os.dup(stdout.fileno()), "rb")
        self.pid, self.kill = self._process.pid, self._process.kill
        self.terminate, self.wait = self._process.terminate, self._process.join

    @property
    def returncode(self):
        return self._process.exitcode


def _run(package, arguments, stdin, stdout, log, cwd, env):
    with stdin, stdout, log.open("ab") as stderr:
        for number, source in enumerate((stdin, stdout, stderr)):
            os.dup2(source.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.stdin, sys.argv, tempfile.tempdir = os.fdopen(0), [package, *arguments], None
    runpy.run_module(package, run_name="__main__")
