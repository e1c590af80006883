"""The command with which anyone checks how a budget was spent."""

from typing import Annotated

import typer

import crypte
from crypte.cli.common import DatasetArgument, Format, FormatOption, note, show
from crypte.cli.periods import note_lifetime
lazy from crypte_common.accounting.budget import plain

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
        columns = [*_COLUMNS, "periods", "lifetime_epsilon"] if found.periods else _COLUMNS
        entries = (
            entry.model_dump(mode="json") | {"periods": " ".join(entry.periods)}
            for entry in found.entries
        )
        show(columns, [[entry.get(column) or "" for column in columns] for entry in entries], form)
    budgets = {f" in {name}": own.budget for name, own in found.periods.items()}
    for where, budget in (budgets or {"": found.budget}).items():
        spent, total = plain(budget.spent), plain(budget.total)
        note(f"Verified: the entries spend epsilon {spent} of {total}{where}.")
    note_lifetime(found.lifetime)
    if found.entries:
        note(f"Entry {found.entries[-1].number} has the hash {found.entries[-1].hash}.")
