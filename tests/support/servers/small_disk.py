"""A folder on a disk of a few megabytes: a tmpfs in a user namespace, which needs no privilege."""

import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.support.programs import lacking

_EXECUTE = """
import pickle, sqlite3, sys
uri, query, parameters = pickle.load(sys.stdin.buffer)
store = sqlite3.connect(uri, uri=True, isolation_level=None)
pickle.dump(store.execute(query, parameters).fetchall(), sys.stdout.buffer)
"""


class SmallDisk:
    """It outlives the servers on it. Only commands that start with `entrance` see it."""

    def __init__(self, folder, megabytes):
        folder.mkdir(mode=0o700, exist_ok=True)
        script = f'mount -t tmpfs -o size={megabytes}m,mode=700 small "$0" && echo up && exec cat'
        command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder]
        try:
            self._holder = subprocess.Popen(command, stdin=PIPE, stdout=PIPE)
        except FileNotFoundError:
            lacking("unshare")
        if not self._holder.stdout.readline():
            self.close()
            pytest.skip("this kernel allows no tmpfs in a user namespace")
        pid = self._holder.pid
        self.entrance = "nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials"
        self.view = Path(f"/proc/{pid}/root{folder}")  # the folder, as seen from outside

    @property
    def used(self):
        return sum(path.stat().st_size for path in self.view.rglob("*") if path.is_file())

    def fill(self):
        with suppress(OSError), (self.view / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(2**16))

    def free(self):
        (self.view / "filler").unlink(missing_ok=True)

    def execute(self, uri, query, parameters):
        """From inside, since SQLite resolves `view` to the empty folder under the mount."""
        command = [*self.entrance, sys.executable, "-I", "-c", _EXECUTE]
        given = pickle.dumps((uri, query, parameters))
        return pickle.loads(subprocess.run(command, input=given, stdout=PIPE, check=True).stdout)

    def close(self):
        self._holder.communicate()
