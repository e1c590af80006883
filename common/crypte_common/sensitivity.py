"""How far replacing one row can move each measure. The noise scale is that over epsilon.

Replacing a row takes it out of at most one cell of a group-by and puts it into at most one.
"""

from crypte_common.plan import BestCounts, Count, CountGroups, Measure, TopGroups


def sensitivity(measure: Measure, grouped: bool) -> int:
    """The L1 sensitivity, or for a noisy max the figure that takes its place."""
    match measure:
        case Count():
            return 2 if grouped else 1
        case CountGroups():
            # Under one threshold the cell that falls can only leave and the cell that rises can
            # only enter, so within one answer the two cancel. Between two bounds both may leave.
            return 2 if grouped or measure.at_most is not None else 1
        case TopGroups():
            # The whole noisy histogram could be released at this price; its ranking is less.
            return 2
        case BestCounts():
            # The winner's count may fall by 1 while the runner-up's rises by 1 (Dwork and Roth,
            # section 3.3, without monotonicity). Each pick pays for itself.
            return 2 * measure.k
