"""Which of the wanted measures to take, and with what weight in the budget.

A tally that is a margin of a finer one can be summed from it. It hands its weight to the finer
tally whenever that leaves it no noisier than measuring it apart, so no table loses by it.
"""

from collections.abc import Iterable
from fractions import Fraction

from crypte_common.checkpoints import checkpoint
from crypte_common.planner.measures import Measure, Tally


def same_family(a: Tally, b: Tally) -> bool:
    """They add up the same thing over the same rows, and differ only in their groups."""
    return (a.predicate, a.summand) == (b.predicate, b.summand)


def covers(finer: Tally, margin: Tally) -> bool:
    return same_family(finer, margin) and set(margin.axes) <= set(finer.axes)


def allocate(
    wanted: Iterable[tuple[Measure, Fraction]], gaussian: bool = False
) -> dict[Measure, Fraction]:
    def variance(tally: Tally, weight: Fraction) -> Fraction:
        if gaussian:
            return tally.squared_l2_sensitivity(True) / weight
        return (tally.sensitivity(True) / weight) ** 2

    weights: dict[Measure, Fraction] = {}
    for measure, weight in wanted:
        weights[measure] = weights.get(measure, Fraction()) + weight

    roots: list[Tally] = []
    donors: dict[Tally, Tally] = {}
    tallies = [each for each in weights if isinstance(each, Tally)]
    for tally in sorted(tallies, key=lambda each: -len(each.axes)):
        checkpoint()
        if finer := [root for root in roots if covers(root, tally)]:
            donors[tally] = min(finer, key=lambda root: root.cells)
        else:
            roots.append(tally)

    while True:
        checkpoint()
        pooled = {measure: weight for measure, weight in weights.items() if measure not in donors}
        for donor, root in donors.items():
            pooled[root] += weights[donor]
        losses = {
            donor: variance(root, pooled[root])
            * root.cells
            / donor.cells
            / variance(donor, weights[donor])
            for donor, root in donors.items()
        }
        if max(losses.values(), default=0) <= 1:
            return pooled
        del donors[max(losses, key=losses.__getitem__)]
