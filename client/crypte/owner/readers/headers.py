"""Which of a table's columns are the schema's."""

import re
from collections.abc import Iterable, Mapping, Sequence

from crypte.owner.cells.spellings import nearest, text_of
from crypte.owner.report import quoted
from crypte_common.errors import InvalidInput
from crypte_common.schema.columns import fold

Wanted = Mapping[str, Sequence[str]]
"""For each column that is needed, the headers that it may have, best first."""

_BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[ _.-]+(?=[^\W_])")
_HEADERS_SHOWN = 6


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
        absent = [name for name in wanted if name not in found]
        raise absent_columns(absent, headers, "" if found else hint)
    for name, indices in found.items():
        if len(indices) > 1:
            raise InvalidInput(f"The table has {len(indices)} columns named {name!r}.")
    return {name: indices[0] for name, indices in found.items()}


def absent_columns(names: Sequence[str], headers: Iterable[object], hint: str = "") -> InvalidInput:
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
