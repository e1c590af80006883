"""A dataset's ledger as a hash chain: public, and checked alike by clients and both servers."""

from collections.abc import Iterable
from decimal import Decimal
from functools import reduce
from typing import Annotated, Literal

from pydantic import Field, StrictInt

from crypte_common.accounting.budget import Amount, Budget, added, plain
from crypte_common.errors import Conflict, InvalidInput
from crypte_common.faults import shaped
from crypte_common.model import (
    OMITTED_IF_EMPTY,
    UNNAMED,
    DatasetName,
    Identifier,
    Model,
    Name,
    PeriodName,
    digest,
    validating,
)

PAGE_ENTRIES = 256
MOST_WITNESSES = 16  # in one request

Hash = Annotated[str, shaped(r"^[0-9a-f]{64}$", "64 lower-case hexadecimal digits")]
Kind = Literal["query", "index", "gaussian", "allowance", "period", "drop", "revision"]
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
    """A charge, the setting of an allowance, a period that opens or is dropped, or a revision."""

    time: str = Field(max_length=64)
    kind: Kind
    analyst: Name
    query_id: Identifier | None = None
    epsilon: Amount = Decimal()
    delta: Amount = Decimal()
    allowance: Amount | None = None
    order: Hash | None = None  # binds the entry to its plan and snapshot, or to its schema
    periods: Annotated[tuple[PeriodName, ...], OMITTED_IF_EMPTY] = ()  # each paid all of it
    # With periods: what it cost someone who is in all of them.
    lifetime_epsilon: Annotated[Amount, OMITTED_IF_EMPTY] = Decimal()

    @property
    def charged(self) -> tuple[str, ...]:
        return self.periods or (UNNAMED,)

    def chained_to(self, head: Head) -> Entry:
        """An event without periods is hashed in the first format, which had no such fields."""
        fields = {name: getattr(self, name) for name in Event.model_fields}
        *values, periods, lifetime = fields.values()
        values += [lifetime, *periods] if periods or lifetime else []
        texts = (plain(v) if isinstance(v, Decimal) else v or "" for v in values)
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


class Spending(Model):
    """Of one period."""

    budget: Budget
    delta: Budget


class Ledger(Chain):
    """Entries with the budgets that the CSP stated at the same moment.

    With periods, `budget` and `delta` are those of the period that has the least left.
    """

    budget: Budget
    delta: Budget
    periods: Annotated[dict[PeriodName, Spending], OMITTED_IF_EMPTY] = {}
    lifetime: Annotated[Budget | None, OMITTED_IF_EMPTY] = None

    def verify(self, witnessed: Head | None = None) -> None:
        """Raise `Conflict` unless it is whole, adds up, and holds a head that was seen before."""
        start = Head.start(self.dataset_id)
        follow(start, self.entries)
        stated = self.periods or {UNNAMED: Spending(budget=self.budget, delta=self.delta)}
        spent = dict.fromkeys(stated, (Decimal(), Decimal())) | spent_by(self.entries)
        lifetime = reduce(added, (entry.lifetime_epsilon for entry in self.entries), Decimal())
        if spent != {name: (own.budget.spent, own.delta.spent) for name, own in stated.items()} or (
            self.lifetime and self.lifetime.spent != lifetime
        ):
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


def spent_by(events: Iterable[Event]) -> dict[str, tuple[Decimal, Decimal]]:
    """The epsilon and delta of each period that has been charged."""
    spent: dict[str, tuple[Decimal, Decimal]] = {}
    for event in events:
        for period in event.charged if event.epsilon or event.delta else ():
            epsilon, delta = spent.get(period, (Decimal(), Decimal()))
            spent[period] = added(epsilon, event.epsilon), added(delta, event.delta)
    return spent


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
