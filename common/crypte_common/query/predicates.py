"""Predicates: AND, OR and XOR over facts that can be read straight off an encoded row.

Unlike a condition, a predicate has no negation and no third truth value.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from crypte_common.checkpoints import checkpoint

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Among:
    """The row's slot in `column` is one of some slots: those whose byte in `flags` is 1."""

    column: str
    flags: bytes

    @property
    def slots(self) -> Mask:
        return np.frombuffer(self.flags, np.bool_)


@dataclass(frozen=True)
class Digit:
    """One plane of a wide number has the given value."""

    column: str
    plane: int
    value: bool


@dataclass(frozen=True)
class Junction:
    """All of `terms` hold (`conjunctive`), or any of them."""

    conjunctive: bool = field(compare=False)
    terms: tuple[Predicate, ...] = field(compare=False, repr=False)
    digest: bytes = field(init=False)  # stands for both, so that comparing never recurses
    columns: frozenset[str] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        _summarise(self, self.conjunctive)


@dataclass(frozen=True)
class Parity:
    """An odd number of `terms` hold. On shares that takes no gate."""

    terms: tuple[Predicate, ...] = field(compare=False, repr=False)
    digest: bytes = field(init=False)
    columns: frozenset[str] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        _summarise(self, "parity")


Leaf = Among | Digit
Compound = Junction | Parity
Predicate = Leaf | Compound


def _summarise(compound: Compound, kind: object) -> None:
    checkpoint()
    digest = hashlib.sha256(repr((kind, compound.terms)).encode()).digest()
    columns = frozenset[str]().union(*map(columns_of, compound.terms))
    object.__setattr__(compound, "digest", digest)
    object.__setattr__(compound, "columns", columns)


def columns_of(predicate: Predicate) -> frozenset[str]:
    return predicate.columns if isinstance(predicate, Compound) else frozenset({predicate.column})


TRUE = Junction(conjunctive=True, terms=())
FALSE = Junction(conjunctive=False, terms=())


def among(column: str, slots: Mask) -> Predicate:
    return TRUE if slots.all() else Among(column, slots.tobytes()) if slots.any() else FALSE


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


def parity(*terms: Predicate) -> Predicate:
    kept = (
        *(term for term in terms if term not in (TRUE, FALSE)),
        *[TRUE] * (terms.count(TRUE) % 2),
    )
    return Parity(kept) if len(kept) > 1 else kept[0] if kept else FALSE


def gate(conjunctive: bool, left: Predicate, right: Predicate) -> Predicate:
    """Unlike `join` it keeps its inputs whole, since other gates share them."""
    neutral, absorbing = (TRUE, FALSE) if conjunctive else (FALSE, TRUE)
    if absorbing in (left, right):
        return absorbing
    if neutral in (left, right):
        return left if right == neutral else right
    return Junction(conjunctive, (left, right))


def parts(predicate: Predicate, conjunctive: bool) -> tuple[Predicate, ...]:
    """The terms of `predicate`, read as a junction of the given kind."""
    if isinstance(predicate, Junction) and predicate.conjunctive == conjunctive:
        return predicate.terms
    return (predicate,)


def implies(stronger: Predicate, weaker: Predicate) -> bool:
    """True if each term of the weaker is plainly implied by one of the stronger."""

    def follows(term: Predicate, wanted: Predicate) -> bool:
        if isinstance(term, Among) and isinstance(wanted, Among) and term.column == wanted.column:
            return bool((term.slots <= wanted.slots).all())
        return term in (wanted, FALSE)

    given = parts(stronger, conjunctive=True)
    return all(any(follows(term, wanted) for term in given) for wanted in parts(weaker, True))


def negation(predicate: Predicate) -> Predicate:
    match predicate:
        case Among():
            return among(predicate.column, ~predicate.slots)
        case Digit():
            return Digit(predicate.column, predicate.plane, not predicate.value)
        case Junction():
            return Junction(not predicate.conjunctive, tuple(map(negation, predicate.terms)))
        case Parity():
            return parity(predicate, TRUE)
        case _:
            assert_never(predicate)


def layers(predicates: Iterable[Predicate]) -> list[list[Predicate]]:
    """Each distinct part once: the leaves, and then each layer of junctions over earlier ones."""
    heights: dict[Predicate, int] = {}
    waiting = list(predicates)
    while waiting:
        checkpoint()
        terms = top.terms if isinstance(top := waiting[-1], Compound) else ()
        if unknown := [term for term in terms if term not in heights]:
            waiting += unknown
        else:
            below = max((heights[term] for term in terms), default=0)
            heights[waiting.pop()] = below + isinstance(top, Compound)
    stacked: list[list[Predicate]] = [[] for _ in range(max(heights.values(), default=0) + 1)]
    for predicate, height in heights.items():
        stacked[height].append(predicate)
    return stacked


def gates_of(predicates: Iterable[Predicate]) -> int:
    junctions = (each for layer in layers(predicates) for each in layer)
    return sum(len(each.terms[1:]) for each in junctions if isinstance(each, Junction))


def may_hold(predicate: Predicate, slots: Mapping[str, Indices]) -> Mask:
    """Evaluate on known slots, or a wide number's codes. Any other fact counts as true."""
    if isinstance(predicate, Junction):
        if predicate.terms and predicate.columns.isdisjoint(slots):
            return np.array(True)
        checkpoint()
        merge = np.logical_and if predicate.conjunctive else np.logical_or
        verdicts = (may_hold(term, slots) for term in predicate.terms)
        return reduce(merge, verdicts, np.array(predicate.conjunctive))
    if isinstance(predicate, Among) and predicate.column in slots:
        return predicate.slots[slots[predicate.column]]
    if isinstance(predicate, Digit) and predicate.column in slots:
        return np.asarray(slots[predicate.column] >> predicate.plane & 1 == predicate.value)
    return np.array(True)
