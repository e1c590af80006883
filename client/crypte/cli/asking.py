"""The analyst's commands."""

from typing import Annotated, Literal

import typer

import crypte
from crypte.cli.common import DatasetArgument, Format, FormatOption, note, progress_bar, show

Sql = Annotated[str, typer.Argument(help="A SELECT statement.", show_default=False)]
Epsilon = Annotated[
    str, typer.Option("--epsilon", "-e", metavar="NUMBER", help="The whole charge.")
]
Noise = Annotated[
    Literal["joint", "independent"],
    typer.Option(help="One draw that neither server knows, or a full draw from each."),
]


def query(
    sql: Sql,
    epsilon: Epsilon,
    noise: Noise = "joint",
    form: FormatOption = Format.table,
    query_id: Annotated[
        str | None, typer.Option("--id", help="A repeat under the same id is free.")
    ] = None,
) -> None:
    """Spend budget on a noisy answer. Ctrl-C cancels a scan, which then costs nothing."""
    with crypte.connect() as client, progress_bar("Scanning") as progress:
        result = client.sql(sql, epsilon=epsilon, noise=noise, query_id=query_id, progress=progress)
    show(result.columns, result.rows, form)
    note(
        f"Epsilon {result.epsilon}, {result.noise} noise, from the {result.source}. Id {result.id}."
    )


def explain(
    sql: Sql, epsilon: Epsilon, noise: Noise = "joint", form: FormatOption = Format.table
) -> None:
    """Show what a query would cost and how it would run. Free."""
    with crypte.connect() as client:
        explanation = client.explain(sql, epsilon=epsilon, noise=noise)
    if form is Format.json:
        print(explanation.model_dump_json())
        return
    measures = [measure.model_dump(mode="json") for measure in explanation.measures]
    show(list(measures[0]), [list(measure.values()) for measure in measures], form)
    verdict = "" if explanation.affordable else " That is not enough."
    note(f"It would cost epsilon {explanation.epsilon}; {explanation.remaining} is left.{verdict}")


def budget(dataset: DatasetArgument, form: FormatOption = Format.table) -> None:
    """Show a dataset's budget, as the CSP's ledger has it."""
    with crypte.connect() as client:
        amounts = client.dataset(dataset).budget().model_dump(mode="json")
    show(list(amounts), [list(amounts.values())], form)
