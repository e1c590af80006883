"""Putting a file in place so that a crash leaves all of it or none."""

import os
from pathlib import Path


def move_durably(draft: Path, path: Path) -> None:
    flush(draft)
    draft.replace(path)
    flush(path)


def flush(path: Path) -> None:
    """Wait until the file and its name are on disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
    if os.name == "posix":  # elsewhere a folder cannot be opened
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
