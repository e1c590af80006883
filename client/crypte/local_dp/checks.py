"""Checks of a caller's input. No message repeats a person's value."""

import math
from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crypte_common.errors import InvalidInput


def number(name: str, value: object, above: float = 0, below: float = math.inf) -> float:
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        try:
            if above < (result := float(value)) < below:
                return result
        except OverflowError, ValueError:
            pass
    limit = "finite" if below == math.inf else f"below {below}"
    raise InvalidInput(f"{name} must be a number, above {above} and {limit}.")


def whole_number(name: str, value: object, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise InvalidInput(f"{name} must be a whole number from 1 to {most:,}.")
    return int(value)


def listed(name: str, items: Iterable[Any]) -> list[Any]:
    if isinstance(items, np.ndarray):
        items = items.tolist()
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise InvalidInput(f"{name} must be a list, not one value.")
    return list(items)


def report_rows(reports: ArrayLike, dimensions: int | None = None) -> NDArray[Any]:
    """Reports as an array of whole numbers, one report along the first axis."""
    try:
        array = np.asarray(reports)
    except ValueError:
        raise InvalidInput("The reports differ in length.") from None
    if array.size == 0:
        raise InvalidInput("There are no reports.")
    if array.dtype.kind not in "biu" or array.ndim == 0 or dimensions not in (None, array.ndim):
        raise InvalidInput("Give a list of reports, each as the mechanism made it.")
    return array
