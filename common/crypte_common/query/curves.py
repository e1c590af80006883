"""A smooth function of a wide number, such as its logarithm, as straight pieces.

The range is halved until a line fits each piece. The pieces are then the leaves of a trie on the
number's digits, at one gate each, and the next few digits say where in its piece a row lies.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from crypte_common import limits
from crypte_common.checkpoints import checkpoint
from crypte_common.query.forms import Form, too_many_gates
from crypte_common.query.listed import Parts, power_of_ten_above
from crypte_common.query.numbers import Number
from crypte_common.query.predicates import TRUE, Predicate, gate, parity

_PRECISION = 2**-14  # of the function's range
_DIGITS = 7  # of a row's place in its piece
_SAMPLES = 16


@dataclass(frozen=True)
class _Line:
    """In steps of the result."""

    start: int
    slope: int  # for each of the places in its piece
    last: int  # the last place that a row can have
    error: float


def curve(function: Callable[[Fraction], float], number: Number) -> tuple[Number, Fraction]:
    """For a function that never turns between the number's bounds. Also its largest error."""
    digits, last = number.digits, number.high - number.low
    ends = [function(end * number.step) for end in (number.low, number.high)]
    allowed = abs(ends[1] - ends[0]) * _PRECISION or 1
    step = power_of_ten_above(allowed / 2 ** (_DIGITS + 3))

    def fit(start: int, width: int) -> _Line:
        checkpoint()
        unit, size = 1 << max(0, width - _DIGITS), min(1 << width, last + 1 - start)
        places = np.linspace(0, (size - 1) // unit, _SAMPLES + 1).round().astype(int).tolist()
        offsets = [min(at, size - 1) for x in places for at in (x * unit, (x + 1) * unit - 1)]
        values = np.array(
            [function((number.low + start + at) * number.step) for at in offsets]
        ) / float(step)
        slope = round((values[-2:].mean() - values[:2].mean()) / max(places[-1], 1))
        misses = values - slope * np.repeat(places, 2)
        middle = round((misses.max() + misses.min()) / 2)
        return _Line(middle, slope, places[-1], float(abs(misses - middle).max() * step))

    pieces: list[tuple[Predicate, int, _Line]] = []
    waiting: list[tuple[Predicate, int, int]] = [(TRUE, 0, len(digits))]
    while waiting:
        within, start, width = waiting.pop()
        if (line := fit(start, width)).error <= 0.9 * allowed or not width:
            pieces.append((within, width, line))
        elif (middle := start + (1 << width - 1)) > last:
            waiting.append((within, start, width - 1))
        else:
            upper = gate(True, within, digits[width - 1])
            waiting += [(upper, middle, width - 1), (parity(within, upper), start, width - 1)]
        if len(pieces) > limits.GATES:
            raise too_many_gates()

    members, every = Parts(tuple(within for within, _, _ in pieces)), np.ones(len(pieces), bool)
    widths, lines = np.array([width for _, width, _ in pieces]), [line for _, _, line in pieces]
    place = [
        parity(
            *(
                gate(
                    True, members.where(widths == width, every), digits[max(0, width - _DIGITS) + n]
                )
                for width in sorted(set(widths.tolist()))
                if n < width
            )
        )
        for n in range(_DIGITS)
    ]
    starts, slopes = (
        np.array([getattr(x, name) for x in lines], object) for name in ("start", "slope")
    )
    form = members.form(starts, every) + members.form(slopes, every) * Form.of(place)
    values = [line.start + line.slope * at for line in lines for at in (0, line.last)]
    found = Number(form, min(values), max(values), step, number.known)
    return found, _rounded_up(allowed)


def _rounded_up(error: float) -> Fraction:
    unit = power_of_ten_above(error) / 10
    return math.ceil(Fraction(error) / unit) * unit
