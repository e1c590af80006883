"""The form in which every kind of table reaches the encoder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from crypte.owner.report import BadCell

BATCH_ROWS = 4096


@dataclass(frozen=True)
class RowMarks:
    """What a workbook says of its rows besides their values, by row number."""

    hidden: frozenset[int] = frozenset()
    adding_up: frozenset[int] = frozenset()  # with a formula over several rows of its own column


@dataclass(frozen=True)
class WholeRows:
    """A batch's rows in all columns, uploaded or not. A column is fetched only if it is needed."""

    names: Sequence[object]
    column: Callable[[int], Sequence[object]]
    is_full: bool = False  # known to have no empty cell


@dataclass
class Batch:
    numbers: Sequence[int]  # each row's number, for messages
    cells: Mapping[str, Sequence[object]]
    done: float = 0  # how much of the source has been read, if that is known
    skipped_rows: int = 0
    bad_rows: list[BadCell] = field(default_factory=list)
    gaps: list[int] = field(default_factory=list)  # empty rows that might be rows with a NULL
    lone_cells: Sequence[int] = ()  # titles that might be rows of NULLs
    guessed_encoding: bool = False  # letters beyond ASCII may have been decoded wrongly
    # For a column whose cells are value labels: the label of each code, and each cell's code.
    labelled: dict[str, tuple[Mapping[object, str], Sequence[object]]] = field(default_factory=dict)
    whole: WholeRows | None = None
    doubts: dict[int, str] = field(default_factory=dict)  # why the reader thinks a row no record
