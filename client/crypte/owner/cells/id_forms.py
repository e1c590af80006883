"""An id's normal form and its hash, which depend on the id and the schema alone.

Stored uploads are matched by these, so an id that is accepted must keep its hash for good.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np

from crypte.owner.cells.spellings import has_raised_digits, is_no_value, is_total, text_of
from crypte.owner.report import quoted
from crypte_common.encoding.masked_rows import ID_BYTES, Ids
from crypte_common.model import digest
from crypte_common.schema import Person
from crypte_common.schema.columns import tidy

AS_TEXT = "keep the ids as text"
LOST_DIGITS = f"has lost digits as a number: {AS_TEXT}"

_GUARDED = re.compile(r"=\"(.*)\"|'(.+)")  # so that a spreadsheet takes it for text
_DIGIT = re.compile(r"\d")
_ZERO_FRACTION = re.compile(r"(-?\d+)[.,]0+")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")
_POWER_OF_TEN = re.compile(r"([1-9])[eE]\+(0\d|10)")  # R writes 100000 as 1e+05
_CUT_SHORT = re.compile(r"\d[.,]\d+e\+\d+|\de\+(1[1-9]|[2-9]\d)|[1-9]\d{15,}[.,]0+")
_PADDED_NUMBER = re.compile(r"(-?)0+(\d+)")

# The rest is for a register, whose ids must match those in files that this owner never sees.
_SEPARATOR = re.compile(r"[ ./-]")
_PADDED = re.compile(r"()0+(.+)")
_PLUS = re.compile(r"\+[\d ./-]+")  # a spreadsheet drops it
_ORDINARY = re.compile(r"[A-Za-z0-9 /-]+")
_STRAY = re.compile(r"[^\w ./+=&-]")
_SCIENTIFIC = re.compile(r"\d[.,]\d+e\d\d?|\d+e\+\d+")
_THOUSAND_OR_WHOLE = re.compile(r"[1-9]\d{0,2}[.,]000")
_WITH_DECIMALS = re.compile(r"\d{1,3}((,\d{3})+\.\d+|(\.\d{3})+,\d+|( \d{3})+\.00)")
_NEGATIVE = re.compile(r"-[\d.]+")
_STAND_IN = re.compile(
    r"0{9,}|9{9,}|x{3,}|unk|unknown|none|nil|missing|anonymous|na|inf|infinity|"
    r"not(known|given|recorded|available|applicable)"
)


def hashed(identities: Iterable[str], person: Person) -> Ids:
    register, *matters = person.id_rules
    domain = digest("crypte id 1", register, *(str(int(each)) for each in matters))
    texts = ((domain + each).encode(errors="surrogatepass") for each in identities)
    hashes = b"".join(hashlib.sha256(text).digest()[:ID_BYTES] for text in texts)
    return np.frombuffer(hashes, ">u8").astype(np.uint64)


class WrittenId:
    """One cell. Its `identity` tells people apart, and a person has one `spelling` in a file."""

    def __init__(self, cell: object, person: Person) -> None:
        self._cell, self._person = cell, person
        self.text = text = _unwrapped(cell)
        self._number = _whole_number(text)
        self._is_matched_loosely = bool(person.register_name) and "@" not in text
        self.groups = [self._number or text]
        if self._is_matched_loosely:
            self.groups = _SEPARATOR.split(text[1:] if _PLUS.fullmatch(text) else self.groups[0])
        self._joined = bare = joined = "".join(self.groups)
        zeros = _PADDED if self._is_matched_loosely else _PADDED_NUMBER
        if not person.zeros_matter and (padded := zeros.fullmatch(joined)):
            bare = padded[1] + padded[2]
        spelling = bare if person.zeros_matter is False else joined
        self.identity = bare if person.case_matters else bare.casefold()
        self.spelling = spelling.casefold() if person.case_matters is False else spelling

    def fault(self) -> str | None:
        """Such ids would make one person of many, or many of one."""
        text, folded = self.text, self.text.casefold()
        if not text:
            return "the id is empty"
        if is_no_value(folded) or is_total(folded):
            return f"{quoted(text)} is not an id"
        if _CUT_SHORT.fullmatch(folded):
            return f"the id {quoted(text)} {LOST_DIGITS}"
        return self._fault_in_register() if self._is_matched_loosely else None

    def _fault_in_register(self) -> str | None:
        cell, text, joined = self._cell, self.text, self._joined.casefold()
        if not joined or _STAND_IN.fullmatch(joined) or _NEGATIVE.fullmatch(text):
            return f"{quoted(text)} stands for a missing id, and would make one person of many"
        if type(cell) is str and _ORDINARY.fullmatch(cell):
            return None
        if isinstance(cell, bool | date | time | timedelta):
            problem = f"has been turned into a date, a time or a truth: {AS_TEXT}"
        elif isinstance(cell, float | Decimal) and not text.isdecimal():
            problem = f"is a number with a fraction, which may have lost zeros: {AS_TEXT}"
        elif _SCIENTIFIC.fullmatch(text.casefold()) and not self._number:
            problem = LOST_DIGITS
        elif _THOUSAND_OR_WHOLE.fullmatch(text):
            problem = f"could be {text[:-4]} or {joined}: write the one that is meant"
        elif _WITH_DECIMALS.fullmatch(text):
            problem = f"is written as an amount with decimals: {AS_TEXT}"
        elif self._person.zeros_matter and _ZERO_FRACTION.fullmatch(text):
            problem = f"has been a number, which has no leading zeros: {AS_TEXT}"
        elif has_raised_digits(text_of(cell)):
            problem = "has a raised digit, which may be a footnote's mark: remove it"
        elif stray := _STRAY.search(joined):
            problem = f"has {stray[0]!r} in it, which other owners may not write: remove it"
        else:
            return None
        return f"the id {quoted(text)} {problem}"


def _unwrapped(cell: object) -> str:
    if isinstance(cell, Decimal) and cell.is_finite() and cell == cell.to_integral_value():
        return f"{cell.to_integral_value():f}"
    text = tidy(text_of(cell))
    if guarded := _GUARDED.fullmatch(text):
        text = (guarded[1] or guarded[2] or "").strip()
    if not text.isascii():  # NFKC leaves the digits of other scripts
        text = _DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0])), text)
    return text


def _whole_number(text: str) -> str | None:
    """The digits, if a program has formatted the id as a number."""
    if _GROUPED.fullmatch(text):
        return text.replace(",", "").replace(".", "")
    if match := _ZERO_FRACTION.fullmatch(text):
        return match[1]
    if match := _POWER_OF_TEN.fullmatch(text):
        return match[1] + "0" * int(match[2])
    return None
