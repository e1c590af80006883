"""Lets work in a thread give way to others, and end with its request."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

at_checkpoints: ContextVar[Callable[[], None]] = ContextVar("at_checkpoints", default=lambda: None)


class Abandoned(Exception):
    """The request that this work was for has ended."""


def checkpoint() -> None:
    """For loops that can run long, where no lock is held and stopping leaves nothing half done."""
    at_checkpoints.get()()


class cached_property(functools.cached_property[T]):
    """Python 3.11 gives it one lock for all instances, so one slow plan would hold up all."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        self.lock = nullcontext()
