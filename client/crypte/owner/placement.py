"""What a dataset's past and periods ask of a table, beyond the latest schema."""

from dataclasses import dataclass
from typing import Self

from crypte_common.schema import Schema
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.periods import Period


@dataclass(frozen=True)
class Placement:
    earlier_schemas: tuple[Schema, ...] = ()
    period: Period | None = None  # that the table is for
    periods: tuple[Period, ...] = ()

    @classmethod
    def of(cls, info: DatasetInfo, period: str | None) -> Self:
        """A period must be open. It needs no name if no open one has dates to check."""
        if period is None and not any(info.period(each).dates for each in info.open_periods):
            return cls(info.earlier_schemas)
        return cls(info.earlier_schemas, info.period(info.segment(period).period), info.periods)

    def added(self, column: str) -> bool:
        return bool(self.earlier_schemas) and column not in self.earlier_schemas[0].columns
