"""Loading a server's modules, which takes a fifth longer while the collector looks on."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # nor need later collections look at any of it
        gc.enable()
