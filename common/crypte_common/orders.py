"""What the AS asks of the CSP, version 1."""

from typing import Literal

from pydantic import Field

from crypte_common.budget import Epsilon
from crypte_common.messages import RowCount
from crypte_common.model import DatasetName, Identifier, Model, Name
from crypte_common.plan import Noise, TableSet

PROCEED = b"proceed"
"""On the channel: from the CSP, the order is accepted; from the AS, release the answer."""


class Order(Model):
    """One attempt at a query. Every attempt has masks and shares of its own."""

    version: Literal[1] = 1
    dataset_id: Identifier
    query_id: Identifier
    attempt: Identifier
    analyst: Name
    plans: TableSet
    epsilon: Epsilon
    noise: Noise
    snapshot: Identifier
    rows: RowCount


class TotalsOrder(Model):
    """An order that needs no rounds, with the masked ciphertexts of its tallies."""

    order: Order
    ciphertexts: bytes = Field(repr=False)


class Release(Model):
    """The CSP's share of the noisy answer, for the one attempt that was charged."""

    attempt: Identifier
    share: bytes = Field(repr=False)


class Seal(Model):
    """All that the CSP needs to rebuild the pad of one part."""

    upload_id: Identifier
    index: RowCount
    rows: RowCount
    sealed_seed: bytes


class Seals(Model):
    seals: tuple[Seal, ...]


class Reader(Model):
    """Lets the holder of an AS token read the public facts of its datasets at the CSP."""

    pass_hash: Identifier
    datasets: tuple[DatasetName, ...] | None
    revoked: bool
