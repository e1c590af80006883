"""The cluster's compose file as text, and its commands replayed as processes with TLS."""

import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

import crypte
from benchmarks.harness import PROGRAMS, schema_of, table
from tests.support.cli import bare_environment
from tests.support.data import EXACT

ROOT = Path(__file__).parents[2]
COMPOSE = yaml.safe_load((ROOT / "deploy" / "cluster" / "compose.yml").read_text())
SERVICES = COMPOSE["services"]
CSP_SIDE = {name for name in SERVICES if name.startswith("csp")}


def volumes(names):
    return {mount.split(":")[0] for name in names for mount in SERVICES[name]["volumes"]}


def networks(names):
    return {network for name in names for network in SERVICES[name].get("networks", ())}


def test_the_two_sides_share_only_the_pairing_volume_and_one_network():
    others = SERVICES.keys() - CSP_SIDE
    assert volumes(CSP_SIDE) & volumes(others) == {"pairing"}
    assert networks(CSP_SIDE) & networks(others) == {"between"}
    assert volumes(SERVICES) == COMPOSE["volumes"].keys()
    assert networks(["scheduler"]) == {"cluster"}
    assert all(mount.endswith(":ro") for mount in SERVICES["worker"]["volumes"])


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_is_confined(name):
    service = SERVICES[name]
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
    if name.endswith("database"):
        assert service["network_mode"] == "none"
        return
    assert service["extends"] == {"file": "../server.yml", "service": "server"}
    assert (
        "dask"
        in (ROOT / f"requirements/{service['build']['args']['REQUIREMENTS']}.txt").read_text()
    )
    owned = (ROOT / "Dockerfile").read_text().partition("-m 700 ")[2].splitlines()[0].split()
    assert {mount.split(":")[1] for mount in service["volumes"]} - {"/socket"} <= set(owned)


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_has_a_health_check_for_up_to_wait_on(name):
    assert SERVICES[name]["healthcheck"]["test"][0] == "CMD"
    assert "disable" not in SERVICES[name]["healthcheck"]


def test_the_image_can_reach_s3():
    assert "\ns3fs==" in (ROOT / "requirements" / "cluster.txt").read_text()


def is_worker_healthy(scheduler_port):
    written = urlsplit(SERVICES["worker"]["environment"]["CRYPTE_ANALYTICS_SCHEDULER"]).port
    _, *command = SERVICES["worker"]["healthcheck"]["test"]
    command = [word.replace(f"{written:04X}", f"{scheduler_port:04X}") for word in command]
    return subprocess.run(command).returncode == 0


@pytest.mark.slow
def test_its_commands_answer_a_scan_over_tls(tmp_path, shared_database):
    """One of each: the other replicas and workers have the same commands and settings."""
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
        csp, absent, analytics, scheduler = (each.getsockname()[1] for each in held)
    stand_ins = {
        "0.0.0.0": "127.0.0.1",
        "8001": csp,
        "8000": analytics,
        "tls://scheduler:8786": f"tls://127.0.0.1:{scheduler}",
        "https://csp:8001,https://csp-2:8001": f"https://127.0.0.1:{absent},https://127.0.0.1:{csp}",
    }
    variables = {}

    def launch(name):
        mounts = (mount.split(":") for mount in SERVICES[name]["volumes"])
        own = stand_ins | {target: tmp_path / volume for volume, target, *_ in mounts}
        own["postgresql://crypte@/crypte?host=/socket"] = shared_database() or ""
        variables[name] = {k: str(own.get(v, v)) for k, v in SERVICES[name]["environment"].items()}
        variables[name] |= bare_environment()
        process = subprocess.Popen(
            SERVICES[name]["command"], env=variables[name], stdout=subprocess.PIPE, text=True
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    def token(name):
        command = [f"crypte-{name}", "token"]
        return subprocess.Popen(command, env=variables[name], stdout=subprocess.PIPE, text=True)

    with ExitStack() as stack:
        for stage in (("csp", "scheduler"), ("worker", "analytics")):
            assert not is_worker_healthy(scheduler)
            processes = list(map(launch, stage))
            assert all("127.0.0.1" in process.stdout.readline() for process in processes)
        assert is_worker_healthy(scheduler)
        tokens = [each.communicate()[0].strip() for each in (token("analytics"), token("csp"))]
        profile = crypte.Profile(
            analytics_url=f"https://127.0.0.1:{analytics}",
            csp_url=f"https://127.0.0.1:{csp}",
            token=tokens[0],
            csp_token=tokens[1],
            analytics_ca=tmp_path / "analytics" / "tls.crt",
            csp_ca=tmp_path / "csp" / "tls.crt",
        )
        client, rows = stack.enter_context(crypte.connect(profile)), table(70_000)
        client.create_dataset("t", schema_of(), budget=EXACT, key_bits=2048).upload(rows)
        expected = sum((r["age"], r["sex"], r["country"]) == (30, 1, 7) for r in rows.to_pylist())
        assert client.sql(PROGRAMS["P5"].format("t"), epsilon=EXACT).value == expected
        assert len(list((tmp_path / "analytics-rows").iterdir())) == 4
        processes[0].terminate()
        assert processes[0].wait() == 0
