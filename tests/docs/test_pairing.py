"""The steps on the operator's page, with a stand-in for `docker` that runs processes."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import yaml

import crypte
from tests.docs.test_docs import blocks
from tests.support.cli import bare_environment
from tests.support.data import PEOPLE, people

ROOT = Path(__file__).parents[2]
PORTS = {"csp": "8001", "analytics": "8000"}
DOCKER = """#!/bin/sh -e
. ./.env
export {variables}
case "$2" in
up) : >log; {command} >log 2>&1 &
    echo $! >pid
    until grep -q https:// log; do kill -0 $!; sleep 0.05; done
    python {health};;
exec) shift 4; "$@";;
run) shift 5; "$@";;
esac
"""


def test_two_operators_pair_and_invite_an_owner(tmp_path):
    with ExitStack() as stack:
        held = {n: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for n in PORTS}
        ports = {name: str(each.getsockname()[1]) for name, each in held.items()}

    def on_loopback(text):
        for name, port in PORTS.items():
            text = text.replace(f":{port}", f":{ports[name]}").replace(f'"{port}"', ports[name])
            text = text.replace(f"{name}.example.org", "127.0.0.1")
        return text.replace("0.0.0.0", "127.0.0.1").replace("/state", "state")

    def run(name, script):
        env = bare_environment(tmp_path / name)
        command = ["sh", "-ec", on_loopback(script)]
        return subprocess.check_output(command, cwd=tmp_path / name, env=env, text=True)

    for name in PORTS:
        service = yaml.safe_load((ROOT / "deploy" / name / "compose.yml").read_text())["services"][
            name
        ]
        script = DOCKER.format(
            variables=" ".join(f'{key}="{value}"' for key, value in service["environment"].items()),
            command=" ".join(service["command"]),
            health="HEALTH " + service["healthcheck"]["test"][-1],
        )
        (docker := tmp_path / name / "docker").parent.mkdir()
        docker.write_text(on_loopback(script).replace("HEALTH", f"'{ROOT}/deploy/health.py'"))
        docker.chmod(0o700)

    at_csp, at_analytics, inviting, *_ = blocks((ROOT / "docs/operations.md").read_text(), "sh")
    try:
        published = run("csp", at_csp).strip()
        for sent in ("csp.crt", "credential"):
            shutil.copy(tmp_path / "csp" / sent, tmp_path / "analytics")
        assert run("analytics", at_analytics).strip() == published
        assert len(published) == 95
        with crypte.connect(
            csp_url=f"https://127.0.0.1:{ports['csp']}",
            csp_ca=tmp_path / "csp" / "csp.crt",
            csp_token=run("csp", "docker compose exec -T csp crypte-csp token").strip(),
        ) as operator:
            operator.create_dataset("people", PEOPLE, budget=1, key_bits=2048)
        assert published in run("analytics", inviting)
        with crypte.connect(shutil.move(tmp_path / "analytics" / "ann.toml", tmp_path)) as owner:
            assert owner.dataset("people").upload(people(3)).owner == "ann"
    finally:
        for pid in tmp_path.glob("*/pid"):
            os.kill(int(pid.read_text()), signal.SIGTERM)
