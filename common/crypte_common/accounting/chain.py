"""A dataset's ledger as a hash chain: public, and checked alike by clients and both servers."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import reduce
from typing import Annotated, Literal

from pydantic import Field, StrictInt, StringConstraints

from crypte_common.accounting.budget import Amount, Budget, added, plain
from crypte_common.errors import Conflict
from crypte_common.model import Identifier, Model, Name, digest

PAGE_ENTRIES = 256

Hash = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Kind = Literal["query", "index", "gaussian", "allowance"]
Position = Annotated[StrictInt, Field(ge=0, lt=2**62)]


class Head(Model):
    """The last entry of a chain, which vouches for all before it."""

    number: Position
    hash: Hash

    @classmethod
    def start(cls, dataset_id: str) -> "Head":
        return cls(number=0, hash=digest("crypte ledger 1", dataset_id))


class Event(Model):
    """A charge, or the setting of an analyst's allowance."""

    time: str = Field(max_length=64)
    kind: Kind
    analyst: Name
    query_id: Identifier | None = None
    epsilon: Amount = Decimal()
    delta: Amount = Decimal()
    allowance: Amount | None = None
    order: Hash | None = None  # binds the entry to its plan and snapshot without showing them

    def chained_to(self, head: Head) -> "Entry":
        fields = {name: getattr(self, name) for name in Event.model_fields}
        texts = (plain(v) if isinstance(v, Decimal) else v or "" for v in fields.values())
        number = head.number + 1
        return Entry(**fields, number=number, hash=digest(head.hash, str(number), *texts))


class Entry(Event):
    number: Position
    hash: Hash

    @property
    def head(self) -> Head:
        return Head(number=self.number, hash=self.hash)


class Chain(Model):
    """Consecutive entries of one dataset's ledger."""

    version: Literal[1] = 1
    dataset_id: Identifier
    entries: tuple[Entry, ...]


class Ledger(Chain):
    """Entries with the budget that the CSP stated at the same moment."""

    budget: Budget
    delta: Budget

    def verify(self, witnessed: Head | None = None) -> None:
        """Raise `Conflict` unless it is whole, adds up, and holds a head that was seen before."""
        start = Head.start(self.dataset_id)
        follow(start, self.entries)
        if spent_by(self.entries) != (self.budget.spent, self.delta.spent):
            raise Conflict("The ledger's entries do not add up to what the CSP says is spent.")
        if witnessed and witnessed not in (start, *(entry.head for entry in self.entries)):
            raise rolled_back(witnessed)


def follow(head: Head, entries: Iterable[Entry]) -> Head:
    """Where `entries` lead from `head`, if each is chained to the one before."""
    for entry in entries:
        if entry.chained_to(head) != entry:
            raise Conflict(f"The ledger's chain is broken at entry {head.number + 1}.")
        head = entry.head
    return head


def spent_by(events: Sequence[Event]) -> tuple[Decimal, Decimal]:
    """Epsilon and delta."""
    return (
        reduce(added, (event.epsilon for event in events), Decimal()),
        reduce(added, (event.delta for event in events), Decimal()),
    )


def rolled_back(witnessed: Head) -> Conflict:
    return Conflict(
        f"The CSP's ledger lacks entry {witnessed.number} as it was seen before, so the CSP has "
        "probably been restored from a backup. Nothing is answered until its operator has run "
        "`crypte-csp recover` on the output of `crypte-analytics mirror`."
    )
