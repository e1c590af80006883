"""Runs the `crypte` command as a process."""

import os

from tests.support.forked import run_forked


def environment(profile):
    fields = profile.model_dump(mode="json", exclude_none=True) if profile else {}
    return os.environ | {f"CRYPTE_{key.upper()}": value for key, value in fields.items()}


def run_cli(profile, *arguments, status=0):
    done = run_forked("crypte", arguments, environment(profile))
    assert done.returncode == status, done.stderr
    return done
