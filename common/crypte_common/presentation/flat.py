"""A shown table as plain columns and rows, for a file or a terminal."""

from crypte_common.checkpoints import checkpoint
from crypte_common.presentation.shown import Table


def flattened(
    table: Table, intervals: bool, null: str | None = None
) -> tuple[list[str], list[list[object]]]:
    """With `intervals`, each noisy `x` is followed by `x_low`, `x_high` and `x_swamped`. The group
    of missing values is labelled `null`."""
    names = [(each.name, *each.interval_names * intervals) for each in table.headings]
    rows = []
    for cells in table.rows:
        checkpoint()
        row: list[object] = []
        for cell, heading, own in zip(cells, table.headings, names, strict=True):
            value = null if cell.role == "null" and not heading.is_number else cell.value
            swamped = None if cell.role == "hidden" else cell.swamped
            row += (value, cell.low, cell.high, swamped)[: len(own)]
        rows.append(row)
    return [name for own in names for name in own], rows
