"""The logical plan: the one form of a query, whether it began as SDK calls, SQL or JSON.

`where`, `by` and `measures` say what the two servers measure. The other fields only arrange the
noisy result, and cost nothing.
"""

import math
from collections.abc import Container
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from crypte_common import limits
from crypte_common.conditions import ALWAYS, And, Compare, Condition
from crypte_common.errors import InvalidInput
from crypte_common.model import DatasetName, Model, Name

Noise = Literal["joint", "independent"]
_Size = Annotated[StrictInt, Field(ge=0, le=limits.ROWS)]
_PositiveSize = Annotated[StrictInt, Field(ge=1, le=limits.ROWS)]


class Count(Model):
    """The rows of each group that meet `only`."""

    kind: Literal["count"] = "count"
    only: Condition = ALWAYS


class CountGroups(Model):
    """In each group, how many combinations of `of` have from `at_least` to `at_most` rows."""

    kind: Literal["count_groups"] = "count_groups"
    of: tuple[Name, ...] = Field(min_length=1)
    only: Condition = ALWAYS
    at_least: _PositiveSize = 1
    at_most: _PositiveSize | None = None

    @classmethod
    def having(cls, of: tuple[str, ...], bounds: Condition, count_names: Container[str]) -> Self:
        """From comparisons of the groups' count. As in SQL, a group has at least one row."""
        lows, highs = [1], []
        for test in bounds.terms if isinstance(bounds, And) else [bounds]:
            if (
                not isinstance(test, Compare)
                or test.column not in count_names
                or test.op == "<>"
                or isinstance(test.value, str | bool)
            ):
                raise InvalidInput("Groups can be counted only under bounds on their count.")
            if test.op in (">", ">=", "="):
                lows.append(math.floor(test.value) + 1 if test.op == ">" else math.ceil(test.value))
            if test.op in ("<", "<=", "="):
                highs.append(
                    math.ceil(test.value) - 1 if test.op == "<" else math.floor(test.value)
                )
        if highs and min(highs) < max(lows):
            raise InvalidInput("No group can meet these bounds: a group has at least one row.")
        return cls(of=of, at_least=max(lows), at_most=min(highs, default=None))

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.at_most is not None and self.at_most < self.at_least:
            raise ValueError("no count lies between these bounds")
        return self


class TopGroups(Model):
    """The `k` groups with the most rows, largest first. Their counts stay hidden."""

    kind: Literal["top_groups"] = "top_groups"
    k: _PositiveSize = 1


class BestCounts(Model):
    """The `k` candidates that most rows meet, where a row may meet several."""

    kind: Literal["best_counts"] = "best_counts"
    candidates: dict[Name, Condition] = Field(min_length=2, max_length=limits.CANDIDATES)
    k: _PositiveSize = 1


Measure = Annotated[Count | CountGroups | TopGroups | BestCounts, Field(discriminator="kind")]


class Key(Model):
    """The group's value in one column of `by`."""

    kind: Literal["key"] = "key"
    column: Name


class Measured(Model):
    """The result of one measure: a noisy number, or the name of a winning candidate."""

    kind: Literal["measured"] = "measured"
    measure: _Size = 0


class Running(Model):
    """The running total of a count along the one column of `by`, made monotone."""

    kind: Literal["running"] = "running"
    measure: _Size = 0
    descending: bool = False
    nulls_first: bool = True


Term = Annotated[Key | Measured | Running, Field(discriminator="kind")]


class Output(Model):
    name: Name
    term: Term
    hidden: bool = False  # there only for `having` or `order_by`


class Ordering(Model):
    output: Name
    descending: bool = False
    nulls_first: bool = True


class Plan(Model):
    version: Literal[1] = 1
    dataset: DatasetName
    where: Condition = ALWAYS
    by: tuple[Name, ...] = ()
    measures: tuple[Measure, ...] = Field(min_length=1, max_length=limits.MEASURES)
    outputs: tuple[Output, ...] = Field(min_length=1, max_length=limits.COLUMNS)
    having: Condition = ALWAYS
    order_by: tuple[Ordering, ...] = Field((), max_length=limits.COLUMNS)
    offset: _Size = 0
    limit: _Size | None = None

    @model_validator(mode="after")
    def _check_measures(self) -> Self:
        for measure in self.measures:
            grouped = (*self.by, *measure.of) if isinstance(measure, CountGroups) else self.by
            if len(set(grouped)) < len(grouped):
                raise ValueError("a column is grouped twice")
            if isinstance(measure, TopGroups | BestCounts) and len(self.measures) > 1:
                raise ValueError("a noisy max must be the only measure of its query")
            if isinstance(measure, TopGroups) and not self.by:
                raise ValueError("the top groups need columns to group by")
            if isinstance(measure, BestCounts) and self.by:
                raise ValueError("the best of several counts cannot be grouped")
        return self

    @model_validator(mode="after")
    def _check_outputs(self) -> Self:
        names = [output.name for output in self.outputs]
        for output in self.outputs:
            if names.count(output.name) > 1:
                raise ValueError(f"two outputs are named {output.name!r}")
            self._check_term(output.term)
        for ordering in self.order_by:
            if ordering.output not in names:
                raise ValueError(f"cannot order by {ordering.output!r}, which is not an output")
        return self

    def _check_term(self, term: Term) -> None:
        if isinstance(term, Key):
            if term.column not in self.by:
                raise ValueError(f"{term.column!r} is an output, but it is not grouped")
            return
        if term.measure >= len(self.measures):
            raise ValueError(f"there is no measure {term.measure}")
        measure = self.measures[term.measure]
        if isinstance(measure, TopGroups):
            raise ValueError("the counts of the top groups stay hidden")
        if isinstance(term, Running) and not (isinstance(measure, Count) and len(self.by) == 1):
            raise ValueError("a running total needs a count that is grouped by one column")
        if isinstance(term, Running) and self.having != ALWAYS:
            raise ValueError("a running total cannot be combined with HAVING")
