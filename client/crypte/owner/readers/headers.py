"""Which of a table's columns are the schema's."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from crypte.owner.cells.spellings import nearest, text_of
from crypte.owner.report import quoted
from crypte_common.errors import InvalidInput
from crypte_common.schema.columns import fold

Wanted = Mapping[str, Sequence[str]]
"""For each column that is needed, the headers that it may have, best first."""

_BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[ _.-]+(?=[^\W_])")
_HEADERS_SHOWN = 6
_WORD = re.compile(r"[^\W_]+")


class Dispensable(tuple[str, ...]):
    """The headers of a column that a table may lack. Its batches then have no cells for it."""


class Explained(tuple[str, ...]):
    """The headers of a column whose need an owner may not expect."""

    why: str

    def __new__(cls, headers: Iterable[str], why: str) -> Self:
        made = super().__new__(cls, headers)
        made.why = why
        return made


def required(wanted: Wanted) -> list[str]:
    return [name for name, headers in wanted.items() if not isinstance(headers, Dispensable)]


def found_in(headers: Iterable[object], wanted: Wanted) -> dict[str, list[int]]:
    """Where each wanted column appears. `Hire Date` serves for `hire_date` if nothing else does."""
    keys = {name: list(map(fold, spellings)) for name, spellings in wanted.items()}
    claimed = {key for each in keys.values() for key in each}
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for index, header in enumerate(headers):
        if (key := fold(text_of(header))) in claimed:
            exact.setdefault(key, []).append(index)
        else:
            loose.setdefault(_joined(key), []).append(index)
    found = {}
    for name, each in keys.items():
        candidates = (*map(exact.get, each), *map(loose.get, map(_joined, each)))
        if indices := next(filter(None, candidates), None):
            found[name] = indices
    return found


def locate(headers: Sequence[object], wanted: Wanted, hint: str = "") -> dict[str, int]:
    found = found_in(headers, wanted)
    if len(found) < len(wanted):
        require_columns(headers, wanted, hint)
    for name, indices in found.items():
        if len(indices) > 1:
            raise InvalidInput(f"The table has {len(indices)} columns named {name!r}.")
    return {name: indices[0] for name, indices in found.items()}


def require_columns(headers: Sequence[object], wanted: Wanted, hint: str = "") -> None:
    """A dispensable column may be absent, unless a header that is not used looks like it."""
    found = found_in(headers, wanted)
    if absent := [name for name in required(wanted) if name not in found]:
        reasons = (each.why for name in absent if isinstance(each := wanted[name], Explained))
        raise _absent_columns(absent, headers, " ".join([*reasons, "" if found else hint]))
    used = {index for indices in found.values() for index in indices}
    spare = [text_of(header) for index, header in enumerate(headers) if index not in used]
    for name, spellings in wanted.items():
        if name not in found and (near := _lookalike(spellings, spare)):
            raise InvalidInput(
                f"The table has no column {name!r}, which a revision added, but it has "
                f"{quoted(near)}. If that is the column, rename it. If not, add an empty column "
                f"{name!r}, which is then NULL in every row."
            )


def _lookalike(spellings: Sequence[str], headers: Sequence[str]) -> str | None:
    """A misspelling, or a name with more words or fewer: `Ward no.` for `ward`."""
    for spelling in spellings:
        if near := nearest(spelling, headers):
            return near
        words = _words(spelling)
        for header in headers:
            if (own := _words(header)) and (words <= own or own <= words):
                return header
    return None


def _words(header: str) -> set[str]:
    return set(_WORD.findall(fold(re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", header))))


def _absent_columns(names: Sequence[str], headers: Iterable[object], hint: str) -> InvalidInput:
    texts, described = list(map(text_of, headers)), []
    for name in names:
        near = nearest(name, texts)
        described.append(f"{name!r} (is it {quoted(near)}?)" if near else repr(name))
    seen = ", ".join(map(quoted, texts[:_HEADERS_SHOWN])) + ", ..." * (len(texts) > _HEADERS_SHOWN)
    return InvalidInput(
        f"The table has no column {', '.join(described)}. It has {seen or 'none'}. {hint}".strip()
    )


def _joined(folded: str) -> str:
    return _BETWEEN_WORDS.sub("", folded)
