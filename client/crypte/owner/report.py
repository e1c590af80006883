"""What reading a table found. It may quote cells, and so it stays with the owner."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from crypte.owner.summaries import ColumnSummary
from crypte_common.errors import InvalidInput

KEPT_FAULTS = 1000
_SHOWN_FAULTS = 10
_QUOTE_LENGTH = 60
_KEPT_OTHERS = 1000
_SHOWN_OTHERS = 5


@dataclass(frozen=True)
class BadCell:
    row: int  # as a spreadsheet numbers it; for a frame or dicts, the first record is 1
    column: str | None  # None if the whole row is at fault
    problem: str

    def __str__(self) -> str:
        return f"row {self.row}{f', column {self.column}' if self.column else ''}: {self.problem}"


@dataclass
class Report:
    """What reading a table found. It may quote cells, and is never sent."""

    rows: int = 0
    skipped_rows: int = 0  # titles, empty rows and repeated headers
    people: int | None = None
    cut_rows: int = 0  # beyond a person's cap
    clamped: Counter[str] = field(default_factory=Counter)  # by column, like the next two
    rounded: Counter[str] = field(default_factory=Counter)
    other: Counter[str] = field(default_factory=Counter)
    other_spellings: dict[str, Counter[str]] = field(default_factory=dict)  # the commonest ones
    absent_columns: list[str] = field(default_factory=list)  # a revision added them; all NULL
    bad_count: int = 0
    bad_cells: list[BadCell] = field(default_factory=list)  # the first KEPT_FAULTS of them
    sheet: str | None = None  # of a workbook
    # Only from a check that is ok, and not in the repr, which may end in a log.
    columns: dict[str, ColumnSummary] = field(default_factory=dict, repr=False)

    @property
    def ok(self) -> bool:
        """Whether the table has no bad cell."""
        return self.bad_count == 0

    def add(self, cells: list[BadCell], count: int) -> None:
        self.bad_count += count
        self.bad_cells = sorted(self.bad_cells + cells, key=lambda cell: cell.row)[:KEPT_FAULTS]

    def add_rows(self, rows: Sequence[int], problem: str) -> None:
        self.add([BadCell(row, None, problem) for row in rows[:KEPT_FAULTS]], len(rows))

    def note_others(self, name: str, texts: Iterable[str]) -> None:
        seen = self.other_spellings.get(name, Counter())
        seen.update(texts)
        self.other_spellings[name] = Counter(dict(seen.most_common(_KEPT_OTHERS)))

    def preview(self) -> list[str]:
        """What a check found that an upload would send. Exact, and for the owner's eyes only."""
        if not self.columns:
            return []
        sheet = f", from the sheet {quoted(self.sheet)}" if self.sheet else ""
        columns = (f"  {name}: {summary}" for name, summary in self.columns.items())
        return [f"Rows to be sent{sheet}: {self.rows - self.cut_rows:,}.", *columns]

    def notes(self) -> list[str]:
        """Every way in which the upload differs from the table."""
        notes = [f"Rows skipped as no records: {self.skipped_rows:,}."]
        notes = notes if self.skipped_rows else []
        notes += [
            f"The table has no column {name}, which a revision added. It is NULL in every row."
            for name in self.absent_columns
        ]
        if self.people is not None:
            notes.append(f"People: {self.people:,}. Rows left out by the cap: {self.cut_rows:,}.")
        for counts, what in (
            (self.clamped, "clamped to the bounds"),
            (self.rounded, "rounded to the step"),
            (self.other, "counted as the other value"),
        ):
            notes += [f"Values of {name} {what}: {n:,}." for name, n in counts.items() if n]
        for name, seen in self.other_spellings.items():
            texts = ", ".join(quoted(text) for text, _ in seen.most_common(_SHOWN_OTHERS))
            notes.append(f"The commonest other values of {name}: {texts}.")
        return notes


class BadCells(InvalidInput):
    """The table has cells that the schema does not allow. `report` lists them."""

    def __init__(self, report: Report) -> None:
        self.report = report
        lines = [f"  {cell}" for cell in report.bad_cells[:_SHOWN_FAULTS]]
        if report.bad_count > len(lines):
            lines.append(f"  ... and {report.bad_count - len(lines):,} more")
        super().__init__("\n".join([f"Nothing was sent. Bad cells: {report.bad_count:,}.", *lines]))

    def __reduce__(self) -> tuple[type, tuple[Report]]:
        return type(self), (self.report,)


def quoted(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= _QUOTE_LENGTH else text[:_QUOTE_LENGTH] + "...")
