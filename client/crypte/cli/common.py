"""Options and output that the commands share. Users' text stays text in all of it."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress

from crypte.answers.text_tables import printable, text_table
from crypte_common.version import VersionOption
lazy from crypte.connection.profile import use_only
lazy from crypte_common.model import Model
lazy from crypte_common.spreadsheets import write_csv
lazy from crypte_common.wire.datasets import StoredUpload


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


DatasetArgument = Annotated[str, typer.Argument(help="The dataset's name.", show_default=False)]
FormatOption = Annotated[Format, typer.Option("--format", "-f", help="How to print the result.")]
PeriodOption = Annotated[
    str | None, typer.Option("--period", metavar="NAME", help="Which, if several are open.")
]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]


def new_app(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # they could print an owner's rows
    )


def options(
    profile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of all CRYPTE_ variables.")
    ] = None,
    version: VersionOption = False,
) -> None:
    if profile:
        use_only(profile)


def note(text: str) -> None:
    """Remarks go to stderr, which leaves stdout to the result."""
    print(printable(text), file=sys.stderr)


def show(columns: Sequence[str], rows: Sequence[Sequence[object]], form: Format) -> None:
    if form is Format.json:
        print(json.dumps([dict(zip(columns, row, strict=True)) for row in rows], default=str))
    elif form is Format.csv:
        write_csv(sys.stdout, columns, rows)
    else:
        print(text_table(columns, rows))


def show_models(models: Sequence[Model], columns: list[str], form: Format) -> None:
    dumped = (model.model_dump(mode="json") for model in models)
    show(columns, [[each[column] for column in columns] for each in dumped], form)


def with_period(columns: list[str], uploads: Sequence[StoredUpload]) -> list[str]:
    return [*columns, "period"] if any(upload.period for upload in uploads) else columns


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(label, total=1)
        yield lambda done: progress.update(task, completed=done)
