"""What a plan reads, where that is more than a dataset's own rows: a join, or a row a person."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from crypte_common.model import OMITTED_IF_EMPTY, DatasetName, Model, Name, PeriodName
from crypte_common.query.conditions import ALWAYS, Computed, Condition
from crypte_common.query.expressions import about
from crypte_common.query.terms import Count, Moment

PersonStatistic = Literal["count", "sum", "least", "greatest", "distinct"]
_MOST_COLUMNS = 32


class Join(Model):
    """Gives each row the columns of its person's one row in another dataset."""

    dataset: DatasetName
    outer: bool = False  # LEFT JOIN: rows without a match stay, with NULL in those columns
    period: Annotated[PeriodName | None, OMITTED_IF_EMPTY] = None  # where it has several

    def name_of(self, column: str) -> str:
        """What a plan calls a column of the other dataset. Its id is true for a match."""
        return f"{self.dataset}.{column}"

    def adds(self, name: str) -> bool:
        return name.startswith(self.name_of(""))


class PersonValue(Model):
    """An aggregate of one person's rows, of those that meet `only`. It leaves out NULL."""

    statistic: PersonStatistic
    of: Computed = None  # all but a count have it
    only: Condition = ALWAYS

    @property
    def stand_in(self) -> Count | Moment:
        """An aggregate of all rows that reads the same columns."""
        if self.of is None:
            return Count(only=self.only)
        return Moment(statistic="sum", **about(self.of), only=self.only)

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if (self.of is None) != (self.statistic == "count"):
            raise ValueError("a count is of no value, and every other statistic is of one")
        return self


class EachPerson(Model):
    """One row for each person who has a row that meets `where`. It has these columns alone."""

    where: Condition = ALWAYS
    columns: dict[Name, PersonValue] = Field(min_length=1, max_length=_MOST_COLUMNS)
