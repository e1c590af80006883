"""`crypte.local()` and `crypte up` keep what they should, and leave nothing else behind."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import crypte
from tests.support.cli import run_cli
from tests.support.data import EXACT, PEOPLE, people
from tests.support.waiting import PATIENCE, eventually

UP = ["-m", "crypte", "up", "state"]
LOCAL = [
    "-c",
    "import crypte, time; client = crypte.local(); print('up', flush=True); time.sleep(600)",
]


def server_pids(folder):
    logs = "".join(log.read_text() for log in folder.rglob("server.log"))
    return [int(pid) for pid in re.findall(r"Started server process \[(\d+)\]", logs)]


def is_running(pid):
    try:
        os.kill(pid, 0)
        # An orphan that has ended stays listed until init collects it.
        return not (Path("/proc/self").exists() and ") Z " in Path(f"/proc/{pid}/stat").read_text())
    except ProcessLookupError, FileNotFoundError:
        return False


@contextmanager
def parent_of_servers(arguments, folder):
    with subprocess.Popen(
        [sys.executable, *arguments],
        stdout=subprocess.PIPE,
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder)},
    ) as parent:
        try:
            assert parent.stdout.readline()
            assert eventually(lambda: len(server_pids(folder)) == 2)
            pids = server_pids(folder)
            assert all(map(is_running, pids))
            yield parent, pids
        finally:
            parent.kill()


@pytest.mark.parametrize("arguments", [LOCAL, UP], ids=["local", "up"])
def test_the_servers_end_when_their_parent_is_killed(tmp_path, arguments):
    with parent_of_servers(arguments, tmp_path) as (parent, pids):
        parent.kill()
        assert eventually(lambda: not any(map(is_running, pids)))


def test_up_stops_its_servers_before_it_ends(tmp_path):
    with parent_of_servers(UP, tmp_path) as (parent, pids):
        with crypte.connect(tmp_path / "state" / "profile.toml") as client:
            assert client.datasets() == []
        parent.send_signal(signal.SIGTERM)
        assert parent.wait(PATIENCE) == 0
        assert not any(map(is_running, pids))


def test_local_without_a_folder_leaves_no_process_and_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with crypte.local() as client:
        assert client.datasets() == []
        assert client.tokens()
        pids = server_pids(tmp_path)
    assert len(pids) == 2
    assert not any(map(is_running, pids))
    assert not list(tmp_path.iterdir())


def test_local_with_a_folder_keeps_its_state(tmp_path):
    scan = "SELECT COUNT(*) FROM kept WHERE sex = 'Male' AND country = 'Mexico'"
    with crypte.local(tmp_path) as client:
        dataset = client.create_dataset("kept", PEOPLE, budget=3 * EXACT, key_bits=2048)
        dataset.upload(people(3))
        token = client.create_token("ada", "analyst", ["kept"]).token
        answer = client.sql(scan, epsilon=0.001, query_id="asked")
        facts, old_operator = dataset.info(), client.profile.token

    with crypte.local(tmp_path) as client:
        assert client.sql(scan, epsilon=0.001, query_id="asked") == answer
        assert client.dataset("kept").info() == facts
        with crypte.connect(client.profile, token=token, csp_token=None) as analyst:
            assert analyst.sql(scan, epsilon=EXACT).value == 2
            assert analyst.sql("SELECT COUNT(*) FROM kept WHERE age < 22", epsilon=EXACT).value == 2
        with (
            crypte.connect(client.profile, token=old_operator) as stale,
            pytest.raises(crypte.Unauthenticated),
        ):
            stale.tokens()
    assert not any(map(is_running, server_pids(tmp_path)))


def test_a_second_start_on_a_folder_in_use_is_refused_and_harmless(tmp_path):
    with crypte.local(tmp_path) as client:
        tokens = client.tokens()
        with pytest.raises(crypte.Conflict, match="in use"), crypte.local(tmp_path) as second:
            second.tokens()
        assert client.tokens() == tokens


def test_a_server_that_cannot_start_takes_the_other_down(tmp_path):
    (tmp_path / "analytics" / "analytics.db").mkdir(parents=True)
    with pytest.raises(crypte.Unavailable, match="crypte_analytics did not start"):
        crypte.local(tmp_path)
    assert not any(map(is_running, server_pids(tmp_path)))


@contextmanager
def up(folder, *options):
    with subprocess.Popen(
        [sys.executable, *UP, *options], stdout=subprocess.PIPE, cwd=folder
    ) as run:
        try:
            assert run.stdout.readline()
            with crypte.connect(folder / "state" / "profile.toml") as client:
                yield client
        finally:
            run.terminate()


def test_up_keeps_its_addresses_and_tokens_until_one_is_revoked(tmp_path):
    with up(tmp_path) as client:
        first = client.profile
        invited = first.invitation(client.create_token("ada", "analyst", ["d"], ahead=True).token)
    with up(tmp_path) as client, crypte.connect(invited) as analyst:
        assert client.profile == first
        assert analyst.history() == analyst.datasets() == []
        [own] = (token for token in client.tokens() if token.role == "operator")
        client.revoke_token(own.id)
    with up(tmp_path) as client:
        assert (client.analytics_url, client.csp_url) == (first.analytics_url, first.csp_url)
        assert client.profile.token != first.token
        assert client.tokens()


def test_up_names_a_port_that_is_taken_and_can_move(tmp_path):
    with up(tmp_path) as client:
        first = client.profile
    port = int(first.csp_url.rpartition(":")[2])
    with socket.create_server(("127.0.0.1", port)):
        refusal = run_cli(None, "up", tmp_path / "state", status=1).stderr
        assert re.fullmatch(rf"Error: .*port {port}: .* in use.*--csp-port.*\n", refusal)
        with up(tmp_path, "--csp-port", "0") as client:
            assert client.profile == first.model_copy(update={"csp_url": client.csp_url})
            assert client.datasets() == []
