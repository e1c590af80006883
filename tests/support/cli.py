"""Runs the `crypte` command, or a server's, as a process."""

import os
import subprocess
import sys

from tests.support.waiting import PATIENCE


def environment(profile):
    fields = profile.model_dump(mode="json", exclude_none=True) if profile else {}
    return os.environ | {f"CRYPTE_{key.upper()}": value for key, value in fields.items()}


def run_module(package, arguments, env):
    command = [sys.executable, "-P", "-m", package, *map(str, arguments)]
    return subprocess.run(
        command, env=env, input="", capture_output=True, text=True, timeout=PATIENCE
    )


def run_cli(profile, *arguments, status=0):
    done = run_module("crypte", arguments, environment(profile))
    assert done.returncode == status, done.stderr
    return done
