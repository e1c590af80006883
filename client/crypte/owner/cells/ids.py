"""Which ids are one person. A wrong split doubles a cap, and a wrong merge loses rows.

The other ids of a file never change how one is read. They can only show that it is in doubt.
"""

import re
from decimal import Decimal

from crypte.owner.batches import Batch
from crypte.owner.cells.id_forms import AS_TEXT, LOST_DIGITS, WrittenId, hashed
from crypte.owner.cells.spellings import plain_cell, text_of
from crypte.owner.report import KEPT_FAULTS, BadCell, Report, quoted
from crypte_common.encoding.masked_rows import Ids
from crypte_common.schema import Person

# A spreadsheet shows 6 digits of a number that has 12 or more, and never keeps more than 15.
_KEPT_DIGITS = {12: 6, 16: 15}
_LONG = min(_KEPT_DIGITS)
_UNLIKELY_ZEROS = 6  # so many last digits are all zero once in a million files
_ONE_DOT = re.compile(r"\d+\.(\d+)")


class IdReader:
    def __init__(self, person: Person, report: Report) -> None:
        self._person, self._report = person, report
        self._spellings: dict[str, str] = {}  # each person's first
        self._cuts: dict[str, int] = {}  # where their id has had separators, as bits from its end
        # The first id with one dot, by how many digits follow it, and whether they are zeros.
        self._dotted: dict[tuple[int, bool], str] = {}
        # By length, and by whether it is a repeat: the first id that ends in zeros.
        self._rounded: dict[tuple[int, bool], BadCell] = {}

    def ids(self, batch: Batch) -> Ids:
        identities, bad, spellings, person = [], [], self._spellings, self._person
        for row, cell in zip(batch.numbers, batch.cells[person.id], strict=True):
            cell = cell if type(cell) in (str, int) else plain_cell(cell)
            text, fault = text_of(cell), None
            if text.isascii() and text.isdecimal() and text[0] != "0" and text.strip("9"):
                identity = spelling = text
            else:
                written = WrittenId(cell, person)
                identity, spelling, fault = written.identity, written.spelling, written.fault()
                if person.register_name and not fault:
                    fault = self._doubt_on_dot(written.text) or self._doubt_on_groups(written)
            if len(identity) >= _LONG and identity[-1] == "0":
                self._note_zeros(row, identity)
            if (first := spellings.setdefault(identity, spelling)) != spelling:
                fault = fault or _clash(spelling, first)
            if person.zeros_matter and type(cell) in (int, float, Decimal):
                fault = f"the id {text} is a number, which has no leading zeros: {AS_TEXT}"
            if fault:
                bad.append(BadCell(row, person.id, fault))
            identities.append(identity)
        self._report.add(bad[:KEPT_FAULTS], len(bad))
        return hashed(identities, person)

    def report_rounded(self) -> None:
        """One long id may end in zeros by chance. If all do, a repeat may be several people.
        In a register, even one that is not repeated would miss its person's other rows."""
        for (length, is_repeat), cell in self._rounded.items():
            long = [each for each in self._spellings if len(each) >= length and each.isdecimal()]
            if all(_ends_in_zeros(each, length) for each in long) and (
                is_repeat or sum(len(x) - _KEPT_DIGITS[length] for x in long) >= _UNLIKELY_ZEROS
            ):
                self._report.add([cell], 1)
                return

    def _note_zeros(self, row: int, identity: str) -> None:
        is_repeat, register = identity in self._spellings, self._person.register_name
        for length in _KEPT_DIGITS if is_repeat or register else ():
            if (
                (length, is_repeat) not in self._rounded
                and len(identity) >= length
                and identity.isdecimal()
                and _ends_in_zeros(identity, length)
            ):
                cure = "send them with other ids" if register else "put a letter before each"
                problem = (
                    f"every long id ends in zeros, so it seems that {quoted(identity)} "
                    f"{LOST_DIGITS}. If they are whole, {cure}"
                )
                self._rounded[length, is_repeat] = BadCell(row, self._person.id, problem)

    def _doubt_on_dot(self, text: str) -> str | None:
        """12345.0 is read as 12345. Beside 12345.6, though, its dot may set off a check digit."""
        if match := _ONE_DOT.fullmatch(text):
            length, is_zero = len(match[1]), not match[1].strip("0")
            self._dotted.setdefault((length, is_zero), text)
            if other := self._dotted.get((length, not is_zero)):
                return (
                    f"the ids {quoted(text)} and {quoted(other)} leave open whether zeros after "
                    "the dot are part of an id. Write the ids without the dot"
                )
        return None

    def _doubt_on_groups(self, written: WrittenId) -> str | None:
        """12-34-56 is 12-3456 with one more separator, but 1-23 and 12-3 may be two people."""
        cuts = end = 0
        for group in written.groups[:0:-1]:
            cuts |= 1 << (end := end + len(group))
        if cuts := cuts & ((1 << len(written.identity)) - 2):  # those at either end part nothing
            known = self._cuts.get(written.identity, 0)
            if cuts | known not in (cuts, known):
                return (
                    f"the id {quoted(written.text)} has the same characters as an earlier one, in "
                    "other groups, so they could be one person or two. Separators do not count in "
                    "a register: write one person's id alike, and pad each group to a fixed width"
                )
            self._cuts[written.identity] = cuts | known
        return None


def _ends_in_zeros(identity: str, length: int) -> bool:
    return not identity[_KEPT_DIGITS[length] :].strip("0")


def _clash(spelling: str, first: str) -> str:
    key = "case_matters" if spelling.casefold() == first.casefold() else "zeros_matter"
    return (
        f"the ids {quoted(spelling)} and {quoted(first)} could be one person or two. Write them "
        f"alike or clearly apart, or set `{key}` to true or false in the schema's `person`"
    )
