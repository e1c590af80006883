"""Tests that need PostgreSQL, nginx or Chromium are skipped without it, except in CI."""

import os

import pytest


def are_required():
    return os.environ.get("CRYPTE_TEST_PROGRAMS") == "required"


def lacking(program):
    (pytest.fail if are_required() else pytest.skip)(f"{program} is not installed")
