"""The times at which a survival curve is measured, chosen from public facts."""

import math
from collections.abc import Sequence
from fractions import Fraction

from crypte.models.counts.product_limit import bins_for
from crypte.models.design import CompleteRows, expression_of
from crypte_common import limits
from crypte_common.errors import InvalidInput
from crypte_common.estimation.laws import Law
from crypte_common.planner.summands import Summand
from crypte_common.query.conditions import Compare, Condition, Expression, Fixed
from crypte_common.query.expressions import about, call
from crypte_common.query.plan import Case, Cases, name_of
from crypte_common.query.terms import ByValue
from crypte_common.wire.models import KaplanMeier, Variable

_MOST_BANDS, _GATES = 400, 2500  # each band's end takes a gate for each digit of the time
_SCANNED_CELLS = 2**30  # rows times cells, of which each moves 2 bytes between the servers
_BLOCK = 256  # steps, in a number that has too many for one grouping


def time_groupings(
    description: KaplanMeier, rows: CompleteRows, number: Summand, groups: int
) -> list[Variable]:
    """Every value if noise allows it, or else bands, each labelled by its end. Of two groupings,
    the labels add up to the time in steps."""
    time, step = description.time, number.step
    low, high = max(number.low, 0) * step, number.high * step
    if high <= low:
        raise InvalidInput(f"{name_of(time)!r} is never above 0, so it is no length of time.")
    asked = [Fraction(str(each)) for each in description.times]
    if asked and not low <= asked[-1] <= high:
        raise InvalidInput(
            f"The last time must be from {plain(low)} to {plain(high)}, as {name_of(time)!r} is."
        )
    law = Law(2 * rows.schema.rows_per_person / rows.epsilon, 1)
    room = min(limits.CELLS, _SCANNED_CELLS // max(rows.count, 1)) // (2 * groups)
    bins = min(bins_for(rows.count / groups, law), max(room, 1))
    values = len(rows.levels(time)) if rows.is_listed(time) else (high - low) // step + 1
    each = time
    if asked and (needed := asked[-1] // step + 2 - low // step) < values:
        # One value stands for all that are past the last time.
        steps = call("least", _in_steps(time, step), Fixed(value=asked[-1] // step + 1))
        each, values = ByValue(name=name_of(time), of=_scaled(steps, step)), needed
    if values <= min(bins, limits.VALUES_PER_COLUMN):
        return [each]
    if values <= min(bins, room - 2 * _BLOCK):
        return _in_blocks(each, step)
    bands = min(bins, _GATES // number.width - len(asked))
    return [_bands(time, band_ends(low, high, step, bands, asked))]


def band_ends(
    low: Fraction, high: Fraction, step: Fraction, bands: float, asked: Sequence[Fraction] = ()
) -> list[Fraction]:
    """At round times and those asked for. All that follows the last of these is one band."""
    last = asked[-1] if asked else high
    width = _round_width(max((last - low) / math.ceil(min(bands, _MOST_BANDS)), step))
    grid = [width * n for n in range(low // width + 1, last // width + 1)]
    # Many are often censored at the very end, so it gets a band of its own.
    return sorted(end for end in {*grid, *asked, (last // step - 1) * step, high} if end >= low)


def compared(time: Variable, op: str, value: Fraction) -> Condition:
    return Compare.model_validate({**about(expression_of(time)), "op": op, "value": plain(value)})


def plain(value: Fraction) -> int | float:
    return int(value) if value.is_integer() else float(value)


def _round_width(least: Fraction) -> Fraction:
    power = Fraction(10) ** math.floor(math.log10(least))
    return next(power * n for n in (1, 2, 3, 5, 10) if power * n >= least)


def _bands(time: Variable, ends: Sequence[Fraction]) -> Cases:
    cases = (Case(when=compared(time, "<=", end), then=plain(end)) for end in ends[:-1])
    return Cases(name=name_of(time), cases=tuple(cases), otherwise=plain(ends[-1]))


def _scaled(value: Expression, factor: Fraction) -> Expression:
    product = call("*", value, Fixed(value=factor.numerator))
    return call("/", product, Fixed(value=factor.denominator))


def _in_steps(time: Variable, step: Fraction) -> Expression:
    return call("round", _scaled(expression_of(time), 1 / step))


def _in_blocks(time: Variable, step: Fraction) -> list[Variable]:
    value, size = _in_steps(time, step), Fixed(value=_BLOCK)
    start = call("*", call("floor", call("/", value, size)), size)
    parts = {"start": start, "rest": call("%", value, size)}
    return [ByValue(name=f"{part} of the time", of=each) for part, each in parts.items()]
