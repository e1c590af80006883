"""What clients and servers send each other about datasets, uploads and tokens."""

from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from crypte_common import limits
from crypte_common.accounting.accounts import Accounts
from crypte_common.accounting.budget import Amount, Budget, Delta, Epsilon
from crypte_common.accounting.chain import Head
from crypte_common.accounting.renyi import GaussianTerms
from crypte_common.crypto.paillier import KeyBits, PublicKey
from crypte_common.crypto.provenance import SALT_BYTES
from crypte_common.encoding.masked_rows import SEALED_SEED_BYTES
from crypte_common.encoding.totals import Layout, layout_of
from crypte_common.model import DatasetName, Identifier, Model, Name, digest, of_bytes
from crypte_common.schema import Schema

RowCount = Annotated[StrictInt, Field(ge=0, le=limits.ROWS)]
UserRole = Literal["operator", "owner", "analyst"]


class NewDataset(Model):
    name: DatasetName
    definition: Schema = Field(alias="schema")
    budget: Epsilon
    delta: Delta | None = None  # for Gaussian noise, stable histograms and indexes
    gaussian: bool = False  # pay for opening Gaussian noise at once
    key_bits: KeyBits = 3072


class DatasetInfo(Model):
    """The public facts of a dataset, as the CSP states them."""

    version: Literal[1] = 1
    id: Identifier
    name: DatasetName
    definition: Schema = Field(alias="schema")
    paillier_key: PublicKey
    sealing_key: bytes = of_bytes(32)
    budget: Budget
    delta: Budget
    gaussian: GaussianTerms | None = None
    allowances: dict[str, Budget] = {}  # for the analysts who have one
    reuses_name: bool = False  # a dataset that was deleted had the same name
    head: Head | None = None  # of the ledger

    @property
    def unopened(self) -> GaussianTerms | None:
        """The terms of Gaussian noise, while its one-time price is still to be paid."""
        return None if self.gaussian is None or self.gaussian.opened else self.gaussian

    def remaining_for(self, analyst: str) -> Decimal:
        return min(self.budget.remaining, self.allowances.get(analyst, self.budget).remaining)

    @property
    def accounts(self) -> Accounts:
        """Of the analysts, it knows only those who have an allowance."""
        return Accounts(
            self.budget,
            self.delta,
            bool(self.gaussian and self.gaussian.opened),
            {name: each.spent for name, each in self.allowances.items()},
            {name: each.total for name, each in self.allowances.items()},
        )

    @cached_property
    def key_fingerprint(self) -> str:
        key = self.paillier_key
        return digest("crypte keys", key.modulus, key.base, self.sealing_key)[:32]

    @property
    def layout(self) -> Layout:
        return layout_of(self.definition, self.paillier_key.slots)


class Allowance(Model):
    """The most that one analyst may spend of a dataset's budget in all. None lifts the cap."""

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


class Contributor(Model):
    owner: Name
    rows: RowCount


class Contributors(Model):
    """Of the uploads that are neither withdrawn nor set aside."""

    owners: int
    rows: RowCount
    largest: tuple[Contributor, ...]  # empty for an analyst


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
