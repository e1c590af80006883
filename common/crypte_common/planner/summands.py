"""What a row adds to a sum."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Self, assert_never

import numpy as np
from numpy.typing import NDArray

from crypte_common.errors import InvalidInput
from crypte_common.query.predicates import Digit, Indices, Predicate, among
from crypte_common.schema import Schema
from crypte_common.schema.columns import SlottedColumn, WideColumn


@dataclass(frozen=True)
class Summand(ABC):
    """(x - centre) ** power - shift, for the row's number x, in steps.

    A centred summand lies evenly around zero, which halves a grouped sum's sensitivity.
    """

    column: str
    low: int
    high: int
    step: Decimal
    centred: bool = field(default=False, kw_only=True)
    power: int = field(default=1, kw_only=True)

    @staticmethod
    def of(name: str, schema: Schema) -> Summand:
        match column := schema.column(name):
            case WideColumn():
                return OfDigits(name, *column.span, column.step)
            case SlottedColumn():
                values = [int(value) for value in column.declared if not isinstance(value, str)]
                if not values:
                    raise InvalidInput(
                        f"{name!r} holds no numbers, so it has no sum, mean or quantile."
                    )
                slots = (*values, *[min(values)] * column.nullable)
                return OfSlots(name, min(values), max(values), Decimal(1), slots)
            case _:
                assert_never(column)

    @abstractmethod
    def digits(self) -> list[Predicate]:
        """For a scan: the binary digits of x - low."""

    @abstractmethod
    def weights(self, slots: Mapping[str, Indices]) -> NDArray[np.uint64]:
        """For the totals and the cache: what rows with these slots add, modulo 2^64."""

    @property
    def columns(self) -> set[str]:
        return {self.column}

    @property
    def centre(self) -> int:
        return (self.low + self.high) // 2 if self.centred else 0

    @property
    def shift(self) -> int:
        return (self.high - self.centre) ** 2 // 2 if self.power == 2 else 0

    @property
    def bounds(self) -> tuple[int, int]:
        if self.power == 2:
            return -self.shift, (self.high - self.centre) ** 2 - self.shift
        return self.low - self.centre, self.high - self.centre

    @property
    def width(self) -> int:
        return max(self.high - self.low, 1).bit_length()

    def centred_power(self, power: int) -> Self:
        return replace(self, centred=True, power=power)

    def in_units(self, steps: int) -> float:
        """A whole number stays one, with every digit."""
        top, bottom = self.step.as_integer_ratio()
        return steps * top if bottom == 1 else steps * top / bottom


@dataclass(frozen=True)
class OfSlots(Summand):
    values: tuple[int, ...] = field(hash=False)  # they follow from the column

    def digits(self) -> list[Predicate]:
        offsets = np.array(self.values) - self.low
        return [among(self.column, offsets >> bit & 1 == 1) for bit in range(self.width)]

    def weights(self, slots: Mapping[str, Indices]) -> NDArray[np.uint64]:
        terms = [((x - self.centre) ** self.power - self.shift) % 2**64 for x in self.values]
        return np.array(terms, np.uint64)[slots[self.column]]


@dataclass(frozen=True)
class OfDigits(Summand):
    bits: tuple[Predicate, ...] = ()  # set where the rows were stored under other bounds

    def digits(self) -> list[Predicate]:
        return list(self.bits) or [Digit(self.column, bit, True) for bit in range(self.width)]

    def weights(self, slots: Mapping[str, Indices]) -> NDArray[np.uint64]:
        raise AssertionError("a wide number has no slots")
