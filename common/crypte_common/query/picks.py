"""Measurements that select: they release a choice, and keep the numbers behind it hidden."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, StrictInt, model_validator

from crypte_common import limits
from crypte_common.accounting.budget import Delta, Epsilon
from crypte_common.faults import shaped
from crypte_common.model import Model, Name
from crypte_common.query.conditions import Condition
from crypte_common.query.terms import PositiveSize, Size

SessionId = Annotated[
    str,
    shaped(
        r"^[A-Za-z0-9][A-Za-z0-9_-]{0,47}$",
        "up to 48 letters, digits, _ and -, starting with a letter or digit",
    ),
]


class _Pick(Model):
    grouping: ClassVar[Literal["needed", "allowed", "none"]]
    shows_winners: ClassVar[bool] = True  # or else only the keys of the groups that won

    @property
    def conditions(self) -> Iterable[Condition]:
        return ()


class TopGroups(_Pick):
    """The `k` groups with the most rows, largest first."""

    grouping = "needed"
    shows_winners = False
    kind: Literal["top_groups"] = "top_groups"
    k: PositiveSize = 1


class BestCounts(_Pick):
    """The `k` candidates that most rows meet, where a row may meet several."""

    grouping = "none"
    kind: Literal["best_counts"] = "best_counts"
    candidates: dict[Name, Condition] = Field(min_length=2, max_length=limits.CANDIDATES)
    k: PositiveSize = 1

    @property
    def conditions(self) -> Iterable[Condition]:
        return self.candidates.values()

    @model_validator(mode="after")
    def _check_k(self) -> Self:
        if self.k > len(self.candidates):
            raise ValueError(f"cannot pick {self.k} of {len(self.candidates)} candidates")
        return self


class Points(Model):
    """What each row that meets `when` adds to a score."""

    when: Condition
    points: Annotated[StrictInt, Field(ge=-1000, le=1000)] = 1


class BestScore(_Pick):
    """One candidate, by the exponential mechanism."""

    grouping = "none"
    kind: Literal["best_score"] = "best_score"
    candidates: dict[Name, Annotated[tuple[Points, ...], Field(min_length=1)]] = Field(
        min_length=2, max_length=limits.CANDIDATES
    )

    @property
    def conditions(self) -> Iterable[Condition]:
        return (term.when for terms in self.candidates.values() for term in terms)


class NearQuantile(_Pick):
    """For each group, a value near a quantile, by the exponential mechanism."""

    grouping = "allowed"
    kind: Literal["near_quantile"] = "near_quantile"
    column: Name
    fraction: Annotated[float, Field(ge=0, le=1)] = 0.5  # taken to three places
    bins: Annotated[StrictInt, Field(ge=2, le=limits.VALUES_PER_COLUMN)] = 1024


class StableCounts(_Pick):
    """The groups that occur often enough to be named, with their noisy counts."""

    grouping = "needed"
    kind: Literal["stable_counts"] = "stable_counts"
    delta: Delta


class AboveThreshold(_Pick):
    """One question of a sparse-vector session. Question 0 pays for all, until one is above."""

    grouping = "none"
    kind: Literal["above_threshold"] = "above_threshold"
    session: SessionId
    number: Size = Field(alias="question")
    epsilon: Epsilon
    threshold: Size

    def query_id(self, back: int = 0) -> str:
        return f"{self.session}.{self.number - back}"

    def follows(self, earlier: object) -> bool:
        """Whether `earlier` is the question before this one."""
        fields = {"session": self.session, "number": self.number - 1, "epsilon": self.epsilon}
        return isinstance(earlier, AboveThreshold) and earlier == earlier.model_copy(update=fields)


Pick = Annotated[
    TopGroups | BestCounts | BestScore | NearQuantile | StableCounts | AboveThreshold,
    Field(discriminator="kind"),
]
