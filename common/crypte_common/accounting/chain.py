"""A dataset's ledger as a hash chain: public, and checked alike by clients and both servers."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import reduce
from typing import Annotated, Literal

from pydantic import Field, StrictInt

from crypte_common.accounting.budget import Amount, Budget, added, plain
from crypte_common.errors import Conflict, InvalidInput
from crypte_common.faults import shaped
from crypte_common.model import DatasetName, Identifier, Model, Name, digest, validating

PAGE_ENTRIES = 256
MOST_WITNESSES = 16  # in one request

Hash = Annotated[str, shaped(r"^[0-9a-f]{64}$", "64 lower-case hexadecimal digits")]
Kind = Literal["query", "index", "gaussian", "allowance"]
Position = Annotated[StrictInt, Field(ge=0, lt=2**62)]


class Head(Model):
    """The last entry of a chain, which vouches for all before it."""

    number: Position
    hash: Hash

    @classmethod
    def start(cls, dataset_id: str) -> Head:
        return cls(number=0, hash=digest("crypte ledger 1", dataset_id))


class Witness(Model):
    """A head that someone has seen in a dataset's ledger."""

    dataset: DatasetName
    dataset_id: Identifier
    head: Head

    @property
    def text(self) -> str:
        return f"{self.dataset},{self.dataset_id},{self.head.number},{self.head.hash}"

    @property
    def path(self) -> str:
        """Where the CSP says whether its ledger has had the head."""
        head = f"number={self.head.number}&hash={self.head.hash}"
        return f"/datasets/{self.dataset}/ledger/holds?id={self.dataset_id}&{head}"

    @classmethod
    def from_text(cls, text: str) -> Witness:
        try:
            dataset, dataset_id, number, hash = text.split(",")
            with validating("ledger entry"):
                head = Head(number=int(number), hash=hash)
                return cls(dataset=dataset, dataset_id=dataset_id, head=head)
        except ValueError:
            raise InvalidInput("Name a ledger entry as `dataset,id,number,hash`.") from None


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

    def chained_to(self, head: Head) -> Entry:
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

    @property
    def event(self) -> Event:
        """What stays the same if a recovery moves the entry."""
        return Event(**self.model_dump(exclude={"number", "hash"}))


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


def both_rolled_back(seen: Witness) -> Conflict:
    return Conflict(
        f"You have seen entry {seen.head.number} of the ledger of {seen.dataset!r}, which the CSP "
        "now lacks. It has probably been restored from a backup, and spent budget has come back. "
        "Tell the CSP's operator, who can run `crypte-csp recover` on the "
        "Analytics Server's mirror or on an export of the ledger. If neither has the entry, go on "
        f"with `crypte ledger {seen.dataset} --accept-restore`, or `dataset.accept_restore()`."
    )
