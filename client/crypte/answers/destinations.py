"""Where a release or a plot goes, and whether it can, which must be known before the charge."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from crypte.files import using_file
from crypte_common.errors import InvalidInput

METHODS = "methods"

Form = Literal["page", "workbook", "folder"]

_FORMS: dict[str, Form] = {".html": "page", ".htm": "page", ".xlsx": "workbook"}
_LIKE_A_FILE = re.compile(r"\.([a-z]{2,4}|jsonl|parquet)")


def form_of(path: Path) -> Form:
    if (suffix := path.suffix.lower()) in _FORMS:
        return _FORMS[suffix]
    with using_file(path):
        if _LIKE_A_FILE.fullmatch(suffix) and not path.is_dir():
            raise InvalidInput(
                f"A release cannot be saved as {suffix}. Name an .html or .xlsx file, or a folder "
                "for CSV files. If this name is meant for a folder, make it first."
            )
    return "folder"


def check_plot_format(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InvalidInput("A plot's file must end in .png, .svg or .pdf.")


def check_destination(path: Path, tables: Iterable[str]) -> None:
    """By trying it, and leaving nothing behind."""
    if form_of(path) != "folder":
        check_writable(path)
        return
    with using_file(path), ExitStack() as made:
        for folder in reversed((path, *path.parents)):
            if not folder.is_dir():
                folder.mkdir()
                made.callback(folder.rmdir)
        for file in folder_files(path, tables):
            check_writable(file)


def check_writable(path: Path) -> None:
    with using_file(path):
        existed = path.exists()
        path.open("ab").close()
        if not existed:
            path.resolve().unlink()


def folder_files(folder: Path, tables: Iterable[str]) -> list[Path]:
    """The methods note, and then each table."""
    return [folder / f"{METHODS}.txt", *(folder / f"{name}.csv" for name in file_names(tables))]


def file_names(tables: Iterable[str]) -> list[str]:
    """Safe for a file and for a sheet, and distinct even where letter case does not count."""
    taken, found = {METHODS, "history"}, []
    for number, name in enumerate(tables, 1):
        safe = re.sub(r"[^\w -]", "_", name)[:24].strip() or "table"
        while safe.casefold() in taken:
            safe = f"{safe[:24]}_{(number := number + 1)}"
        taken.add(safe.casefold())
        found.append(safe)
    return found
