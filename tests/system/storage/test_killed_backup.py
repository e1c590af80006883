"""The next backup removes the draft of a killed one, and never that of a running one."""

import subprocess
import sys
from contextlib import closing
from subprocess import PIPE

from tests.support.cli import bare_environment
from tests.support.csp_store import CspStore, command


def test_a_draft_lasts_only_as_long_as_its_process(tmp_path):
    with closing(CspStore(tmp_path, None)) as store:
        store.execute("CREATE TABLE notes AS SELECT zeroblob(4000000) AS note")
    (own := tmp_path / ".draft-proposal").mkdir()

    def hidden():
        return set(tmp_path.glob(".*")) - {own}

    folders = {f"CRYPTE_CSP_{name}_DIR": str(tmp_path) for name in ("STATE", "PAIRING")}
    backup = [sys.executable, "-P", "-m", "crypte_csp", "backup", "-"]
    with subprocess.Popen(backup, env=bare_environment() | folders, stdout=PIPE) as stalled:
        assert stalled.stdout.read(6) == b"SQLite"  # and then it waits on the full pipe
        [draft] = hidden()
        command(store.settings, "backup", tmp_path / "first")
        assert hidden() == {draft}
        stalled.kill()
    assert hidden() == {draft}
    command(store.settings, "backup", tmp_path / "second")
    assert not hidden()
    assert own.exists()
