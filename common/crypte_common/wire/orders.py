"""What the AS asks of the CSP. The ledger stores charged orders, so old ones must still parse."""

import json
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from crypte_common import limits
from crypte_common.accounting.accounts import Charge
from crypte_common.accounting.budget import Amount, Delta, Epsilon
from crypte_common.accounting.chain import Entry, Head
from crypte_common.model import (
    OMITTED_IF_EMPTY,
    UNNAMED,
    DatasetName,
    Identifier,
    Model,
    Name,
    PeriodName,
)
from crypte_common.planner.physical import PhysicalPlan, plan_tables
from crypte_common.query.plan import Noise, TableSet
from crypte_common.schema import Schema
from crypte_common.wire.datasets import RowCount
from crypte_common.wire.periods import AnyPeriod, SegmentName


class Precompute(Model):
    """In place of an order: add a slice to the connection's stock."""

    kind: Literal["precompute"] = "precompute"


class Accepted(Model):
    """From the CSP: the order may go ahead."""

    kind: Literal["accepted"] = "accepted"


class EndOfRows(Model):
    """From the AS, after the last block of a piece."""

    kind: Literal["end of rows"] = "end of rows"


class Scanned(Model):
    """From the AS, after the last pass. If a withdrawal spoilt a piece, the order ends here."""

    kind: Literal["scanned"] = "scanned"
    is_whole: bool


class Committed(Model):
    """From the AS: its share is on disk, so charge for the other and release it."""

    kind: Literal["committed"] = "committed"


class Done(Model):
    """From the CSP: its part of an order that releases nothing is finished."""

    kind: Literal["done"] = "done"


class Charged(Model):
    """One attempt at something that spends budget. Each has masks and shares of its own."""

    version: Literal[1] = 1
    dataset: DatasetName
    dataset_id: Identifier
    query_id: Identifier
    attempt: Identifier
    analyst: Name
    epsilon: Amount
    delta: Amount = Decimal()
    snapshot: Identifier
    generation: int  # rises with each withdrawal
    rows: RowCount
    head: Head  # of the AS's mirror; a ledger that lacks it has been rolled back
    edition: str = ""  # of the dataset, as the AS knows it
    periods: tuple[AnyPeriod, ...] = Field((UNNAMED,), max_length=limits.PERIODS)  # that pay

    @property
    def charge(self) -> Charge:
        return Charge(self.analyst, self.epsilon, self.delta, periods=self.periods)


class Route(Model):
    """Where the cells of one tally that the totals do not cover come from."""

    cached: Identifier | None = None
    # Unless they all stay as they are: its pieces that still count, in groups that become one.
    kept: tuple[tuple[RowCount, ...], ...] | None = None
    scan: RowCount | None = None  # the pass over the rows that adds to them
    halved: bool = False  # scan one of two groups, and take the other from the totals


class SegmentRoutes(SegmentName):
    """How a query reads one segment."""

    snapshot: Identifier
    rows: RowCount
    routes: tuple[Route, ...] = ()
    pieces: tuple[Annotated[int, Field(ge=1, le=256)], ...] = ()  # how many each pass has
    on_cluster: tuple[RowCount, ...] = ()  # the passes that run as tasks
    link: Identifier | None = None  # stands for the uploads that its rows were linked with


class Joined(Model):
    """The dataset that a query joins. Its ledger is charged too."""

    dataset: DatasetName
    dataset_id: Identifier
    head: Head
    edition: str
    periods: tuple[AnyPeriod]


class Order(Charged):
    kind: Literal["query", "cache"] = "query"  # "cache" stops short of noise, charge and release
    plans: TableSet
    noise: Noise
    renyi_order: int | None = None
    empty: tuple[PeriodName, ...] = ()  # the periods without rows, which make no groups
    segments: tuple[SegmentRoutes, ...] = ()
    indexes: tuple[Identifier, ...] = ()
    has_cluster: bool = False
    # In a sparse vector: the attempt that paid, from which its threshold's noise is derived.
    threshold_id: Identifier | None = None
    joined: Joined | None = None

    @property
    def as_joined(self) -> Order | None:
        """As the other dataset's ledger takes it."""
        if self.joined is None:
            return None
        return self.model_copy(update={**dict(self.joined), "joined": None})

    @property
    def charge(self) -> Charge:
        return replace(super().charge, gaussian="needs" if self.renyi_order else None)

    def planned(self, asked: Schema) -> PhysicalPlan:
        physical = plan_tables(self.plans, asked, self.epsilon, self.noise, self.renyi_order)
        return replace(physical, rows=self.rows)


