"""Which ids are one person. A wrong split doubles a cap, and a wrong merge loses rows."""

import hashlib
import re
from collections.abc import Iterable

import numpy as np

from crypte.owner.batches import Batch
from crypte.owner.cells.spellings import is_no_value, is_total, plain_cell, text_of
from crypte.owner.report import KEPT_FAULTS, BadCell, Report, quoted
from crypte_common.encoding.masked_rows import ID_BYTES, Ids
from crypte_common.model import digest
from crypte_common.schema import Person
from crypte_common.schema.columns import tidy

_WHOLE_NUMBER = re.compile(r"'?(-?\d+)([.,]0+)?")
_LEADING_ZEROS = re.compile(r"(-?)0+(\d+)")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")
_CUT_SHORT = re.compile(r"\d[.,]\d+e\+\d+|\de\+(1[1-9]|[2-9]\d)|[1-9]\d{15,}[.,]0+")
# A spreadsheet shows 6 digits of a number that has 12 or more, and never keeps more than 15.
_KEPT_DIGITS = {12: 6, 16: 15}
_LONG = min(_KEPT_DIGITS)
_LOST_DIGITS = "has lost digits as a number: keep the ids as text"


def hashed(identities: Iterable[str], person: Person) -> Ids:
    """Stored uploads are matched by these, so neither this nor an id's normal form may change."""
    register, *matters = person.id_rules
    domain = digest("crypte id 1", register, *(str(int(each)) for each in matters))
    texts = ((domain + each).encode(errors="surrogatepass") for each in identities)
    hashes = b"".join(hashlib.sha256(text).digest()[:ID_BYTES] for text in texts)
    return np.frombuffer(hashes, ">u8").astype(np.uint64)


class IdReader:
    def __init__(self, person: Person, report: Report) -> None:
        self._person, self._report = person, report
        self._spellings: dict[str, str] = {}  # each person's first
        self._rounded: dict[int, BadCell] = {}  # by length: the first repeat that ends in zeros

    def identities(self, batch: Batch) -> list[str]:
        identities, bad, spellings = [], [], self._spellings
        zeros_matter = self._person.zeros_matter
        for row, cell in zip(batch.numbers, batch.cells[self._person.id], strict=True):
            cell = cell if type(cell) in (str, int) else plain_cell(cell)
            text, fault = text_of(cell), None
            if text.isascii() and text.isdecimal() and text[0] != "0":
                identity = spelling = text
            else:
                text = tidy(text)
                (identity, spelling), fault = self._forms(text), _fault(text)
            if len(identity) >= _LONG and identity[-1] == "0" and identity in spellings:
                self._note_repeat(row, identity)
            if (first := spellings.setdefault(identity, spelling)) != spelling:
                fault = fault or _clash(spelling, first)
            if zeros_matter and type(cell) in (int, float):
                fault = (
                    f"the id {text} is a number, which has no leading zeros: keep the ids as text"
                )
            if fault:
                bad.append(BadCell(row, self._person.id, fault))
            identities.append(identity)
        self._report.add(bad[:KEPT_FAULTS], len(bad))
        return identities

    def report_rounded(self) -> None:
        """One long id may end in zeros by chance. If all do, a repeat may be several people."""
        for length, cell in self._rounded.items():
            long = (each for each in self._spellings if len(each) >= length and each.isdecimal())
            if all(_ends_in_zeros(each, length) for each in long):
                self._report.add([cell], 1)
                return

    def _note_repeat(self, row: int, identity: str) -> None:
        for length in _KEPT_DIGITS.keys() - self._rounded.keys():
            if (
                len(identity) >= length
                and identity.isdecimal()
                and _ends_in_zeros(identity, length)
            ):
                problem = (
                    f"every long id ends in zeros, so it seems that {quoted(identity)} "
                    f"{_LOST_DIGITS}. If they are whole, put a letter before each"
                )
                self._rounded[length] = BadCell(row, self._person.id, problem)

    def _forms(self, text: str) -> tuple[str, str]:
        """What tells people apart, and what must be the same in all of a person's rows."""
        person, bare = self._person, text
        if not text[:1].isalpha():
            if _GROUPED.fullmatch(text):
                text = text.replace(",", "").replace(".", "")
            elif match := _WHOLE_NUMBER.fullmatch(text):
                text = match[1]
            padded = not person.zeros_matter and _LEADING_ZEROS.fullmatch(text)
            bare = padded[1] + padded[2] if padded else text
        spelling = bare if person.zeros_matter is False else text
        return (
            bare if person.case_matters else bare.casefold(),
            spelling.casefold() if person.case_matters is False else spelling,
        )


def _ends_in_zeros(identity: str, length: int) -> bool:
    return not identity[_KEPT_DIGITS[length] :].strip("0")


def _clash(spelling: str, first: str) -> str:
    key = "case_matters" if spelling.casefold() == first.casefold() else "zeros_matter"
    return (
        f"the ids {quoted(spelling)} and {quoted(first)} could be one person or two. Write them "
        f"alike or clearly apart, or set `{key}` to true or false in the schema's `person`"
    )


def _fault(text: str) -> str | None:
    """Such ids would make one person of many, and the cap would drop their rows."""
    if not (folded := text.casefold()):
        return "the id is empty"
    if is_no_value(folded) or is_total(folded):
        return f"{quoted(text)} is not an id"
    return f"the id {quoted(text)} {_LOST_DIGITS}" if _CUT_SHORT.fullmatch(folded) else None
