"""What an output is measured in, which decides its scale and its rounding."""

from collections.abc import Hashable

from crypte_common.query.picks import NearQuantile, StableCounts
from crypte_common.query.plan import Plan
from crypte_common.query.terms import (
    Absolute,
    Aggregate,
    Arithmetic,
    Chosen,
    Count,
    CountGroups,
    Moment,
    Number,
    Quantile,
    Rising,
    Rounded,
    Running,
    Term,
    Total,
    Winner,
    is_noisy,
)


def measured_by(term: Term, plan: Plan) -> Term:
    """A selection that releases a number stands for the aggregate of that number."""
    if isinstance(term, Winner) and isinstance(plan.pick, StableCounts):
        return Count()
    if isinstance(term, Winner) and isinstance(plan.pick, NearQuantile):
        return Quantile(column=plan.pick.column, fraction=plan.pick.fraction)
    return term


def sources_of(term: Term, *, own_group: bool = False) -> list[Aggregate | Running]:
    """What a formula is worked out from; with `own_group`, leaving out totals over other groups."""
    match term:
        case Arithmetic():
            return [
                s for side in (term.left, term.right) for s in sources_of(side, own_group=own_group)
            ]
        case Chosen():
            parts = *term.results, *term.tested.values()
            return [each for part in parts for each in sources_of(part, own_group=own_group)]
        case Total() if own_group:
            return []
        case Absolute() | Rounded() | Rising() | Total():
            return sources_of(term.term, own_group=own_group)
    return [term] if isinstance(term, Aggregate | Running) else []


def unit_of(term: Term) -> Hashable:
    """Equal for outputs that can be compared, such as one formula under two filters."""
    match term:
        case Rounded() | Absolute():
            return unit_of(term.term)
        case Chosen():
            return tuple(map(unit_of, term.results))
        case Rising():
            return term.function, unit_of(term.term)
        case Total() | Running():
            return term.kind, unit_of(term.term)
        case Arithmetic():
            sides = unit_of(term.left), unit_of(term.right)
            return term.op, frozenset(sides) if term.op in "+*" else sides
        case Quantile() | Moment(statistic="avg"):
            return "value", term.column
        case Moment() if term.beside:
            return term.statistic, term.column, term.beside
        case Moment():
            return term.statistic.partition("_")[0], term.column
        case CountGroups():
            return term.kind, term.of
        case Number():
            return term.value
    return term.kind


def adds_up(term: Term) -> bool:
    """Whether a subtotal is the sum of its groups, and so dwarfs them."""
    match term:
        case Rounded() | Absolute():
            return adds_up(term.term)
        case Arithmetic(op="/"):
            return adds_up(term.left) and not adds_up(term.right)
        case Arithmetic():
            return adds_up(term.left) or adds_up(term.right)
    return isinstance(term, Count | CountGroups) or getattr(term, "statistic", "") == "sum"


def fixed_places(term: Term) -> int | None:
    """Counts are whole, so that margins add up, and an output that the query rounds stays so."""
    if isinstance(term, Rounded):
        return term.digits
    return 0 if is_noisy(term) and _is_count(term) else None


def _is_count(term: Term) -> bool:
    match term:
        case Total() | Running() | Absolute():
            return _is_count(term.term)
        case Arithmetic(op="+" | "-"):
            return _is_count(term.left) and _is_count(term.right)
    return isinstance(term, Count | CountGroups)
