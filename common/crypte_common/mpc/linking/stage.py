"""A step of linking after the cap. It adds planes to the rows, which stay where they are."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from crypte_common.encoding.masked_rows import Planes
from crypte_common.mpc.linking.link import Link
from crypte_common.mpc.linking.rows import Rows
from crypte_common.schema.columns import Column


class Stage(ABC):
    reads_right: ClassVar[bool] = False  # its link takes in the dataset that is joined

    fingerprint: str  # of all but the uploads that its planes depend on
    planes: int  # that the rows have been given, once it is done
    carried: int  # bits of each entry that travel through the link
    gates: int  # for each row, roughly
    joined: Mapping[str, Column] = {}

    @abstractmethod
    async def add(self, rows: Rows, link: Link, right: Rows | None) -> list[Planes]: ...
