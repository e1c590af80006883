"""Runs the `crypte` command as a process."""

import os
import subprocess
import sys


def environment(profile):
    fields = profile.model_dump(mode="json", exclude_none=True) if profile else {}
    return os.environ | {f"CRYPTE_{key.upper()}": value for key, value in fields.items()}


def run_cli(profile, *arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "crypte", *map(str, arguments)],
        env=environment(profile),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == status, done.stderr
    return done
