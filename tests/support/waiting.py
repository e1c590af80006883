"""Waiting for an event that sends no signal."""

import time

PATIENCE = 120  # seconds; only so that a broken test ends


def eventually(holds):
    deadline = time.monotonic() + PATIENCE
    while not (outcome := holds()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return outcome
