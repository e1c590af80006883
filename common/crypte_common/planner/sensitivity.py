"""How far replacing one row can move each measure. The noise scale is that over epsilon.

Replacing a row takes it out of at most one cell of a tally and puts it into at most one.
"""

from crypte_common.planner.tallies import (
    Above,
    Best,
    GroupsWithin,
    Measure,
    NearRank,
    Scores,
    Stable,
    Tally,
    Top,
)


def sensitivity(measure: Measure, checked: bool = True) -> int:
    """The L1 sensitivity, or for a noisy max the figure that takes its place.

    Unless the totals are `checked` against rows, a forger can park a cell where a circuit wraps
    around. No argument from the order of counts holds there.
    """
    match measure:
        case Tally():
            # The old and the new row may each fail the filter, and add nothing.
            low, high = measure.bounds
            largest = max(abs(low), abs(high), 1)
            return 2 * largest if measure.axes else max(high - low, largest)
        case GroupsWithin():
            # Under one threshold the cell that falls can only leave and the cell that rises can
            # only enter, so within one answer the two cancel. Between two bounds both may leave.
            grouped = any(not axis.inner for axis in measure.tally.axes)
            return 2 if grouped or measure.at_most is not None or not checked else 1
        case Top():
            # The whole noisy histogram could be released at this price; its ranking is less.
            return 2
        case Best():
            # The winner's count may fall by 1 while the runner-up's rises by 1 (Dwork and Roth,
            # section 3.3, without monotonicity). Each pick pays for itself.
            return (2 if checked else len(measure.tallies)) * measure.k
        case Scores():
            return 2 * measure.spread
        case NearRank():
            # A row that moves within its group shifts a score by the denominator. One that
            # changes groups shifts a score in each by the numerator or by the rest.
            part, whole = measure.fraction.as_integer_ratio()
            grouped = len(measure.tally.axes) > 1
            return 2 * (2 * max(part, whole - part) if grouped else whole)
        case Stable():
            return 2
        case Above():
            return 4


def squared_l2_sensitivity(measure: Tally | GroupsWithin, checked: bool = True) -> int:
    if isinstance(measure, Tally) and measure.axes:
        low, high = measure.bounds
        return max((high - low) ** 2, 2 * max(abs(low), abs(high), 1) ** 2)
    return sensitivity(measure, checked) ** 2
