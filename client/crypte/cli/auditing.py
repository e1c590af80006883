"""The command with which anyone checks how a budget was spent."""

from typing import Annotated

import typer

import crypte
from crypte.cli.common import DatasetArgument, Format, FormatOption, note, show

_COLUMNS = ["number", "time", "kind", "analyst", "query_id", "epsilon", "delta", "allowance"]
_ACCEPT = "Go on with a ledger that lacks entries which you have seen."


def ledger(
    dataset: DatasetArgument,
    form: FormatOption = Format.table,
    accept_restore: Annotated[bool, typer.Option("--accept-restore", help=_ACCEPT)] = False,
) -> None:
    """Verify and print a dataset's ledger. As JSON, it is the whole export."""
    with crypte.connect() as client:
        if accept_restore:
            client.dataset(dataset).accept_restore()
        found = client.dataset(dataset).ledger()
    if form is Format.json:
        print(found.model_dump_json())
    else:
        entries = (entry.model_dump(mode="json") for entry in found.entries)
        show(_COLUMNS, [[entry[column] or "" for column in _COLUMNS] for entry in entries], form)
    budget = found.budget.model_dump(mode="json")
    note(f"Verified: the entries spend epsilon {budget['spent']} of {budget['total']}.")
    if found.entries:
        note(f"Entry {found.entries[-1].number} has the hash {found.entries[-1].hash}.")
