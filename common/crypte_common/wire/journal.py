"""What the servers tell each other to find out whether one of them has gone back in time."""

from typing import Literal

from pydantic import Field

from crypte_common.accounting.chain import Head
from crypte_common.model import UNNAMED, DatasetName, Identifier, Model
from crypte_common.wire.datasets import RowCount
from crypte_common.wire.periods import AnyPeriod

PAGE_RECORDS = 2048  # fits the limit of a request
AWAITS_RECOVERY = (
    "A restored CSP awaits `recover`: its operator must run `crypte-csp recover` on the output of "
    "`crypte-analytics mirror`."
)

Fate = Literal["stored", "failed", "withdrawn"]
FATES: tuple[Fate, ...] = "stored", "failed", "withdrawn"
Agreement = Literal["unknown", "incomplete", "agreed"]


class Record(Model):
    """The public facts of one upload."""

    id: Identifier
    fate: Fate
    rows: RowCount
    owner_tag: Identifier | None  # only the AS can read it, and it differs for each upload
    replaced_by: Identifier | None
    period: AnyPeriod = UNNAMED

    def is_past(self, fate: Fate) -> bool:
        """A fate only moves on, so of two the later is the true one, whichever server has it."""
        return FATES.index(self.fate) > FATES.index(fate)


class Records(Model):
    records: tuple[Record, ...] = Field(max_length=PAGE_RECORDS)


class Comparison(Model):
    """The AS has taken in the journal, and reported all that the journal lacked."""

    head: Head  # of its mirror
    lacks_uploads: bool


class Standing(Model):
    """How a dataset's last comparison ended. It is unknown again whenever the CSP starts."""

    name: DatasetName
    id: Identifier
    edition: str
    agreement: Agreement
    awaits_recovery: bool
