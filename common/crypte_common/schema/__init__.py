"""A dataset's schema: its columns, its views, and what one person may contribute."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import compress
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, StrictBool, StrictInt, model_validator

from crypte_common import limits
from crypte_common.errors import InvalidInput
from crypte_common.model import UNNAMED, Model, Name, digest
from crypte_common.query.predicates import Predicate, may_hold
from crypte_common.schema.columns import (
    OMITTED_IF_NONE,
    PERIOD,
    Column,
    PeriodColumn,
    SlottedColumn,
    Text,
    fold,
    require_distinct,
)

Histogram = tuple[str, ...]
"""The columns of one histogram in the totals: a single column, or a view."""


class Person(Model):
    """Every person in an upload is cut or padded with blank rows to exactly `max_rows`."""

    id: Text = Field(
        min_length=1
    )  # a column of the owner's file, which is uploaded as a masked hash
    max_rows: StrictInt = Field(ge=1, le=limits.ROWS_PER_PERSON)
    # Whether aB1 and Ab1, or 007 and 7, are two people. If it is not said, such a pair is refused.
    case_matters: Annotated[StrictBool | None, OMITTED_IF_NONE] = None
    zeros_matter: Annotated[StrictBool | None, OMITTED_IF_NONE] = None
    # Who issues the ids. With it they are matched across owners, and otherwise within each.
    register_name: Annotated[Name | None, OMITTED_IF_NONE] = Field(None, alias="register")

    @property
    def id_rules(self) -> tuple[str, bool, bool]:
        """All that an id's hash depends on, besides the id."""
        return fold(self.register_name or ""), bool(self.case_matters), bool(self.zeros_matter)


class Schema(Model):
    version: Literal[1] = 1
    description: Text = ""
    columns: dict[Name, Column] = Field(min_length=1, max_length=limits.COLUMNS)
    views: tuple[Histogram, ...] = ()
    rows: StrictBool = True
    person: Person | None = None

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @cached_property
    def digest(self) -> str:
        return digest("crypte schema", self.canonical())

    @property
    def fingerprint(self) -> str:
        return self.digest[:32]

    @cached_property
    def histograms(self) -> tuple[Histogram, ...]:
        slotted = (n for n, column in self.columns.items() if column.is_one_hot)
        return tuple(dict.fromkeys((*((name,) for name in slotted), *self.views)))

    @cached_property
    def histograms_with(self) -> dict[str | None, list[Histogram]]:
        """Those that hold each column, and under None all, with the smallest first."""
        found: dict[str | None, list[Histogram]] = {name: [] for name in (None, *self.columns)}
        for histogram in sorted(self.histograms, key=self.cells):
            for name in (None, *histogram):
                found[name].append(histogram)
        return found

    @property
    def rows_per_person(self) -> int:
        return self.person.max_rows if self.person else 1

    @property
    def has_ids(self) -> bool:
        """Whether an upload brings its people's ids, so that the cap can hold across uploads."""
        return bool(self.person and self.rows)

    @property
    def periods(self) -> PeriodColumn | None:
        """Set in the schema that queries see, if the dataset has periods."""
        return column if isinstance(column := self.columns.get(PERIOD), PeriodColumn) else None

    def periods_allowed_by(self, where: Predicate) -> list[str]:
        """Whether or not they have rows."""
        if (column := self.periods) is None:
            return [UNNAMED]
        allowed = may_hold(where, {PERIOD: np.arange(column.size)})
        return list(compress(column.periods, np.broadcast_to(allowed, column.size)))

    @property
    def public_columns(self) -> set[str]:
        return {PERIOD} if self.periods else set()

    @property
    def has_public_count(self) -> bool:
        """Whether the sizes of the uploads are checked, and hold no padding."""
        return self.rows and not self.person

    def with_columns(self, added: Mapping[str, Column]) -> Schema:
        """For rows that a join has widened. They have no totals."""
        return self.but(columns={**self.columns, **added}, views=()) if added else self

    def column(self, name: str) -> Column:
        if self.person and name == self.person.id:
            raise InvalidInput(
                f"{name!r} is the person's id, which no server can read. It can be counted with "
                "COUNT(DISTINCT ...), joined on, or grouped by in a subquery."
            )
        if name not in self.columns:
            raise InvalidInput(f"No column {name!r}. The columns are: {', '.join(self.columns)}.")
        return self.columns[name]

    def slotted(self, name: str) -> SlottedColumn:
        if not (isinstance(column := self.column(name), SlottedColumn) and column.is_one_hot):
            raise InvalidInput(f"{name!r} is stored in binary digits, with no cell for each value.")
        return column

    def shape(self, names: Iterable[str]) -> tuple[int, ...]:
        return tuple(self.slotted(name).size for name in names)

    def cells(self, names: Iterable[str]) -> int:
        return math.prod(self.shape(names))

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        require_distinct("the column", self.columns)
        # JavaScript moves such keys to the front of an object, and order fixes the layout.
        if any(name.isdecimal() or not fold(name) for name in self.columns):
            raise ValueError("a column's name cannot be a number or blank; see `headers`")
        if self.person and self.person.register_name and not self.rows:
            raise ValueError("a `register` needs rows, since the ids travel with them")
        for name, column in self.columns.items():
            if self.person and fold(self.person.id) in map(fold, (name, *column.headers)):
                raise ValueError("no server may read the person's id, so it cannot be a column")
            if not (column.is_one_hot or self.rows):
                raise ValueError(f"{name!r} has no totals, so it needs rows; use `bins` instead")
        return self

    @model_validator(mode="after")
    def _check_views(self) -> Self:
        for view in self.views:
            for name in view:
                if name not in self.columns or not self.columns[name].is_one_hot:
                    raise ValueError(
                        f"a view names {name!r}, which is no column, or a wide number, a date "
                        "or a long list"
                    )
            if len(view) < 2 or len(set(view)) < len(view):
                raise ValueError("a view needs two or more different columns")
        return self

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if sum(column.planes for column in self.columns.values()) > limits.PLANES:
            raise ValueError(f"the columns may have at most {limits.PLANES:,} values in all")
        if (slots := sum(map(self.cells, self.histograms))) > limits.TOTALS_SLOTS:
            raise ValueError(
                f"the columns and views have {slots:,} cells; the limit is {limits.TOTALS_SLOTS:,}"
            )
        return self
