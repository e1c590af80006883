"""Which band a number is in, by a binary search among the edges that opens nothing.

Each step compares the number with one edge, whose digits are picked by the steps before. Picking
is XOR, so n edges take about log2(n) comparisons and n more gates.
"""

from collections.abc import Sequence

from crypte_common.query.predicates import TRUE, Predicate, gate, parity


def bands_of(
    digits: Sequence[Predicate], edges: Sequence[int], known: Predicate
) -> list[Predicate]:
    """For each band from the lowest, whether the row is in it. Just one holds if `known` does."""
    found = {range(len(edges) + 1): known}
    while halves := {run: len(run) // 2 for run in found if len(run) > 1}:
        middles = [(found[run], edges[run[half] - 1]) for run, half in halves.items()]
        above = _reaches(digits, middles)
        for run, half in halves.items():
            within = found.pop(run)
            found[run[half:]] = gate(True, within, above)
            found[run[:half]] = parity(within, found[run[half:]])
    return [found[range(band, band + 1)] for band in range(len(edges) + 1)]


def _reaches(digits: Sequence[Predicate], edges: Sequence[tuple[Predicate, int]]) -> Predicate:
    """Whether the number is at least the edge whose predicate holds. If none does, anything."""
    so_far: Predicate = TRUE
    for plane, digit in enumerate(digits):
        zeros = [chosen for chosen, edge in edges if not edge >> plane & 1]
        if len(zeros) in (0, len(edges)):
            so_far = gate(not zeros, digit, so_far)
        else:  # the majority of the three, as in the carry of an adder
            so_far = parity(so_far, gate(True, parity(digit, so_far), parity(*zeros, so_far)))
    return so_far
