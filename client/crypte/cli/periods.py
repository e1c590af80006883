"""The commands under `crypte dataset` that open and drop periods, and revise the schema."""

from pathlib import Path
from typing import Annotated

import typer

import crypte
from crypte.answers.text_tables import printable
from crypte.cli.common import DatasetArgument, Format, FormatOption, Yes, note, show
lazy from crypte.files import load_schema
lazy from crypte.revisions import additions
lazy from crypte_common.accounting.budget import Budget, plain
lazy from crypte_common.wire.periods import Period

PeriodArgument = Annotated[str, typer.Argument(help="The period's name.", show_default=False)]
DatesOption = Annotated[
    tuple[str, str] | None,
    typer.Option(metavar="FIRST LAST", help="The period's days, such as 2026-01-01 2026-03-31."),
]
DateColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column that must lie within --dates.")
]


def periods(name: DatasetArgument, form: FormatOption = Format.table) -> None:
    """List a dataset's periods, each with its state, dates and budget."""
    with crypte.connect() as client:
        info = client.dataset(name).info()
    rows = [
        (each.name, each.state, *_dates(each), *each.budget.model_dump(mode="json").values())
        for each in info.periods
    ]
    columns = ["period", "state", "date_column", "first", "last", "total", "spent", "remaining"]
    show(columns, rows, form)
    if not rows:
        note(f"{name} was made without periods.")
    note_lifetime(info.lifetime)


def open_period(
    name: DatasetArgument,
    period: PeriodArgument,
    dates: DatesOption = None,
    date_column: DateColumn = None,
    gaussian: Annotated[
        bool, typer.Option("--gaussian", help="Open Gaussian noise, which costs budget.")
    ] = False,
) -> None:
    """Start a period with fresh keys and a fresh budget, as the CSP's operator."""
    with crypte.connect() as client:
        dataset = client.dataset(name)
        dataset.open_period(period, dates=dates, date_column=date_column, gaussian=gaussian)
        info = dataset.info()
    own = info.period(period)
    left = plain(own.budget.remaining)
    note(f"Opened {period}, with epsilon {left} to spend and the key {own.key_fingerprint}.")
    note_dates(own)
    note_lifetime(info.lifetime)


def drop_period(name: DatasetArgument, period: PeriodArgument, yes: Yes = False) -> None:
    """Destroy a period's keys and rows, as the CSP's operator. Its ledger stays."""
    with crypte.connect() as client:
        dataset = client.dataset(name)
        if not yes:
            dataset.info().period(period)  # a wrong name is worth no question
            typer.confirm(f"Drop the period {period} of {name} and its rows for good?", abort=True)
        dataset.drop_period(period)
    note(f"The keys of {period} are destroyed, and its uploads cannot be read. Its ledger stays.")


def revise(
    name: DatasetArgument,
    schema: Annotated[Path, typer.Argument(help="The whole new schema.", show_default=False)],
) -> None:
    """Add columns, values, aliases, views or wider bounds, as the CSP's operator."""
    new = load_schema(schema)
    with crypte.connect() as client:
        old = client.dataset(name).info().definition
        client.dataset(name).revise(new)
    if new.fingerprint == old.fingerprint:
        note(f"{name} has this schema already.")
        return
    for line in additions(old, new):
        print(printable(line))
    note(f"Revised {name}. Owners must accept the new terms before their next upload.")


def note_dates(period: Period) -> None:
    if dates := period.dates:
        note(f"In owners' files, {dates.column} must lie from {dates.first} to {dates.last}.")


def note_lifetime(lifetime: Budget | None) -> None:
    if lifetime:
        spent, total, left = map(plain, (lifetime.spent, lifetime.total, lifetime.remaining))
        note(f"The lifetime budget, over all periods: {spent} of {total} is spent, {left} is left.")


def _dates(period: Period) -> tuple[str | None, ...]:
    dates = period.dates
    return (dates.column, str(dates.first), str(dates.last)) if dates else (None, None, None)
