"""Checks the container files, and replays them as processes on loopback: no engine is needed."""

import asyncio
import http.client
import os
import re
import shlex
import socket
import ssl
import stat
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

import crypte
import crypte_analytics.__main__
import crypte_analytics.app
import crypte_csp.__main__
import crypte_csp.app
from crypte_common.server import tls
from crypte_common.server.access import TokenStore
from crypte_common.wire.tokens import new_token
from tests.support.cli import bare_environment
from tests.support.data import EXACT, PEOPLE, people

ROOT = Path(__file__).parents[2]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]
INSTRUCTIONS = (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
MAINS = {"csp": crypte_csp.__main__.main, "analytics": crypte_analytics.__main__.main}
ROWS = people(30)
COUNT_MEN = "SELECT COUNT(*) FROM people WHERE sex = 'Male'"
MEN = sum(row["sex"] == "Male" for row in ROWS)

each_service = pytest.mark.parametrize("name", SERVICES)


def setting(name, key):
    return f"CRYPTE_{name.upper()}_{key}"


def inner_port(name):
    return SERVICES[name]["environment"][setting(name, "PORT")]


def mounts(name):
    return [mount.split(":") for mount in SERVICES[name]["volumes"]]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


class Replay:
    """The compose file, with folders for volumes and free loopback ports for its network."""

    def __init__(self, folder):
        self.folder, self._processes = folder, []
        for volume in COMPOSE["volumes"]:
            (folder / volume).mkdir(mode=0o700)
        with ExitStack() as stack:
            held = {
                n: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for n in SERVICES
            }
            self.ports = {name: each.getsockname()[1] for name, each in held.items()}

    def environment(self, name):
        stand_ins = {"0.0.0.0": "127.0.0.1", inner_port(name): str(self.ports[name])}
        stand_ins |= {target: str(self.folder / volume) for volume, target, *_ in mounts(name)}
        stand_ins[f"https://csp:{inner_port('csp')}"] = f"https://127.0.0.1:{self.ports['csp']}"
        given = {k: stand_ins.get(v, v) for k, v in SERVICES[name]["environment"].items()}
        assert given[setting(name, "HOST")] == "127.0.0.1"
        assert all("//127.0.0.1:" in value for value in given.values() if "//" in value)
        return given | bare_environment()

    def check_health(self, name, **overrides):
        form, *command = SERVICES[name]["healthcheck"]["test"]
        assert form == "CMD"
        installed = re.search(r"install -m 644 (\S+) (\S+)", "\n".join(INSTRUCTIONS))
        command[command.index(installed[2])] = ROOT / installed[1]
        environment = self.environment(name) | overrides
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)

    def up(self):
        for name in sorted(SERVICES, key=lambda name: "depends_on" in SERVICES[name]):
            with self.log(name).open("ab") as log:
                process = subprocess.Popen(
                    SERVICES[name]["command"],
                    env=self.environment(name),
                    cwd=self.folder,
                    umask=0o022,
                    stdout=log,
                    stderr=log,
                )
            self._processes.append(process)
            deadline = time.monotonic() + 120
            while self.check_health(name).returncode:
                assert process.poll() is None, self.log(name).read_text()
                assert time.monotonic() < deadline, self.log(name).read_text()
                time.sleep(0.4)

    def down(self):
        while self._processes:
            process = self._processes.pop()
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()

    def log(self, name):
        return self.folder / f"{name}.log"

    def docker_script(self):
        """Stands in for the two `docker compose` commands that profile.sh uses."""
        cases = []
        for name in SERVICES:
            variables = shlex.join(f"{k}={v}" for k, v in self.environment(name).items())
            cases += [
                f'"compose port {name} {inner_port(name)}") echo 127.0.0.1:{self.ports[name]};;',
                f'"compose exec -T {name} "*) shift 4; exec env -i {variables} "$@";;',
            ]
        return "\n".join(['case "$*" in', *cases, "*) exit 2;;", "esac"])


