"""What clients and servers send each other about datasets, uploads and tokens."""

from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from crypte_common import limits
from crypte_common.accounting.books import Books
from crypte_common.accounting.budget import Amount, Budget, Delta, Epsilon
from crypte_common.accounting.chain import Head
from crypte_common.accounting.renyi import GaussianTerms
from crypte_common.crypto.paillier import KeyBits, PublicKey
from crypte_common.crypto.provenance import SALT_BYTES
from crypte_common.encoding.masked_rows import SEALED_SEED_BYTES
from crypte_common.model import (
    OMITTED_IF_EMPTY,
    UNNAMED,
    DatasetName,
    Identifier,
    Model,
    Name,
    PeriodName,
    of_bytes,
)
from crypte_common.schema import Schema
from crypte_common.schema.revisions import asked_schema
from crypte_common.wire.periods import (
    Dates,
    Period,
    SealingKey,
    Segment,
    key_fingerprint,
    period_meant,
    without_keys,
)

RowCount = Annotated[StrictInt, Field(ge=0, le=limits.ROWS)]
UserRole = Literal["operator", "owner", "analyst"]


class NewDataset(Model):
    name: DatasetName
    definition: Schema = Field(alias="schema")
    budget: Epsilon
    delta: Delta | None = None  # for Gaussian noise, stable histograms and indexes
    gaussian: bool = False  # pay for opening Gaussian noise at once
    key_bits: KeyBits = 3072
    period: PeriodName | None = None  # the first. Each gets the budget and the delta
    dates: Dates | None = None
    lifetime_budget: Epsilon | None = None

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        if self.period is None and (self.dates or self.lifetime_budget):
            raise ValueError("dates and a lifetime budget need a `period`")
        return self


class DatasetInfo(Model):
    """The public facts of a dataset, as the CSP states them.

    With periods, the keys are those of the last open one, and the budgets those of the open one
    that has the least left.
    """

    version: Literal[1] = 1
    id: Identifier
    name: DatasetName
    definition: Schema = Field(alias="schema")
    paillier_key: PublicKey | None  # None once every period is dropped
    sealing_key: SealingKey | None
    budget: Budget
    delta: Budget
    gaussian: GaussianTerms | None = None
    allowances: dict[str, Budget] = {}  # for the analysts who have one
    reuses_name: bool = False  # a dataset that was deleted had the same name
    head: Head | None = None  # of the ledger
    periods: tuple[Period, ...] = ()  # in order
    lifetime: Budget | None = None
    earlier_schemas: tuple[Schema, ...] = Field((), repr=False)
    edition: str = ""  # changes whenever a period opens or is dropped, and with each revision

    @property
    def unopened(self) -> GaussianTerms | None:
        """The terms of Gaussian noise, while some open period has yet to pay its one-time price."""
        return None if self.gaussian is None or self.gaussian.opened else self.gaussian

    @property
    def revisions(self) -> tuple[Schema, ...]:
        return (*self.earlier_schemas, self.definition)

    @property
    def key_fingerprint(self) -> str | None:
        key = self.paillier_key
        return key_fingerprint(key, self.sealing_key) if key and self.sealing_key else None

    @cached_property
    def by_period(self) -> dict[str, Period]:
        """Without periods, it has the one that is unnamed."""
        if self.periods:
            return {period.name: period for period in self.periods}
        same = "id", "paillier_key", "sealing_key", "budget", "delta", "allowances"
        is_open = bool(self.gaussian and self.gaussian.opened)
        own = Period(name=UNNAMED, gaussian_open=is_open, **{n: getattr(self, n) for n in same})
        return {UNNAMED: own}

    @cached_property
    def open_periods(self) -> tuple[str, ...]:
        return tuple(name for name, period in self.by_period.items() if period.state == "open")

    @cached_property
    def dropped_periods(self) -> tuple[str, ...]:
        return tuple(period.name for period in self.periods if period.state == "dropped")

    @cached_property
    def books(self) -> Books:
        return Books({name: each.accounts for name, each in self.by_period.items()}, self.lifetime)

    def asked_schema(self, empty: tuple[str, ...] = ()) -> Schema:
        """What queries see. `empty` has the periods without rows, if the caller knows them."""
        names = tuple(period.name for period in self.periods)
        return asked_schema(self.revisions, names, empty, self.dropped_periods)

    def period(self, name: str | None) -> Period:
        """Without a name: the only one that is open."""
        if name in self.by_period:
            return self.by_period[name]
        states = {name: period.state for name, period in self.by_period.items()}
        return self.by_period[period_meant(self.name, states, name)]

    def segment(self, period: str | None = None, revision: int = -1) -> Segment:
        """Where an upload goes: by default under the last revision."""
        own, revisions = self.period(period), self.revisions
        if not (own.paillier_key and own.sealing_key):
            raise without_keys(self.name, own.name, own.state)
        return Segment(
            self.name,
            self.id,
            own.name,
            own.id,
            revision % len(revisions),
            revisions[revision],
            own.paillier_key,
            own.sealing_key,
        )

    def find_segment(self, period: str, revision: int, id: str) -> Segment | None:
        """None if it was dropped, is newer than these facts, or a restored CSP has lost it."""
        if (key := (period, revision)) not in self._segments:
            own = self.by_period.get(period)
            if not own or own.state != "open" or revision >= len(self.revisions):
                return None
            self._segments[key] = self.segment(period, revision)
        return self._segments[key] if self._segments[key].id == id else None

    @cached_property
    def _segments(self) -> dict[tuple[str, int], Segment]:
        return {}


