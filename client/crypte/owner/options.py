"""What an owner can say about its file when the file does not say it."""

import codecs
from collections.abc import Sequence
from typing import Annotated, Literal, Self, TypedDict

from pydantic import AfterValidator, Field

from crypte_common.model import Model, validating

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]


def _known_encoding(name: str) -> str:
    try:
        b"".decode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("no such encoding") from None


class GivenOptions(TypedDict, total=False):
    names: Sequence[str] | None
    header_rows: int
    sheet: str | None
    encoding: str | None
    decimal: DecimalMark | None
    dates: DateOrder | None


class ReadOptions(Model):
    names: tuple[str, ...] | None = Field(None, min_length=1)  # for a file without a header
    header_rows: int = Field(1, ge=1, le=100)  # the row of names and any rows of notes below it
    sheet: str | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None

    @classmethod
    def given(cls, options: GivenOptions) -> Self:
        with validating("option"):
            return cls.model_validate(options)
