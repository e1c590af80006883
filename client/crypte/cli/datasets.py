"""The commands under `crypte dataset`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import crypte
from crypte.cli import periods
from crypte.cli.common import (
    DatasetArgument,
    Format,
    FormatOption,
    PeriodOption,
    Yes,
    new_app,
    note,
    progress_bar,
    show,
    show_models,
    with_period,
)
lazy from crypte.files import schema_as_toml

dataset = new_app("Create, inspect, revise, close and delete datasets and their periods.")


@dataset.command("create")
def create_dataset(
    name: DatasetArgument,
    schema: Annotated[Path, typer.Argument(help="A schema in TOML.", show_default=False)],
    budget: Annotated[
        str, typer.Option(metavar="NUMBER", help="Epsilon, for all time or for each period.")
    ],
    delta: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="For Gaussian noise and indexes.")
    ] = None,
    gaussian: Annotated[
        bool, typer.Option("--gaussian", help="Open Gaussian noise, which costs budget.")
    ] = False,
    key_bits: Annotated[Literal["2048", "3072", "4096"], typer.Option()] = "3072",
    period: Annotated[
        str | None, typer.Option(metavar="NAME", help="The first period, if there are to be any.")
    ] = None,
    lifetime_budget: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="A cap on the sum over all periods.")
    ] = None,
    dates: periods.DatesOption = None,
    date_column: periods.DateColumn = None,
) -> None:
    """Fix a dataset's schema and budget at the CSP, and generate its keys."""
    bits: Any = int(key_bits)
    with crypte.connect() as client:
        info = client.create_dataset(
            name,
            schema,
            budget=budget,
            delta=delta,
            gaussian=gaussian,
            key_bits=bits,
            period=period,
            lifetime_budget=lifetime_budget,
            dates=dates,
            date_column=date_column,
        ).info()
    first = f" and its period {period}" if period else ""
    note(f"Created {name}{first}, with the key {info.key_fingerprint}.")
    periods.note_dates(info.period(period))


dataset.command()(periods.periods)
dataset.command()(periods.open_period)
dataset.command()(periods.drop_period)
dataset.command()(periods.revise)


@dataset.command("list")
def list_datasets(form: FormatOption = Format.table) -> None:
    """List the datasets that the token may use, with a line for each open period."""
    with crypte.connect() as client:
        found = client.datasets()
    rows: list[tuple[object, ...]] = []
    for info in found:
        own: list[tuple[object, ...]] = [
            (str(each.budget.remaining), each.key_fingerprint, each.name or None)
            for each in map(info.period, info.open_periods)
        ]
        rows += [(info.name, len(info.definition.columns), *each) for each in own or [(None,) * 3]]
    width = None if any(info.periods for info in found) else -1
    show(["name", "columns", "remaining", "key", "period"][:width], [r[:width] for r in rows], form)


@dataset.command("show")
def show_dataset(name: DatasetArgument) -> None:
    """Print a dataset's schema."""
    with crypte.connect() as client:
        print(schema_as_toml(client.dataset(name).info().definition), end="")


@dataset.command()
def uploads(name: DatasetArgument, form: FormatOption = Format.table) -> None:
    """List your own uploads or, as the operator, everyone's."""
    with crypte.connect() as client:
        found = client.dataset(name).uploads()
    columns = ["id", "owner", "rows", "size", "received", "withdrawn", "check", "fault", "file"]
    show_models(found, with_period(columns, found), form)


@dataset.command()
def withdraw(name: DatasetArgument, upload_id: str) -> None:
    """Take an upload out of all later answers. No budget is refunded."""
    with crypte.connect() as client:
        client.dataset(name).withdraw(upload_id)
    note(f"Withdrew {upload_id}.")


@dataset.command()
def cache(name: DatasetArgument, columns: list[str]) -> None:
    """Scan a cross product now, so that queries on its columns need no scan. Free."""
    with crypte.connect() as client, progress_bar("Scanning") as bar:
        client.dataset(name).cache(*columns, progress=bar)
    note("The cells are cached until either server restarts.")


