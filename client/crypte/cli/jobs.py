"""The commands on running jobs."""

from typing import Annotated

import typer

import crypte
from crypte.cli.common import Format, FormatOption, note, show_models


def jobs(form: FormatOption = Format.table) -> None:
    """List your running jobs, or everyone's for an operator."""
    with crypte.connect() as client:
        running = client.jobs()
    show_models(running, ["id", "kind", "analyst", "token_id", "dataset", "started", "done"], form)


def cancel(
    job_id: str,
    analyst: Annotated[str | None, typer.Option(help="For an operator: whose id it is.")] = None,
) -> None:
    """Stop a running job, which then costs nothing."""
    with crypte.connect() as client:
        client.cancel(job_id, analyst=analyst)
    note("It was cancelled. Nothing was charged.")
