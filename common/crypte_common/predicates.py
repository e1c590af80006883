"""Predicates: AND and OR over facts that can be read straight off an encoded row.

Unlike a condition, a predicate has no negation and no third truth value.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Among:
    """The row's slot in `column` is one of `slots`."""

    column: str
    slots: Mask


@dataclass(frozen=True)
class Digit:
    """One plane of a wide number has the given value."""

    column: str
    plane: int
    value: bool


@dataclass(frozen=True)
class Junction:
    """All of `terms` hold (`conjunctive`), or any of them."""

    conjunctive: bool
    terms: tuple["Predicate", ...]


Leaf = Among | Digit
Predicate = Leaf | Junction

TRUE = Junction(conjunctive=True, terms=())
FALSE = Junction(conjunctive=False, terms=())


def among(column: str, slots: Mask) -> Predicate:
    return TRUE if slots.all() else Among(column, slots) if slots.any() else FALSE


def join(conjunctive: bool, terms: Sequence[Predicate]) -> Predicate:
    """A flat junction with constants folded and one set of slots per column, since gates cost."""
    merge = np.logical_and if conjunctive else np.logical_or
    slots: dict[str, Mask] = {}
    rest: list[Predicate] = []
    for term in terms:
        for part in parts(term, conjunctive):
            if isinstance(part, Among):
                slots[part.column] = merge(slots.get(part.column, conjunctive), part.slots)
            else:
                rest.append(part)
    neutral, absorbing = (TRUE, FALSE) if conjunctive else (FALSE, TRUE)
    merged = [among(column, mask) for column, mask in slots.items()]
    kept = tuple(term for term in dict.fromkeys((*merged, *rest)) if term != neutral)
    if absorbing in kept:
        return absorbing
    return kept[0] if len(kept) == 1 else Junction(conjunctive, kept)


def parts(predicate: Predicate, conjunctive: bool) -> tuple[Predicate, ...]:
    """The terms of `predicate`, read as a junction of the given kind."""
    if isinstance(predicate, Junction) and predicate.conjunctive == conjunctive:
        return predicate.terms
    return (predicate,)


def leaves(predicate: Predicate) -> Iterator[Leaf]:
    if isinstance(predicate, Junction):
        for term in predicate.terms:
            yield from leaves(term)
    else:
        yield predicate


def columns_of(predicate: Predicate) -> set[str]:
    return {leaf.column for leaf in leaves(predicate)}


def may_hold(predicate: Predicate, slots: Mapping[str, NDArray[np.intp]]) -> Mask:
    """Evaluate on known slots. A fact about any other column might hold, so it counts as true."""
    if isinstance(predicate, Junction):
        merge = np.logical_and if predicate.conjunctive else np.logical_or
        verdicts = (may_hold(term, slots) for term in predicate.terms)
        return reduce(merge, verdicts, np.array(predicate.conjunctive))
    if isinstance(predicate, Among) and predicate.column in slots:
        return predicate.slots[slots[predicate.column]]
    return np.array(True)
