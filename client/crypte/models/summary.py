"""A fit as text or HTML, laid out like a summary of statsmodels."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from html import escape
from typing import Any

from crypte.answers.text_tables import printable, text_table

_HEADINGS = {"standard_error": "std err", "p_value": "p-value", "swamped": ""}
_NARROWEST = 78


@dataclass(frozen=True, repr=False)
class Summary:
    title: str
    facts: Mapping[str, object]
    rows: Sequence[Mapping[str, Any]]
    confidence: float
    notes: Sequence[str]

    def __repr__(self) -> str:
        table = text_table(self._headings, self._cells).splitlines() if self.rows else []
        width = max([_NARROWEST, *map(len, table)])
        names = max(map(len, self.facts)) + 2
        facts = [printable(f"{name + ':':{names}}{_fact(x)}") for name, x in self.facts.items()]
        title = [line.center(width).rstrip() for line in _lines([self.title], width)]
        parts = filter(None, [title, facts, table, _lines(self.notes, width)])
        return f"\n{'=' * width}\n".join("\n".join(part) for part in parts)

    def _repr_html_(self) -> str:
        facts = [_row([name], "th") + _row([_fact(x)], "td") for name, x in self.facts.items()]
        rows = [_row(self._headings, "th"), *(_row(cells, "td") for cells in self._cells)]
        head, body = ("".join(f"<tr>{row}</tr>" for row in each) for each in (facts, rows))
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        caption = f"<caption>{escape(self.title)}</caption>"
        return f"<div><table>{caption}{head}</table><table>{body}</table>{notes}</div>"

    @property
    def _headings(self) -> list[str]:
        tail = (1 - self.confidence) / 2
        ends = {"low": f"[{tail:.4g}", "high": f"{1 - tail:.4g}]"}
        return [
            ends.get(key.rpartition("_")[2]) or _HEADINGS.get(key, key.replace("_", " "))
            for key in (self.rows[0] if self.rows else ())
        ]

    @property
    def _cells(self) -> list[list[object]]:
        return [[_cell(key, value) for key, value in row.items()] for row in self.rows]


def _cell(key: str, value: object) -> object:
    if key == "swamped":
        return "swamped" if value else ""
    if not isinstance(value, float):
        return "" if value is None else value
    if key == "p_value":
        return Decimal(f"{value:.3f}") if value >= 0.001 else "<0.001"
    if abs(value) == float("inf"):
        return value
    return Decimal(f"{value:.0f}" if abs(value) >= 10_000 else f"{value:z#.5g}")


def _fact(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.4g}"
    return f"{value:,}" if type(value) is int else str(value)


def _lines(texts: Sequence[str], width: int) -> list[str]:
    return [line for text in texts for line in textwrap.wrap(printable(text), width)]


def _row(cells: Sequence[object], tag: str) -> str:
    texts = (f"{cell:f}" if isinstance(cell, Decimal) else str(cell) for cell in cells)
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
