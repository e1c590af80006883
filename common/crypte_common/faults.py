"""Pydantic's errors in plain words: the place as the user wrote it, and what belongs there.

Nothing is taken from pydantic's own text, or from the input, which may be private.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel, StringConstraints
from pydantic_core.core_schema import ErrorType

LONGEST_NAME = 200
_FAULTS_SHOWN = 5
_LONG_WORD = re.compile(rf"\S{{{LONGEST_NAME + 10},}}")  # a validator may quote a name

_Fault = Mapping[str, Any]
_Place = tuple[str, ...]

# By the type of the error, or else by its first word.
_KINDS = {
    "a whole number": ("int",),
    "a number": ("float", "decimal"),
    "a finite number": ("finite",),
    "true or false": ("bool",),
    "text": ("string", "invalid_key"),
    "valid Unicode text": ("string_unicode",),
    "base64 text": ("bytes",),
    "a list": ("tuple", "list", "set", "iterable"),
    "an object with named fields": ("dict", "model", "mapping"),
    "a date or time such as 2024-01-31T12:00:00Z": ("date", "datetime", "timezone"),
    "a URL": ("url",),
    "a path": ("path",),
}
_KIND_OF = {error: kind for kind, errors in _KINDS.items() for error in errors}
_CAUSES = {
    "missing": "is required",
    "extra_forbidden": "is not a known field; check its spelling",
    "greater_than": "must be above {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be below {lt}",
    "less_than_equal": "must be at most {le}",
    "too_short": "needs at least {min_length} {items}",
    "too_long": "may have at most {max_length} {items}",
    "string_too_short": "needs at least {min_length} characters",
    "string_too_long": "may have at most {max_length} characters",
    "bytes_too_short": "needs at least {min_length} bytes",
    "bytes_too_long": "may have at most {max_length} bytes",
    "decimal_max_places": "may have at most {decimal_places} decimal places",
    "int_parsing_size": "has too many digits",
    "literal_error": "must be {expected}",
    "union_tag_invalid": "{discriminator} must be one of {expected_tags}",
    "union_tag_not_found": "needs the field {discriminator}",
    "recursion_loop": "nests too deeply",
    "json_invalid": "the text is not valid JSON, or nests too deeply",
    "value_error": "{error}",
}
_ITEMS = {"by": "groupings", "of": "groupings"}
_PLAIN_TYPES = {"bool", "int", "float", "str", "bytes", "decimal", "none"}
_PATTERNS: dict[str, str] = {}


def shaped(pattern: str, in_words: str, max_length: int | None = None) -> StringConstraints:
    """A constraint on text, with the words that its error gives in place of the pattern."""
    _PATTERNS[pattern] = in_words
    return StringConstraints(pattern=pattern, max_length=max_length)


def describe_faults(faults: Iterable[_Fault]) -> str:
    tags, keyed = _tags_and_keyed_fields()
    found: dict[_Place, list[_Fault]] = {}
    for fault in faults:
        found.setdefault(tuple(_steps(fault, tags, keyed)), []).append(fault)
    # A bad item also makes its list too short, and fails the other members of a union.
    outer = {place[:length] for place in found for length in range(len(place))}
    lines = []
    for place in [place for place in found if place not in outer][:_FAULTS_SHOWN]:
        cause = _cause_of_all(found[place], place)
        cause = _LONG_WORD.sub("...", cause)
        lines.append(f"{'.'.join(place)}: {cause}" if place else cause)
    return "; ".join(lines)


def _cause_of_all(faults: list[_Fault], place: _Place) -> str:
    """Each member of a union has a fault. One that is not about the type says the most."""
    kinds = []
    for fault in faults:
        error, context = fault["type"], fault.get("ctx", {})
        if error == "string_pattern_mismatch":
            return f"must be {_PATTERNS.get(context['pattern'], 'written differently')}"
        if error in _CAUSES:
            items = _ITEMS.get(place[-1] if place else "", "items")
            cause = _CAUSES[error].format(**context, items=items)
            return "must not be empty" if cause.startswith("needs at least 1 ") else cause
        if error not in get_args(ErrorType):  # one of ours
            return str(fault["msg"])
        kinds.append(_KIND_OF.get(error) or _KIND_OF.get(error.split("_")[0], "of another type"))
    return f"must be {', or '.join(dict.fromkeys(kinds))}"


def _steps(fault: _Fault, tags: set[str], keyed: set[str]) -> Iterator[str]:
    """Its place, less the steps by which pydantic names a member of a union."""
    steps = () if fault["type"] == "json_invalid" else fault["loc"]
    is_key, may_be_tag = False, False
    for number, step in enumerate(steps, 1):
        is_unknown = fault["type"] == "extra_forbidden" and number == len(steps)
        if is_key or is_unknown or isinstance(step, int):
            yield "..." if len(str(step)) > LONGEST_NAME else str(step)
            is_key, may_be_tag = False, True
        elif may_be_tag and step in tags:
            may_be_tag = False
        elif step.isidentifier() and step not in _PLAIN_TYPES:
            yield step
            is_key, may_be_tag = step in keyed, True


def _tags_and_keyed_fields() -> tuple[set[str], set[str]]:
    """What tells the members of unions apart, and the fields whose keys a user chooses."""
    tags, keyed = set(), set()
    models = BaseModel.__subclasses__()
    while models:
        model = models.pop()
        if model.__module__.startswith("crypte"):
            models += model.__subclasses__()
            tags.add(model.__name__)
            for name, field in model.model_fields.items():
                if name in ("kind", "op"):
                    tags.update(get_args(field.annotation))
                elif str(field.annotation).startswith("dict["):
                    keyed.add(name)
    return tags, keyed
