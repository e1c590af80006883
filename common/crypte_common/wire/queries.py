"""What an analyst asks and is told, version 1."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from crypte_common import limits
from crypte_common.accounting.budget import Amount, Epsilon
from crypte_common.accounting.chain import Witness
from crypte_common.accounting.renyi import GaussianTerms
from crypte_common.model import OMITTED_IF_EMPTY, DatasetName, Identifier, Model, Name, PeriodName
from crypte_common.planner.physical import Source
from crypte_common.query.matching import Label
from crypte_common.query.plan import SINGLE, Noise, Plan, TableSet
from crypte_common.query.wording import in_words
from crypte_common.schema import Schema
from crypte_common.wire.datasets import RowCount
from crypte_common.wire.models import AnyDescription

Confidence = Annotated[float, Field(ge=0.5, le=0.999)]


class _Form(Model):
    sql: str | None = Field(None, max_length=limits.SQL_LENGTH)
    plan: Plan | None = None

    @model_validator(mode="after")
    def _check_one_form(self) -> Self:
        forms = [form for form in ("sql", "plan", "tables") if form in type(self).model_fields]
        if sum(getattr(self, form) is not None for form in forms) != 1:
            raise ValueError(f"give exactly one of {', '.join(forms)}")
        return self


class TableQuestion(_Form):
    weight: Epsilon = Decimal(1)


class Question(_Form):
    """SQL, a plan, or a set of named tables. Give an `id` to make a query safe to repeat."""

    id: Identifier | None = None
    tables: dict[Name, TableQuestion] | None = Field(None, min_length=1, max_length=limits.TABLES)
    nonnegative: bool = False
    noise: Noise = "joint"
    model: Annotated[AnyDescription | None, OMITTED_IF_EMPTY] = None  # what the tables are for

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.model and (not self.tables or self.nonnegative):
            raise ValueError("a model comes with tables, and without nonnegative")
        return self

    @property
    def each_table(self) -> dict[str, TableQuestion]:
        return self.tables or {SINGLE: TableQuestion(sql=self.sql, plan=self.plan)}

    @property
    def wording(self) -> str:
        """Its SQL, its plan or model in words, or the names of its tables."""
        if self.model:
            return self.model.wording_on(next(iter(self.each_table.values())).plan)
        if self.tables:
            return f"Tables: {', '.join(self.tables)}"
        return in_words(self.plan) if self.plan else self.sql or ""


class Query(Question):
    """With `rho` in place of `epsilon`, the noise is Gaussian."""

    epsilon: Epsilon | None = None
    rho: Epsilon | None = None

    @model_validator(mode="after")
    def _check_one_price(self) -> Self:
        prices = [
            price for price in ("epsilon", "rho", "error") if price in type(self).model_fields
        ]
        if sum(getattr(self, price) is not None for price in prices) != 1:
            raise ValueError(f"give exactly one of {', '.join(prices)}")
        return self


class Preview(Query):
    """With `error`: find the epsilon for 95% intervals of that half-width."""

    error: Annotated[float, Field(gt=0)] | None = None


class MeasureCost(Model):
    measure: str
    source: Source
    cells: int
    sensitivity: float  # like the scale, in the units of the column
    epsilon: Amount
    scale: float


class ExpectedError(Model):
    table: Name
    output: Name
    error: float | None  # half of a 95% interval; None if it has no bound


class Payers(Model):
    """The periods that a query would charge."""

    wording: str
    tightest: PeriodName
    remaining: Amount  # there, for this analyst
    lifetime_epsilon: Amount  # the cost to someone who is in all of them
    lifetime_remaining: Amount | None


class Explanation(Model):
    """What a query would cost, how it would run, and how good its answer would be."""

    source: Source
    noise: Noise
    rho: float | None  # set if the noise is Gaussian
    epsilon: Amount
    delta: Amount
    opening: GaussianTerms | None  # set while the CSP's operator has yet to open Gaussian noise
    remaining: Amount  # after a join, the lesser of the two datasets'
    affordable: bool
    periods: tuple[PeriodName, ...] = ()  # each would pay the epsilon
    payers: Annotated[Payers | None, OMITTED_IF_EMPTY] = None
    refusal: Annotated[str | None, OMITTED_IF_EMPTY] = None  # why it is not affordable
    dataset_rows: RowCount
    indexes: tuple[Name, ...]  # the columns whose DP index it would use
    traffic: int  # bytes between the servers, roughly
    linking: Annotated[int, OMITTED_IF_EMPTY] = 0  # of those, to link people, which is done once
    measures: tuple[MeasureCost, ...]
    errors: tuple[ExpectedError, ...]
    notes: tuple[str, ...] = ()
    plans: TableSet

    @property
    def plan(self) -> Plan:
        """The plan of a single query, or the first of a set."""
        return next(iter(self.plans.tables.values())).plan


class Evidence(Model):
    """The noisy measurements behind an answer, from which its intervals are worked out."""

    version: Literal[1] = 1
    definition: Schema = Field(alias="schema")
    plans: TableSet
    sql: dict[str, str]
    period_rows: Annotated[dict[PeriodName, RowCount], OMITTED_IF_EMPTY] = {}
    renyi_order: int | None = None
    threshold_id: Identifier | None = None  # of a sparse vector
    ledger: Witness | None = None  # as the answer left it
    joined: Annotated[Witness | None, OMITTED_IF_EMPTY] = None  # the other ledger that paid
    # Whether the cap held over all of a person's uploads in a period, and not only within each.
    across_uploads: Annotated[bool, OMITTED_IF_EMPTY] = False
    model: Annotated[AnyDescription | None, OMITTED_IF_EMPTY] = None
    measured: bytes = Field(repr=False)


class Released(Model):
    id: Identifier
    dataset: DatasetName
    epsilon: Amount
    delta: Amount
    rho: float | None  # set if the noise is Gaussian
    noise: Noise
    source: Source
    dataset_rows: RowCount
    snapshot: str
    answered: datetime
    periods: tuple[PeriodName, ...] = ()  # each paid the epsilon
    notes: tuple[str, ...] = ()
    evidence: Evidence | None = Field(None, repr=False)


class Grid(Model):
    columns: tuple[str, ...]
    rows: tuple[tuple[Label, ...], ...]


class Answer(Released, Grid):
    """To a single query."""


class SetAnswer(Released):
    tables: dict[str, Grid]


class Progress(Model):
    """A query that is still running."""

    id: Identifier
    done: float  # from 0 to 1


JobKind = Literal["query", "index", "cache", "explain", "reply"]


class RunningJob(Progress):
    """A job that is at work, or waits for its turn. A "reply" formats a stored answer."""

    kind: JobKind
    analyst: Name
    token_id: str
    dataset: DatasetName | None  # once it is known
    started: datetime
    query: Query | None  # if it is one
    wording: str | None


class PastQuery(Model):
    analyst: Name
    dataset: DatasetName
    asked: datetime
    answered: bool  # if not, send `query` again: it is charged at most once
    query: Query
    wording: str  # its SQL, its plan or model in words, or the names of its tables
    epsilon: Amount | None  # like `delta`, what the ledger charged; None until it is answered
    delta: Amount | None