class TaskOrder(Model):
    """One run of a task: a scan of some blocks, whose share the CSP keeps for the order."""

    version: Literal[1] = 1
    kind: Literal["task"] = "task"
    order: Order
    segment: RowCount  # its place in the order
    scan: RowCount  # the pass
    task: RowCount
    run: Identifier  # new each time that the task runs


class LinkOrder(Model):
    """Link the uploads that the AS lists next. It opens nothing, and is free."""

    version: Literal[1] = 1
    kind: Literal["link"] = "link"
    dataset: DatasetName
    dataset_id: Identifier
    order: Order | None = None  # the query that needs it. Without one, only the cap is applied


class Stored(Model):
    """Names the pad of one of linking's results. Without a nonce, it is not stored."""

    nonce: bytes = Field(b"", max_length=32)
    block: RowCount = 0


class Runs(Model):
    """In place of a pass's blocks: for each of its tasks in turn, the one run that counts."""

    runs: tuple[Identifier | None, ...]  # none if its rows were withdrawn
    pieces: tuple[RowCount, ...]  # the piece that each belongs to
    rows: RowCount


class IndexOrder(Charged):
    kind: Literal["index"] = "index"
    segment: SegmentName = SegmentName()
    column: Name
    epsilon: Epsilon
    delta: Delta
    kept: tuple[Identifier, ...] = ()  # the earlier indexes that no withdrawal has destroyed


class CheckOrder(Model):
    """Compare some uploads' totals with their rows. It opens one bit, and is free."""

    version: Literal[1] = 1
    kind: Literal["check"] = "check"
    dataset: DatasetName
    dataset_id: Identifier
    segment: SegmentName
    seed: bytes = Field(min_length=16, max_length=16)


AnyOrder = Order | IndexOrder | CheckOrder | TaskOrder | LinkOrder
_CHARGED = TypeAdapter[Order | IndexOrder](
    Annotated[Order | IndexOrder, Field(discriminator="kind")]
)
_ROUTES_BEFORE_SEGMENTS = "routes", "pieces", "spread"


def stored_order(text: str) -> Order | IndexOrder:
    """Of any release. The routes of an old one are left out, as nothing reads them again."""
    fields = json.loads(text)
    kept = {name: value for name, value in fields.items() if name not in _ROUTES_BEFORE_SEGMENTS}
    return _CHARGED.validate_json(json.dumps(kept))


class Missing(Model):
    """In place of `Accepted`: cached cells or indexes that the CSP does not have."""

    missing: tuple[Identifier, ...]


class TotalsOrder(Model):
    """An order that needs no rounds, with the masked ciphertexts of its tallies."""

    order: Order
    ciphertexts: bytes = Field(repr=False)


class Release(Model):
    """The CSP's share of the noisy answer, for the one attempt that was charged."""

    attempt: Identifier
    share: bytes = Field(repr=False)
    entries: tuple[Entry, ...]  # those after the order's head, up to a page
    joined_entries: tuple[Entry, ...] = ()  # the same of the dataset that it joins


class Seal(Model):
    """All that the CSP needs to rebuild the pad of one part."""

    upload_id: Identifier
    sender: Identifier | None
    index: RowCount
    rows: RowCount
    sealed_seed: bytes
    ids: Annotated[RowCount, OMITTED_IF_EMPTY] = 0  # how many it brings


class Seals(Model):
    seals: tuple[Seal, ...]
    linked: Annotated[Stored | None, OMITTED_IF_EMPTY] = None  # the planes that were added to it


class Listing(SegmentName):
    """One block of the uploads that are to be linked, or to have their ids checked."""

    dataset_id: Identifier
    seals: tuple[Seal, ...]
    # For each part: a stand-in for its owner's name, and its upload's place in order of arrival.
    arrivals: tuple[tuple[str, RowCount], ...] = ()


class IndexedRows(Model):
    """The rows of one block of an index that a scan needs, as packed bits."""

    index: Identifier
    block: RowCount
    chosen: bytes


class Scope(Model):
    """What both servers know of a token."""

    dataset_ids: dict[DatasetName, Identifier]  # of those of its datasets that have been created
    revoked: bool


class Reader(Scope):
    """Lets the holder of an AS token read the public facts of its datasets at the CSP."""

    pass_hash: Identifier
    analyst: Name | None  # the name under which it can spend; the CSP gets no owner's name
    datasets: tuple[DatasetName, ...] | None