def run_profile_script(folder, docker_script):
    docker = folder / "docker"
    docker.write_text(f"#!/bin/sh\n{docker_script}\n")
    docker.chmod(0o700)
    return subprocess.run(
        [ROOT / "deploy" / "profile.sh", "the profile"],
        env={"PATH": f"{folder}{os.pathsep}{os.defpath}"},
        cwd=folder,
        umask=0o022,
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    replay = Replay(tmp_path_factory.mktemp("compose"))
    try:
        replay.up()
        yield replay
    finally:
        replay.down()


@pytest.fixture(scope="module")
def profile(replay):
    """The path that profile.sh prints, for servers that hold the dataset `people`."""
    done = run_profile_script(replay.folder, replay.docker_script())
    assert done.returncode == 0, done.stderr
    path = Path(done.stdout.strip())
    with crypte.connect(path, receipts_dir=replay.folder / "receipts") as client:
        client.create_dataset("people", PEOPLE, budget=100 * EXACT, key_bits=2048).upload(ROWS)
    return path


@pytest.fixture
def no_network(monkeypatch):
    """Fails the test at the first step towards a socket."""

    def refuse(*arguments, **_):
        pytest.fail(f"The network was used: {arguments}")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    for method in ("bind", "connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, method, refuse)


@pytest.fixture
def run_command(monkeypatch, tmp_path, capsys, no_network):
    """Runs a server's command in this process. Returns its output, or else its error."""

    def run(name, command, **settings):
        fixed = {"STATE_DIR": tmp_path / name, "PAIRING_DIR": tmp_path / "pairing", "PORT": 0}
        with monkeypatch.context() as patch:
            for key, value in (fixed | {"CSP_URL": "https://csp.invalid"} | settings).items():
                patch.setenv(setting(name, key), str(value))
            patch.setattr(sys, "argv", [name, command])
            patch.setattr(os, "umask", lambda _: 0)
            with pytest.raises(SystemExit) as stop:
                MAINS[name]()
        return stop.value.code or capsys.readouterr().out

    return run


def csp_settings(folder, **settings):
    return crypte_csp.app.Settings(state_dir=folder, pairing_dir=folder / "pairing", **settings)


def test_the_image_runs_as_the_owner_of_its_mount_points_and_not_as_root():
    last_stage = "\n".join(INSTRUCTIONS).rpartition("FROM ")[2]
    uid, user = re.search(r"useradd --uid ([1-9]\d*) .*?(\w+) +&&", last_stage).groups()
    assert INSTRUCTIONS[-1] == f"USER {uid}:{uid}"
    owned = re.search(rf"install -d -o {user} -g {user} -m 700 (.*)", last_stage)[1].split()
    assert set(owned) >= {target for name in SERVICES for _, target, *_ in mounts(name)}


def test_the_image_installs_locked_versions_only():
    installs = re.findall(r"pip install ([^&\n]*)", "\n".join(INSTRUCTIONS))
    assert [each.split("--no-deps")[1].strip() for each in installs] == [
        "-r requirements/$REQUIREMENTS.txt",
        ".",
    ]
    assert "ARG REQUIREMENTS=runtime" in INSTRUCTIONS
    lines = [line for file in ROOT.glob("requirements/*") for line in file.read_text().splitlines()]
    assert all("==" in line for line in lines if not line.startswith("#"))


def test_the_build_context_is_what_the_image_needs_and_no_more():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    patterns = [line for line in lines if not line.startswith("#")]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {
        *project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"],
        project["project"]["readme"],
        "pyproject.toml",
        "requirements/runtime.txt",
        "requirements/cluster.txt",
        "deploy/health.py",
    }
    assert patterns[0] == "*"
    assert {pattern[1:] for pattern in patterns if pattern.startswith("!")} == needed
    assert all((ROOT / path).exists() for path in needed)


@each_service
def test_a_service_is_confined_and_published_on_loopback_only(name):
    service = SERVICES[name]
    assert (ROOT / service["build"] / "Dockerfile").is_file()
    assert service["read_only"] is True
    assert service["cap_drop"] == ["ALL"]
    assert service["security_opt"] == ["no-new-privileges:true"]
    widening = {"user", "privileged", "cap_add", "network_mode", "pid", "ipc", "volumes_from"}
    assert not widening & service.keys()
    port = inner_port(name)
    assert service["ports"] == [f"127.0.0.1:${{{name.upper()}_PORT:-{port}}}:{port}"]
    assert service["environment"][setting(name, "HOST")] == "0.0.0.0"


def test_the_servers_share_only_the_pairing_volume_which_the_csp_fills_first():
    assert mounts("csp") == [["csp", "/state"], ["pairing", "/pairing"]]
    assert mounts("analytics") == [["analytics", "/state"], ["pairing", "/pairing", "ro"]]
    assert SERVICES["analytics"]["depends_on"] == {
        "csp": {"condition": "service_healthy", "restart": True}
    }


@pytest.mark.parametrize(
    ("name", "app"), [("csp", crypte_csp.app), ("analytics", crypte_analytics.app)]
)
def test_compose_sets_real_settings_and_no_secret(name, app):
    known = {setting(name, field.upper()) for field in app.Settings.model_fields}
    allowed = known - {setting(name, "OPERATOR_TOKEN")} | {"no_proxy"}
    assert SERVICES[name]["environment"].keys() <= allowed
    assert app.Settings.model_fields["operator_token"].default is None


def test_a_new_csp_knows_one_token_which_is_the_random_credential(tmp_path, replay):
    settings = csp_settings(tmp_path)
    crypte_csp.app.create_app(settings)
    tokens = TokenStore(crypte_csp.app.open_database(settings)).all()
    assert [token.role for token in tokens] == ["analytics"]
    other = replay.folder / "pairing" / "credential"
    assert settings.credential_file.read_text() != other.read_text()


def test_the_servers_know_only_the_tokens_that_were_asked_for(replay, profile):
    with crypte.connect(profile) as client:
        assert [token.role for token in client.tokens()].count("operator") == 1
        secrets = client.profile.token, client.profile.csp_token
    with crypte.connect(profile, token=secrets[1], csp_token=new_token()) as stranger:
        for call in (stranger.tokens, stranger.datasets):
            with pytest.raises(crypte.Unauthenticated):
                call()
    logs = "".join(replay.log(name).read_text() for name in SERVICES)
    assert not any(secret in logs for secret in secrets)


@pytest.mark.parametrize("noise", ["joint", "independent"])
def test_an_analyst_gets_answers_over_tls(profile, monkeypatch, noise):
    monkeypatch.setenv("CRYPTE_PROFILE", str(profile))
    with crypte.connect() as operator:
        token = operator.create_token("ana", "analyst", ["people"]).token
    with crypte.connect(token=token, csp_token=None) as analyst:
        assert analyst.analytics_url.startswith("https://")
        assert analyst.csp_url.startswith("https://")
        assert analyst.sql(COUNT_MEN, epsilon=EXACT, noise=noise).value == MEN
        assert [info.name for info in analyst.datasets()] == ["people"]


def test_rows_budget_tokens_and_certificates_survive_a_restart(replay, profile):
    with crypte.connect(profile) as client:
        noisy = client.sql(COUNT_MEN, epsilon="0.001", query_id="before-restart").value
        remaining = client.dataset("people").budget().remaining
    replay.down()
    assert replay.check_health("csp").returncode == 1
    replay.up()
    with crypte.connect(profile) as client:
        assert client.sql(COUNT_MEN, epsilon="0.001", query_id="before-restart").value == noisy
        assert client.dataset("people").budget().remaining == remaining
        assert client.sql(COUNT_MEN, epsilon=EXACT).value == MEN
    assert r"\"WebSocket /v1/rounds\" [accepted]" in replay.log("csp").read_text()


def test_state_and_profile_are_private(replay, profile):
    folders = [profile.parent, *(replay.folder / volume for volume in COMPOSE["volumes"])]
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    assert {"profile.toml", "tls.key", "csp.db", "analytics.db"} <= {file.name for file in files}
    assert {mode(file) for file in files} == {0o600}
    assert mode(profile.parent) == 0o700
    pairing = replay.folder / "pairing"
    assert {file.name for file in pairing.iterdir()} == {"credential", "csp.crt"}
    assert "/crypte-profile/" in (ROOT / ".gitignore").read_text().splitlines()


def test_the_paired_certificate_is_valid_for_the_name_that_the_as_calls(replay):
    url = SERVICES["analytics"]["environment"]["CRYPTE_ANALYTICS_CSP_URL"]
    assert url == f"https://csp:{inner_port('csp')}"
    context = ssl.create_default_context(cafile=replay.folder / "pairing" / "csp.crt")
    with (
        socket.create_connection(("127.0.0.1", replay.ports["csp"])) as plain,
        context.wrap_socket(plain, server_hostname="csp") as secure,
    ):
        assert ("DNS", "csp") in secure.getpeercert()["subjectAltName"]


@each_service
def test_a_server_with_tls_does_not_answer_plain_http(replay, name):
    connection = http.client.HTTPConnection("127.0.0.1", replay.ports[name], timeout=30)
    connection.request("GET", "/health")
    with pytest.raises((ConnectionError, http.client.BadStatusLine)):
        connection.getresponse()


def test_the_health_check_refuses_a_wrong_certificate(replay):
    wrong = str(replay.folder / "analytics" / "tls.crt")
    done = replay.check_health("csp", CRYPTE_CSP_TLS_CERTIFICATE=wrong)
    assert done.returncode == 1
    assert "CERTIFICATE_VERIFY_FAILED" in done.stderr


def test_the_client_refuses_a_wrong_certificate(profile):
    swapped = {"analytics_ca": profile.with_name("csp.crt"), "csp_ca": None}
    with crypte.connect(profile, **swapped) as client:
        with pytest.raises(crypte.CrypteError, match="CERTIFICATE_VERIFY_FAILED"):
            client.create_token("ana", "analyst", ["people"])
        with pytest.raises(crypte.CrypteError, match="CERTIFICATE_VERIFY_FAILED"):
            client.create_dataset("other", PEOPLE, budget=1)


@pytest.mark.parametrize(("key", "call"), [("analytics_url", "tokens"), ("csp_url", "datasets")])
def test_the_client_refuses_plain_http_off_loopback_before_connecting(no_network, key, call):
    with (
        pytest.raises(crypte.InvalidInput, match="must start with https://"),
        crypte.connect(token=new_token(), **{key: "http://crypte.invalid"}) as client,
    ):
        getattr(client, call)()


@each_service
@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"HOST": "0.0.0.0"}, "needs TLS"),
        ({"HOST": "::"}, "needs TLS"),
        ({"HOST": "crypte.invalid", "TLS_NAMES": " , "}, "needs TLS"),
        ({"TLS_KEY": "tls.key"}, "or neither"),
        ({"TLS_NAMES": "bücher.invalid"}, "ASCII"),
        ({"PORT": 70000}, "0 to 65535"),
        ({"OPERATOR_TOKEN": "guessable"}, "operator_token"),
    ],
)
def test_a_server_refuses_bad_settings_before_binding(run_command, name, settings, complaint):
    error = run_command(name, "serve", **settings)
    assert complaint in error
    assert "guessable" not in error


