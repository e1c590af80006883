"""Tests that need a program such as PostgreSQL are skipped without it, except in CI."""

import os
import shutil

import pytest


def are_required():
    return os.environ.get("CRYPTE_TEST_PROGRAMS") == "required"


def installed(program):
    """Debian keeps servers in /usr/sbin, which is not on a user's PATH."""
    return shutil.which(program) or shutil.which(program, path="/usr/sbin") or lacking(program)


def lacking(program):
    (pytest.fail if are_required() else pytest.skip)(f"{program} is not installed")
