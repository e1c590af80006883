"""The description of an answer as it is shown, version 1."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal

from crypte_common.model import Model
from crypte_common.query.matching import Label

ChartKind = Literal["bars", "line", "cdf", "heatmap", "ranks"]


# Not models, since an answer can have millions of cells.
@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    value: Decimal | Label = None  # a noisy number is rounded, like the ends of its interval
    role: Literal["value", "null", "total", "hidden"] = "value"
    rank: float | None = None  # what it sorts by, unless that is its text
    low: Decimal | None = None  # None is an open end
    high: Decimal | None = None
    interval: str = ""
    swamped: bool = False


@dataclass(frozen=True, slots=True)
class Heading:
    name: str
    is_number: bool = False
    interval_names: tuple[str, ...] = ()  # of a file's columns for low, high and swamped


@dataclass(frozen=True, slots=True)
class Tick:
    at: float
    text: str
    minor: bool = False  # a narrow chart leaves it out


@dataclass(frozen=True, slots=True)
class Scale:
    low: float
    high: float
    ticks: tuple[Tick, ...]
    name: str

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


NO_SCALE = Scale(0, 1, (), "")


@dataclass(frozen=True, slots=True)
class Mark:
    """Its numbers lie on the chart's scale: what runs off it, or is open, ends at the edge."""

    at: float  # its place along a line, or its number among bars, ranks or a heat map's columns
    label: str
    text: str
    value: float | None  # None if there is nothing to draw
    low: float | None
    high: float | None
    swamped: bool
    is_total: bool


@dataclass(frozen=True, slots=True)
class Series:
    """The bars, the ranks, one line, or one row of a heat map."""

    name: str
    marks: tuple[Mark, ...]  # each is drawn by itself
    strokes: tuple[tuple[Mark, ...], ...] = ()  # each is joined up, over a band of its intervals


@dataclass(frozen=True, slots=True)
class Chart:
    kind: ChartKind
    output: str
    caption: str
    key: str  # how to read it
    series: tuple[Series, ...]
    scale: Scale = NO_SCALE  # of the values
    across: Scale = NO_SCALE  # of a line, or the columns of a heat map


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    title: str
    asked: str  # the SQL, or the plan in words
    headings: tuple[Heading, ...]
    rows: tuple[tuple[Cell, ...], ...]
    total: int | None  # the number of the row that sums over all groups
    notes: tuple[str, ...]
    charts: tuple[Chart, ...]


class Presentation(Model):
    """Titles, labelled and rounded rows, notes and charts."""

    version: Literal[1] = 1
    id: str
    dataset: str
    answered: datetime
    title: str
    about: str  # the price and the rows
    level: str  # of the intervals, such as 95%
    notes: tuple[str, ...]
    is_set: bool
    tables: tuple[Table, ...]
