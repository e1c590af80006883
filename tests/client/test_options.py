"""`--version` and `--profile`."""

from importlib.metadata import version

import pytest

from crypte_common.wire.tokens import new_token
from tests.support.cli import bare_environment, run_cli, run_module


@pytest.mark.parametrize("package", ["crypte", "crypte_analytics", "crypte_csp"])
def test_version_needs_no_settings(package):
    done = run_module(package, ["--version"], bare_environment())
    assert (done.returncode, done.stdout) == (0, f"Crypte {version('crypte-dp')}\n")


def test_a_named_profile_stands_alone(client, tmp_path):
    client.profile.save(path := tmp_path / "profile.toml")
    ambient = client.profile.model_copy(update={"token": new_token()})
    assert "operator" in run_cli(ambient, "--profile", path, "token", "list").stdout
    absent = run_cli(client.profile, "--profile", tmp_path / "absent", "token", "list", status=1)
    assert "absent" in absent.stderr
