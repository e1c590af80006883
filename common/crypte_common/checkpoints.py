"""Lets work in a thread give way to others, and end with its request."""

from collections.abc import Callable
from contextvars import ContextVar

at_checkpoints: ContextVar[Callable[[], None]] = ContextVar("at_checkpoints", default=lambda: None)


class Abandoned(Exception):
    """The request that this work was for has ended."""


def checkpoint() -> None:
    """For loops that can run long, where no lock is held and stopping leaves nothing half done."""
    at_checkpoints.get()()
