"""Rows as aligned text, in which no value can steer a terminal."""

from collections.abc import Sequence
from decimal import Decimal

lazy from rich.cells import cell_len

lazy from crypte_common.presentation.flat import flattened
lazy from crypte_common.presentation.shown import Table


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def text_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    # Laid out by hand: rich's tables cut long numbers to fit, and take seconds on large answers.
    texts = [list(map(_text, row)) for row in (columns, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    numeric = [
        any(type(row[i]) in (int, float, Decimal) for row in rows) for i in range(len(columns))
    ]
    texts.insert(1, ["-" * width for width in widths])
    lines = []
    for row in texts:
        gaps = (" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        cells = zip(row, gaps, numeric, strict=True)
        lines.append("  ".join(gap + text if right else text + gap for text, gap, right in cells))
    return "\n".join(line.rstrip() for line in lines)


def shown_text(table: Table) -> str:
    return text_table(*flattened(table, intervals=False))


def _text(cell: object) -> str:
    if isinstance(cell, Decimal):
        return f"{cell:f}"
    if isinstance(cell, float):
        return f"{cell:.2f}" if abs(cell) >= 1000 else f"{cell:z.6g}"
    return "NULL" if cell is None else printable(str(cell))
