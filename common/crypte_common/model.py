"""The base of every schema, plan and message, and the field types that they share."""

import hashlib
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from crypte_common.errors import InvalidInput
from crypte_common.faults import LONGEST_NAME, describe_faults, shaped

DatasetName = Annotated[
    str,
    shaped(
        r"^[a-z][a-z0-9_]{0,62}$",
        "up to 63 lower-case letters, digits and underscores, starting with a letter",
    ),
]
Identifier = Annotated[
    str,
    shaped(
        r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}$",
        "up to 64 letters, digits and the marks _ . : -, starting with a letter or digit",
    ),
]
PeriodName = Annotated[
    str,
    shaped(
        r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,39}$",
        "up to 40 letters, digits and the marks _ . : -, starting with a letter or digit",
    ),
]
UNNAMED = ""
"""Stands for the one period of a dataset that was made without periods."""
Name = Annotated[
    str,
    shaped(r"^[^\x00-\x1f\x7f-\x9f]+$", "one line of text, and not empty", LONGEST_NAME),
]


class Model(BaseModel):
    """Immutable and closed. Bytes travel as base64, so no JSON parser can round them."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        hide_input_in_errors=True,
        ser_json_bytes="base64",
        val_json_bytes="base64",
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
        str_max_length=2**20,  # any bound also makes pydantic refuse half a surrogate pair
    )

    def but(self, **changes: object) -> Self:
        """A validated copy. Unlike `model_copy`, it takes no cached property along."""
        return type(self)(
            **{name: getattr(self, name) for name in type(self).model_fields} | changes
        )

    def canonical(self) -> str:
        """JSON that stays the same when a release adds a field. Not for plans: it drops tags."""
        return self.model_dump_json(exclude_defaults=True)


OMITTED_IF_EMPTY = Field(exclude_if=operator.not_)
"""Whatever does not use such a field has the JSON that it had before the field existed."""


def of_bytes(size: int) -> Any:
    """A field of exactly `size` bytes. Its JSON schema counts the characters of their base64."""
    characters = -(-size // 3) * 4
    lengths: dict[str, Any] = {"minLength": characters, "maxLength": characters}
    return Field(min_length=size, max_length=size, json_schema_extra=lengths)


def digest(*parts: str | bytes) -> str:
    """SHA-256 over the parts, each with its length, so that no two lists collide."""
    state = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        state.update(len(data).to_bytes(8))
        state.update(data)
    return state.hexdigest()


@contextmanager
def validating(subject: str) -> Iterator[None]:
    """Report a failed validation as an `InvalidInput` about `subject`."""
    try:
        yield
    except ValidationError as error:
        raise InvalidInput(f"Invalid {subject}: {describe_faults(error.errors())}") from None