@dataset.command()
def index(
    name: DatasetArgument,
    column: str,
    epsilon: Annotated[str, typer.Option(metavar="NUMBER")],
    delta: Annotated[str, typer.Option(metavar="NUMBER")],
    query_id: Annotated[str | None, typer.Option("--id", help="Makes a repeat free.")] = None,
    period: PeriodOption = None,
) -> None:
    """Spend budget once, so that filters on a column scan only the rows of their values."""
    with crypte.connect() as client, progress_bar("Shuffling") as bar:
        client.dataset(name).create_index(
            column, epsilon=epsilon, delta=delta, period=period, query_id=query_id, progress=bar
        )
    note(f"Indexed {column}.")


@dataset.command()
def allow(
    name: DatasetArgument,
    analyst: Annotated[str, typer.Argument(help="The name on the analyst's tokens.")],
    epsilon: Annotated[str, typer.Argument(help="The most to spend, in each period, or `none`.")],
    ahead: Annotated[bool, typer.Option("--ahead", help="The name has no token yet.")] = False,
) -> None:
    """Cap what one analyst may spend of the budget."""
    with crypte.connect() as client:
        client.dataset(name).set_allowance(
            analyst, None if epsilon == "none" else epsilon, ahead=ahead
        )
        each = " in each period" if client.dataset(name).periods() else ""
    note(f"The allowance of {analyst} is now {epsilon}{each}.")


@dataset.command()
def allow_delta(
    name: DatasetArgument,
    analyst: Annotated[str, typer.Argument(help="The name on the token that will ask.")],
    query_id: Annotated[str, typer.Argument(help="The id of the query or index.")],
    delta: str,
) -> None:
    """Let one query or index take a larger part of delta than of epsilon."""
    with crypte.connect() as client:
        client.dataset(name).allow_delta(analyst, query_id, delta)
    note(f"{query_id} of {analyst} may take delta {delta}.")


@dataset.command()
def open_gaussian(name: DatasetArgument, period: PeriodOption = None, yes: Yes = False) -> None:
    """Pay the one-time price of Gaussian noise, as the CSP's operator."""
    with crypte.connect() as client:
        info = client.dataset(name).info()
        own = info.period(period)
        whose = f"the period {own.name} of {name}" if own.name else name
        if not yes and (terms := info.gaussian) and own.state == "open" and not own.gaussian_open:
            price = f"epsilon {terms.opening_epsilon} and delta {terms.opening_delta:f}"
            typer.confirm(f"This spends {price}, for good. Go on?", abort=True)
        client.dataset(name).open_gaussian(own.name or None)
    note(f"Gaussian noise is open for {whose}.")


@dataset.command()
def close(name: DatasetArgument) -> None:
    """Take no more uploads. Queries and withdrawals go on."""
    with crypte.connect() as client:
        client.dataset(name).set_collection(open=False)
    note(f"{name} takes no more uploads.")


@dataset.command()
def reopen(name: DatasetArgument) -> None:
    """Take uploads again."""
    with crypte.connect() as client:
        client.dataset(name).set_collection(open=True)
    note(f"{name} takes uploads again.")


@dataset.command()
def delete(
    name: DatasetArgument,
    yes: Yes = False,
    dataset_id: Annotated[
        str | None, typer.Option("--id", help="Which one, if the name has served twice.")
    ] = None,
) -> None:
    """Destroy the keys at the CSP and erase the uploads at the AS, as either's operator."""
    if not yes:
        typer.confirm(f"Delete {name} for good?", abort=True)
    with crypte.connect() as client:
        client.dataset(name).delete(dataset_id)
        keys, uploads = client.profile.csp_token, client.profile.token
    note("The keys are destroyed." if keys else "The CSP's operator must still destroy the keys.")
    note(
        "The uploads are erased." if uploads else "The AS's operator must still erase the uploads."
    )
