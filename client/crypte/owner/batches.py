"""The form in which every kind of table reaches the encoder, and how its columns are found."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from crypte.owner.report import BadCell, quoted
from crypte_common.columns import fold
from crypte_common.errors import InvalidInput

BATCH_ROWS = 4096

Wanted = Mapping[str, Sequence[str]]
"""For each column that is needed, the headers that it may have, best first."""


@dataclass
class Batch:
    numbers: Sequence[int]  # each row's number, for messages
    cells: dict[str, Sequence[object]]
    done: float = 0  # how much of the source has been read, if that is known
    all_text: bool = False
    skipped_rows: int = 0
    bad_rows: list[BadCell] = field(default_factory=list)
    gaps: list[int] = field(default_factory=list)  # empty rows that might be rows with a NULL


def found_in(headers: Iterable[object], wanted: Wanted) -> dict[str, list[int]]:
    """Where each wanted column appears. Those that do not appear are left out."""
    places: dict[str, list[int]] = {}
    for index, header in enumerate(headers):
        places.setdefault(fold(text_of(header)), []).append(index)
    found = {
        name: next((places[key] for key in map(fold, spellings) if key in places), [])
        for name, spellings in wanted.items()
    }
    return {name: indices for name, indices in found.items() if indices}


def locate(headers: Sequence[object], wanted: Wanted, hint: str = "") -> dict[str, int]:
    found = found_in(headers, wanted)
    if len(found) < len(wanted):
        raise absent_columns([name for name in wanted if name not in found], headers, hint)
    for name, indices in found.items():
        if len(indices) > 1:
            raise InvalidInput(f"The table has {len(indices)} columns named {name!r}.")
    return {name: indices[0] for name, indices in found.items()}


def absent_columns(names: Sequence[str], headers: Iterable[object], hint: str = "") -> InvalidInput:
    described = []
    for name in names:
        near = nearest(name, map(text_of, headers))
        described.append(f"{name!r} (is it {quoted(near)}?)" if near else repr(name))
    return InvalidInput(f"The table has no column {', '.join(described)}. {hint}".strip())


def nearest(text: str, candidates: Iterable[str], cutoff: float = 0.7) -> str | None:
    by_fold = {fold(candidate): candidate for candidate in candidates}
    matches = difflib.get_close_matches(fold(text[:200]), by_fold, 1, cutoff)
    return by_fold[matches[0]] if matches else None


def text_of(cell: object) -> str:
    """A typed cell as a person would write it. A spreadsheet keeps 3 as 3.0."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)
