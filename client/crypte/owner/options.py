"""What an owner can say about its file when the file does not say it."""

import codecs
import io
from collections.abc import Sequence
from typing import Annotated, Literal, Self, TypedDict

from pydantic import AfterValidator, Field, model_validator

from crypte_common.model import Model, validating

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
Choice = Literal["skip", "keep"]


def _known_encoding(name: str) -> str:
    try:
        return codecs.lookup(io.TextIOWrapper(io.BytesIO(), name).encoding).name
    except LookupError:
        raise ValueError("no such encoding") from None


class GivenOptions(TypedDict, total=False):
    names: Sequence[str] | None
    header_rows: int | None
    sheet: str | None
    encoding: str | None
    decimal: DecimalMark | None
    dates: DateOrder | None
    century: int | None
    hidden_rows: Choice | None
    doubtful_rows: Choice | None
    skip_rows: Sequence[int]
    keep_rows: Sequence[int]


class ReadOptions(Model):
    names: tuple[str, ...] | None = Field(None, min_length=1)  # for a file without a header
    # The row of names and any rows of notes below it; with `names`, the rows to skip.
    header_rows: int | None = Field(None, ge=0, le=100)
    sheet: str | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    century: int | None = Field(None, ge=1000, le=9900)  # the first year that two digits can mean
    hidden_rows: Choice | None = None
    # For rows that may be no records. The two lists of row numbers come before it.
    doubtful_rows: Choice | None = None
    skip_rows: frozenset[int] = frozenset()
    keep_rows: frozenset[int] = frozenset()

    @model_validator(mode="after")
    def _check_header(self) -> Self:
        if self.header_rows == 0 and not self.names:
            raise ValueError("a file without a header needs the names of its columns (--names)")
        return self

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        if both := self.skip_rows & self.keep_rows:
            raise ValueError(f"row {min(both)} cannot be both skipped and kept")
        return self

    @classmethod
    def given(cls, options: GivenOptions) -> Self:
        with validating("option"):
            return cls.model_validate(options)
