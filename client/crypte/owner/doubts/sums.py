"""Whether rows that have a sign of being totals add up other rows, by more than chance."""

from collections.abc import Collection, Sequence
from math import log2
from typing import NamedTuple

import numpy as np

from crypte.owner.doubts.window import REACH, Indices, Window, is_wording, shown
from crypte.owner.doubts.wording import has_sure_word, total_words

_SHORT_TABLE = 20  # rows; fewer cannot show what is usual
_BITS, _BITS_WITH_WORD = 16, 12  # chance explains a match about once in 2^bits
_POOLING_BITS = 1.5
_TRIAL_ROWS = 12
_ROUNDING_SHARE = 0.01
_MANY_TERMS = 200


class Sign(NamedTuple):
    """What sets some rows apart. With none, it is only that they come first or last."""

    word: bool = False
    empty_label: bool = False
    guessed: bool = False  # the word only recurs, so it vouches for sums in most columns alone
    telling: bool = False  # so much that any match will do


class Match(NamedTuple):
    bits: float
    plausible: bool  # enough for a short table


def totals_among(
    window: Window, rows: Sequence[int], sign: Sign, no_records: Collection[int]
) -> list[int]:
    """Those of `rows`, which share a sign, that sum or average a block above or below them."""
    apart = np.zeros(window.size, bool)
    apart[[*rows, *no_records]] = True
    needed = _BITS_WITH_WORD if sign.word else _BITS
    short = window.size < _SHORT_TABLE and window.starts_table and window.ends_table
    matches: dict[int, Match] = {}
    tried = 0
    for tried, row in enumerate(rows, 1):
        found = [_match(window, row, step, apart, sign) for step in (-1, 1)]
        if best := max(filter(None, found), default=None):
            matches[row] = best
        if tried >= _TRIAL_ROWS and 2 * len(matches) < tried:
            break
    # Subtotals bear each other out, if nearly all rows with their sign add up.
    agree = 4 * len(matches) >= 3 * tried
    pooled = sum(match.bits - _POOLING_BITS for match in matches.values()) if agree else 0
    alone = needed + (0 if agree else _BITS_WITH_WORD + log2(len(rows)))
    return [
        row
        for row, match in matches.items()
        if match.bits >= alone
        or pooled >= needed
        or ((short or sign.telling) and agree and match.plausible)
    ]


def _match(window: Window, row: int, step: int, apart: np.ndarray, sign: Sign) -> Match | None:
    """The best block that starts beside `row`, and ends at a row apart, a gap or the end."""
    span: Indices = np.arange(row + step, window.size if step > 0 else -1, step)[:REACH]
    if not (terms := span[~apart[span]]).size:
        return None
    whole = (window.ends_table and span[-1] == window.size - 1) or (
        window.starts_table and span[-1] == 0
    )
    breaks = (np.diff(terms) != step) | window.after_gap[np.maximum(terms[:-1], terms[1:])]
    ends = np.flatnonzero(np.append(breaks, whole or terms[-1] != span[-1]))
    closes = whole and step < 0 and bool(apart[row:].all())
    bits, summed, averaged = np.zeros((3, len(ends)))
    filled, plausible = 0, np.zeros(len(ends), bool)
    for column in window.usual.figures:
        own, others = window.amounts(column, np.array([row]))[0], window.amounts(column, terms)
        filled += bool(own[0])
        best = np.full((2, len(ends)), -1.0)
        for mark in (0, 1) if own[0] else ():
            value, values, digits = own[mark], others[:, mark], others[:, 2 + mark]
            count = np.cumsum(values != 0)[ends]
            if not whole and _outweighs(value, values):
                return Match(_BITS, True)
            as_sum, as_mean = _surprise(value, own[2 + mark], values, digits, ends, sign)
            best = np.maximum(best, [as_sum, as_mean])
            enough = (count >= 3) | (bool(window.usual.labels) and step < 0)
            large = (abs(value) >= 10) | (count >= 4)
            plausible |= (as_sum >= 0) & (
                sign.word | (large & (sign.empty_label | enough) & (count >= 2))
            )
            fine = abs(value) >= 10 or own[2 + mark] < 1  # one digit is often the mean by chance
            plausible |= (as_mean >= 0) & (sign.word or (sign.empty_label and closes and fine))
        bits += best.max(axis=0).clip(0)
        summed += best[0] >= 0
        averaged += best[1] >= 0
    if not (summed + averaged).any():
        return None
    # Each further block that is tried is another chance of an accident.
    bits = np.where(summed + averaged, bits - np.log2(np.arange(1, len(ends) + 1)), -np.inf)
    unexplained = (filled - summed - averaged).clip(0)
    bits -= 2 * unexplained  # among many columns, a few always match
    bits[(ends == 0) & (unexplained > 0)] = -np.inf  # the total of one row is its copy
    most = sign.word | (2 * (summed + averaged) >= filled + (not sign.empty_label))
    if sign.guessed:
        most = 2 * summed >= filled
    blocks = (terms[: end + 1] for end in ends[plausible & most])
    match = Match(max(bits.max(), 0), any(_could_label(window, row, each) for each in blocks))
    return (
        match
        if bits.max() >= 0 or (match.plausible and window.size < _SHORT_TABLE) or sign.telling
        else None
    )


def _could_label(window: Window, row: int, block: Indices) -> bool:
    """A total names its block's group, or has words of its own. A record has others' values."""
    texts = window.row(row)
    if any(map(has_sure_word, texts)):
        return True
    for column in window.usual.labels:
        if is_wording(text := texts[column]) and not total_words(text):
            within = {shown(window.column(column)[each]) for each in block.tolist()}
            if text in within and within - {text, ""}:
                return False
    return True


def _outweighs(value: float, values: np.ndarray) -> bool:
    """Stands in for the sum of a block that is longer than the reach."""
    return bool(np.count_nonzero(values) >= _MANY_TERMS and abs(value) >= abs(values).sum())


def _surprise(
    value: float, digit: float, values: np.ndarray, digits: np.ndarray, ends: Indices, sign: Sign
) -> tuple[np.ndarray, np.ndarray]:
    """For each block, the bits of `value` being its sum, and its mean. Negative if it is not."""
    sums, terms, filled = (np.cumsum(each)[ends] for each in (values, values != 0, digits != 0))
    finest = digits[digits > 0].min(initial=digit)
    noise = abs(value) * 1e-12
    # Round numbers add up by chance as easily as small ones.
    steps = np.append(values, value) / max(finest, abs(values).max() / 2**60, noise)
    grain = max(np.gcd.reduce(steps.round().astype(np.int64)), 1) * max(finest, noise)
    slack = (digit + finest * np.sqrt(terms)) / 2
    exact = abs(sums - value) <= noise
    rounded = (abs(sums - value) <= slack) & (slack <= _ROUNDING_SHARE * abs(value))
    as_sum = np.log2(abs(value) / np.where(exact, grain, np.maximum(grain, 2 * slack))).clip(0)
    if abs(value) > 2 * abs(values).max():
        as_sum += 2 * (terms - 1)
    as_sum *= terms > 1  # records often repeat a value
    spread = values[digits > 0].std() if digits.any() else 0
    is_mean = (abs(sums / filled.clip(1) - value) <= digit / 2 + noise) & (terms > 1)
    as_mean = log2(max(spread / max(digit, grain if digit == finest else 0), 1))
    return np.where(exact | rounded, as_sum, -1), np.where(is_mean & (spread > 0), as_mean, -1)
