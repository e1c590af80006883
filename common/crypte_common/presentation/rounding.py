"""Noisy numbers with no more digits than their intervals support."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal

from crypte_common.presentation.shown import Cell

_ERROR_DIGITS = 2  # significant, in half the width of the interval
_UNBOUNDED_DIGITS = 3  # significant, in a value whose interval is open
_EXACT_DIGITS = 6
_ANY_FLOAT = Context(prec=700)

Number = int | float | None


def number_cell(
    value: Number, interval: tuple[Number, Number, bool] | None, places: int | None
) -> Cell:
    """`places` fixes the decimals. The ends are rounded outwards, so the interval still holds."""
    low, high, swamped = interval or (value, value, False)
    is_exact = places is None and low is not None and low == high
    if places is None:
        places = _places(value, low, high)

    def rounded(number: Number, way: str) -> Decimal | None:
        if number is None:
            return None
        unit, way = Decimal(1).scaleb(-places), ROUND_HALF_UP if is_exact else way
        found = Decimal(repr(number)).quantize(unit, way, _ANY_FLOAT)
        return Decimal(f"{found.normalize(_ANY_FLOAT) if is_exact else found:zf}")

    shown = rounded(value, ROUND_HALF_UP)
    least, most = rounded(low, ROUND_FLOOR), rounded(high, ROUND_CEILING)
    span = f"{_text(least, '-∞')} to {_text(most, '∞')}" if interval else ""
    if shown is None:
        return Cell("NULL", None, "null", None, least, most, span, swamped)
    return Cell(f"{shown:,f}", shown, "value", float(shown), least, most, span, swamped)


def _places(value: Number, low: Number, high: Number) -> int:
    if low is None or high is None:
        places = _places_for(value or 1, _UNBOUNDED_DIGITS)
    elif low == high:
        places = max(_EXACT_DIGITS, _places_for(value or 1, _EXACT_DIGITS))
    else:
        places = _places_for((Decimal(repr(high)) - Decimal(repr(low))) / 2, _ERROR_DIGITS)
    is_whole = all(isinstance(each, int | None) for each in (value, low, high))
    return min(places, 0) if is_whole else places


def _places_for(number: float | Decimal, digits: int) -> int:
    return digits - 1 - Decimal(str(number)).adjusted()


def _text(number: Decimal | None, absent: str) -> str:
    return absent if number is None else f"{number:,f}"
