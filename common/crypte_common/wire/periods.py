"""Periods, each with its own keys and budget, and the segments that hold their rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from crypte_common import limits
from crypte_common.accounting.accounts import Accounts
from crypte_common.accounting.budget import Budget
from crypte_common.crypto.paillier import PublicKey
from crypte_common.encoding.totals import Layout, layout_of
from crypte_common.errors import InvalidInput, NotFound
from crypte_common.model import UNNAMED, Identifier, Model, Name, PeriodName, digest, of_bytes
from crypte_common.schema import Schema

_SHOWN = 12

AnyPeriod = PeriodName | Literal[""]
SealingKey = Annotated[bytes, of_bytes(32)]
PeriodState = Literal["open", "dropped", "lost"]
"""A restore of the CSP can lose a period's keys. Opening it again keeps what it has spent."""


class Dates(Model):
    """Within these, both included, a column of each owner's file must lie. It is not uploaded."""

    column: Name
    first: date
    last: date

    def overlaps(self, other: Dates) -> bool:
        return self.first <= other.last and other.first <= self.last

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.last < self.first:
            raise ValueError("the last date is before the first")
        return self


class NewPeriod(Model):
    name: PeriodName
    dates: Dates | None = None
    gaussian: bool = False  # pay for opening Gaussian noise at once


class Period(Model):
    """The public facts of a period. It has keys while it is open."""

    name: AnyPeriod
    id: Identifier
    state: PeriodState = "open"
    dates: Dates | None = None
    paillier_key: PublicKey | None = Field(repr=False)
    sealing_key: SealingKey | None = Field(repr=False)
    budget: Budget
    delta: Budget
    gaussian_open: bool
    allowances: dict[str, Budget]

    @cached_property
    def key_fingerprint(self) -> str | None:
        key = self.paillier_key
        return key_fingerprint(key, self.sealing_key) if key and self.sealing_key else None

    @property
    def accounts(self) -> Accounts:
        """Of the analysts, it knows only those who have an allowance."""
        return Accounts(
            self.budget,
            self.delta,
            self.gaussian_open,
            {name: each.spent for name, each in self.allowances.items()},
            {name: each.total for name, each in self.allowances.items()},
        )


class SegmentName(Model):
    period: AnyPeriod = UNNAMED
    revision: Annotated[StrictInt, Field(ge=0, lt=limits.REVISIONS)] = 0


@dataclass(frozen=True, eq=False)
class Segment:
    """The uploads of one period that were made under one revision of the schema."""

    dataset: str
    dataset_id: str
    period: str
    period_id: str
    revision: int
    definition: Schema
    paillier_key: PublicKey
    sealing_key: bytes

    @cached_property
    def id(self) -> str:
        """Seals and proofs are bound to it. An unnamed period has the id of its dataset."""
        revised = digest(self.period_id, str(self.revision), self.definition.fingerprint)[:32]
        return revised if self.revision else self.period_id

    @property
    def name(self) -> SegmentName:
        return SegmentName(period=self.period, revision=self.revision)

    @cached_property
    def key_fingerprint(self) -> str:
        return key_fingerprint(self.paillier_key, self.sealing_key)

    @property
    def layout(self) -> Layout:
        return layout_of(self.definition, self.paillier_key.slots)


def key_fingerprint(key: PublicKey, sealing_key: bytes) -> str:
    return digest("crypte keys", key.modulus, key.base, sealing_key)[:32]


def period_meant(dataset: str, states: Mapping[str, PeriodState], name: str | None) -> str:
    """The period of that name, or without one the only one that is open."""
    open_ones = [each for each, state in states.items() if state == "open"]
    if name in states or (name is None and len(open_ones) == 1):
        return open_ones[0] if name is None else name
    if UNNAMED in states:
        raise InvalidInput(f"{dataset!r} was made without periods, so it has no {name!r}.")
    if not open_ones:
        raise InvalidInput(f"{dataset!r} has no open period. The CSP's operator can open one.")
    shown = ", ".join(["..."] * (len(open_ones) > _SHOWN) + open_ones[-_SHOWN:])
    if name is None:
        raise InvalidInput(
            f"{dataset!r} has several open periods: {shown}. Say which, with --period, "
            "or period= in Python."
        )
    raise NotFound(f"{dataset!r} has no period {name!r}. The open ones are: {shown}.")


def without_keys(dataset: str, period: str, state: PeriodState) -> NotFound:
    if state == "dropped":
        return NotFound(f"The period {period!r} of {dataset!r} has been dropped, with its rows.")
    return NotFound(
        f"A restore of the CSP has lost the keys of the period {period!r} of {dataset!r}. "
        "Its operator can open it again."
    )
