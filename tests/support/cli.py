"""Runs the `crypte` command, or a server's, as a process."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import PATIENCE


def environment(profile):
    fields = profile.model_dump(mode="json", exclude_none=True) if profile else {}
    return os.environ | {f"CRYPTE_{key.upper()}": value for key, value in fields.items()}


def bare_environment(*first_on_the_path):
    """No settings, only what finds the commands and the source that is under test."""
    folders = *first_on_the_path, Path(sys.executable).parent, os.defpath
    source = {"PYTHONPATH": os.environ["PYTHONPATH"]} if "PYTHONPATH" in os.environ else {}
    return source | {"PATH": os.pathsep.join(map(str, folders))}


def run_module(package, arguments, env):
    command = [sys.executable, "-P", "-m", package, *map(str, arguments)]
    return subprocess.run(
        command, env=env, input="", capture_output=True, text=True, timeout=PATIENCE
    )


def run_cli(profile, *arguments, status=0):
    done = run_module("crypte", arguments, environment(profile))
    assert done.returncode == status, done.stderr
    return done
