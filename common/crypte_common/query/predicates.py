"""Predicates: AND, OR and XOR over facts that can be read straight off an encoded row.

Unlike a condition, a predicate has no negation and no third truth value.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import chain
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
    """With constants folded, and tests on one listed column merged."""
    kept = [term for term in terms if term not in (TRUE, FALSE)]
    is_odd = terms.count(TRUE) % 2 == 1
    if column := _one_listed_column(kept):
        slots = (term.slots for term in kept if isinstance(term, Among))
        return among(column, reduce(np.logical_xor, slots) ^ is_odd)
    if len(kept) == 1 and is_odd and isinstance(kept[0], Digit):
        return negation(kept[0])
    kept += [TRUE] * is_odd
    return Parity(tuple(kept)) if len(kept) > 1 else kept[0] if kept else FALSE


def gate(conjunctive: bool, left: Predicate, right: Predicate) -> Predicate:
    """Unlike `join` it keeps its inputs whole, since other gates share them."""
    neutral, absorbing = (TRUE, FALSE) if conjunctive else (FALSE, TRUE)
    if absorbing in (left, right):
        return absorbing
    if neutral in (left, right) or left == right:
        return left if right == neutral else right
    if _one_listed_column([left, right]):
        return join(conjunctive, [left, right])
    return Junction(conjunctive, (left, right))


def opposite(predicate: Predicate) -> Predicate:
    """Unlike `negation` it makes no second copy of any gate."""
    return parity(predicate, TRUE)


def _one_listed_column(terms: Sequence[Predicate]) -> str | None:
    columns = {term.column if isinstance(term, Among) else None for term in terms}
    return columns.pop() if len(columns) == 1 else None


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
    """With no parity where there was none, so that it can equal a condition's own opposite."""

    @cache
    def negated(part: Predicate) -> Predicate:
        match part:
            case Among():
                return among(part.column, ~part.slots)
            case Digit():
                return Digit(part.column, part.plane, not part.value)
            case Junction():
                return Junction(not part.conjunctive, tuple(map(negated, part.terms)))
            case Parity():
                return opposite(part)
            case _:
                assert_never(part)

    return negated(predicate)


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
    if isinstance(predicate, Compound):
        if predicate.terms and predicate.columns.isdisjoint(slots):
            return np.array(True)
        return truths([predicate], slots)[predicate]
    if predicate.column not in slots:
        return np.array(True)
    if isinstance(predicate, Among):
        return predicate.slots[slots[predicate.column]]
    return np.asarray(slots[predicate.column] >> predicate.plane & 1 == predicate.value)


def truths(predicates: Iterable[Predicate], slots: Mapping[str, Indices]) -> dict[Predicate, Mask]:
    """Whether they and all their parts may hold, each worked out once."""
    found: dict[Predicate, Mask] = {}
    for each in chain(*layers(predicates)):
        checkpoint()
        if isinstance(each, Junction):
            merge = np.logical_and if each.conjunctive else np.logical_or
            found[each] = reduce(
                merge, map(found.__getitem__, each.terms), np.array(each.conjunctive)
            )
        elif not isinstance(each, Parity):
            found[each] = may_hold(each, slots)
        elif each.columns.issubset(slots):
            found[each] = reduce(np.logical_xor, map(found.__getitem__, each.terms))
        else:
            found[each] = np.array(True)
    return found
