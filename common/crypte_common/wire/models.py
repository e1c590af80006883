"""What statistical model a table set is for. The AS stores it, and only the analyst reads it."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from crypte_common import limits
from crypte_common.model import Model, Name
from crypte_common.query.conditions import ALWAYS, Condition
from crypte_common.query.expressions import each_part
from crypte_common.query.plan import Cases, Plan, name_of
from crypte_common.query.terms import ByValue
from crypte_common.query.wording import condition_in_words, origin_in_words

Variable = Name | Annotated[ByValue | Cases, Field(discriminator="kind")]
"""A column, a named expression, or bands."""
Terms = Annotated[tuple[Variable, ...], Field(min_length=1, max_length=limits.MODEL_TERMS)]


class Scale(Model):
    """A number is summed as a whole z from -reach to reach, which stands for origin + unit * z."""

    origin: float
    unit: Annotated[float, Field(gt=0)]
    reach: Annotated[int, Field(gt=0, lt=2**62)]
    rounded: bool = False  # whether the unit is coarser than the number's own step


class Description(Model):
    title: ClassVar[str]

    where: Condition = ALWAYS  # the analyst's filter
    scales: dict[Name, Scale] = Field({}, max_length=limits.MODEL_TERMS + 2)  # of its numbers

    @property
    def variables(self) -> tuple[Variable, ...]:
        """All that it reads. A row in which one of them is NULL is left out."""
        raise NotImplementedError

    @property
    def subject(self) -> str:
        """What follows the title, as in "of pay on age"."""
        raise NotImplementedError

    @property
    def wording(self) -> str:
        among = f", among rows where {condition_in_words(self.where)}" * (self.where != ALWAYS)
        return f"{self.title} {self.subject}{among}"

    def wording_on(self, plan: Plan | None) -> str:
        """With the join and the people of one of its tables."""
        return "; ".join([self.wording, *(origin_in_words(plan) if plan else ())])

    @model_validator(mode="after")
    def _check_variables(self) -> Self:
        names = [name_of(each) for each in self.variables]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} is used twice")
        list(each_part(self.where))  # refuses what is too large to put in words
        return self


class LinearRegression(Description):
    title = "Linear regression"

    kind: Literal["linear_regression"] = "linear_regression"
    outcome: Variable
    terms: Terms
    weights: Variable | None = None

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.outcome, *self.terms, *filter(None, [self.weights])

    @property
    def subject(self) -> str:
        weighted = f", weighted by {name_of(self.weights)}" if self.weights else ""
        return f"of {name_of(self.outcome)} on {listed(self.terms)}{weighted}"


class DifferenceInMeans(Description):
    title = "Difference in means"

    kind: Literal["difference_in_means"] = "difference_in_means"
    outcome: Variable
    by: Variable

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.outcome, self.by

    @property
    def subject(self) -> str:
        return f"of {name_of(self.outcome)} by {name_of(self.by)}"


class LogisticRegression(Description):
    title = "Logistic regression"

    kind: Literal["logistic_regression"] = "logistic_regression"
    outcome: Variable
    terms: Terms

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.outcome, *self.terms

    @property
    def subject(self) -> str:
        return f"of {name_of(self.outcome)} on {listed(self.terms)}"


class IndependenceTest(Description):
    title = "Test of independence"

    kind: Literal["independence_test"] = "independence_test"
    first: Variable
    second: Variable

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.first, self.second

    @property
    def subject(self) -> str:
        return f"of {name_of(self.first)} and {name_of(self.second)}"


class KaplanMeier(Description):
    title = "Kaplan-Meier estimate"

    kind: Literal["kaplan_meier"] = "kaplan_meier"
    time: Variable
    event: Variable
    by: Variable | None = None
    times: tuple[Annotated[float, Field(ge=0, allow_inf_nan=False)], ...] = Field((), max_length=50)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.time, self.event, *filter(None, [self.by])

    @property
    def subject(self) -> str:
        by = f", by {name_of(self.by)}" if self.by else ""
        return f"of {name_of(self.time)} until {name_of(self.event)}{by}"

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if list(self.times) != sorted(set(self.times)):
            raise ValueError("the times must rise")
        return self


AnyDescription = Annotated[
    LinearRegression | DifferenceInMeans | LogisticRegression | IndependenceTest | KaplanMeier,
    Field(discriminator="kind"),
]


def listed(variables: Iterable[Variable]) -> str:
    return ", ".join(map(name_of, variables))