def test_an_own_certificate_must_match_its_key_and_not_contain_it(run_command, tmp_path):
    certificate, key = tls.identity(csp_settings(tmp_path / "one", tls_names="localhost"))
    _, other_key = tls.identity(csp_settings(tmp_path / "other", tls_names="localhost"))
    both = tmp_path / "both.pem"
    both.write_text(certificate.read_text() + key.read_text())

    def run(command, certificate, key):
        return run_command("csp", command, TLS_CERTIFICATE=certificate, TLS_KEY=key)

    assert run("certificate", certificate, key) == certificate.read_text()
    assert "its unencrypted key" in run("serve", certificate, other_key)
    for command in ("serve", "certificate"):
        assert "holds a private key" in run(command, both, both)


@pytest.mark.parametrize("cause", ["expiry", "names", "lost key", "cut short"])
def test_a_start_renews_a_certificate_that_cannot_serve(tmp_path, monkeypatch, cause):
    with monkeypatch.context() as patch:
        if cause == "expiry":
            patch.setattr(tls, "_LIFETIME", timedelta(hours=1))  # counted from yesterday
        names = "old.invalid" if cause == "names" else "localhost"
        certificate, key = tls.identity(csp_settings(tmp_path, tls_names=names))
    if cause == "lost key":
        key.unlink()
    if cause == "cut short":
        certificate.write_text(certificate.read_text()[:100])
    old = certificate.read_text()
    settings = csp_settings(tmp_path, tls_names="localhost")
    renewed = tls.identity(settings)[0].read_text()
    assert renewed != old
    assert tls.identity(settings)[0].read_text() == renewed


def test_printing_a_certificate_never_replaces_it(run_command):
    first = run_command("csp", "certificate", TLS_NAMES="localhost")
    assert first.startswith("-----BEGIN CERTIFICATE-----")
    assert run_command("csp", "certificate", TLS_NAMES="other.invalid") == first


def test_a_new_operator_token_revokes_the_one_before(run_command, tmp_path):
    old, new = (run_command("csp", "token").strip() for _ in range(2))
    tokens = TokenStore(crypte_csp.app.open_database(csp_settings(tmp_path / "csp")))
    assert asyncio.run(tokens.authenticate(f"Bearer {new}")).role == "operator"
    with pytest.raises(crypte.Unauthenticated):
        asyncio.run(tokens.authenticate(f"Bearer {old}"))


def test_the_profile_script_keeps_the_old_profile_when_a_server_is_down(tmp_path):
    old = tmp_path / "the profile" / "profile.toml"
    old.parent.mkdir()
    old.write_text("old")
    done = run_profile_script(tmp_path, 'echo "$*" >&2; [ "$2 $4" != "exec csp" ]')
    assert done.returncode == 1
    assert "token" not in done.stderr
    assert old.read_text() == "old"