class Allowance(Model):
    """The most that one analyst may spend of each period's budget. None lifts the cap."""

    analyst: Name
    epsilon: Amount | None
    ahead: bool = False  # the analyst need not have a token yet


class DeltaGrant(Model):
    """Lets one query or index take a larger part of the dataset's delta than of its epsilon."""

    analyst: Name
    query_id: Identifier
    delta: Delta


class NewIndex(Model):
    """Give an `id` to make the request safe to repeat."""

    id: Identifier | None = None
    column: Name
    epsilon: Epsilon
    delta: Delta
    period: Annotated[PeriodName | None, OMITTED_IF_EMPTY] = None  # where several are open


class CrossProduct(Model):
    """Columns whose cells to keep at hand."""

    id: Identifier | None = None
    columns: tuple[Name, ...] = Field(min_length=1, max_length=limits.GROUPINGS)


class Ready(Model):
    """An index or cached cells, over the first `rows` rows."""

    id: Identifier
    dataset: DatasetName
    rows: RowCount


class Part(Model):
    """A stretch of masked rows."""

    rows: Annotated[StrictInt, Field(ge=1)]
    sealed_seed: bytes = of_bytes(SEALED_SEED_BYTES)
    planes: bytes = Field(repr=False)
    ids: Annotated[bytes, OMITTED_IF_EMPTY] = Field(b"", repr=False)  # masked too, under `person`


class Upload(Model):
    """A whole upload, except for the parts that were staged ahead of it."""

    version: Literal[2] = 2
    salt: bytes = of_bytes(SALT_BYTES)  # of the sender's tag
    key_fingerprint: Identifier
    schema_fingerprint: Identifier
    rows: Annotated[RowCount, Field(ge=1)]
    totals: bytes = Field(repr=False)
    proof: bytes = Field(repr=False)
    staged_seeds: tuple[bytes, ...] = ()  # the sealed seed of each staged part, in order
    last_part: Part | None = None
    replaces: Identifier | None = None  # an earlier upload, withdrawn in the same step


class StoredUpload(Model):
    """The AS's acknowledgement of an upload."""

    id: Identifier
    dataset: DatasetName
    owner: Name
    rows: RowCount
    size: int  # bytes of ciphertexts and masked rows
    received: datetime
    withdrawn: bool
    check: Literal["pending", "passed", "failed", "lost"] | None  # None once withdrawn
    fault: str | None  # why it failed, and was set aside
    period: PeriodName | None = None


class Contributor(Model):
    owner: Name
    rows: RowCount


class Contributors(Model):
    """Of the uploads that are neither withdrawn nor set aside."""

    owners: int
    rows: RowCount
    largest: tuple[Contributor, ...]  # empty for an analyst
    period_rows: Annotated[dict[PeriodName, RowCount], OMITTED_IF_EMPTY] = {}


class Collection(Model):
    """Whether a dataset takes uploads."""

    open: bool


class NewToken(Model):
    name: Name
    role: UserRole
    datasets: tuple[DatasetName, ...] | None = Field(None, min_length=1)
    ahead: bool = False  # a dataset need not exist yet: the token is for the next of that name

    @model_validator(mode="after")
    def _check_scope(self) -> Self:
        if (self.datasets is None) != (self.role == "operator"):
            raise ValueError("owners and analysts need a list of datasets; operators take none")
        return self


class TokenInfo(Model):
    id: Identifier
    name: Name
    role: str
    datasets: tuple[DatasetName, ...] | None
    revoked: bool


class IssuedToken(TokenInfo):
    """The only time that the secret is shown."""

    token: str = Field(repr=False)
