"""A table set as a TOML file: the question, and how its answer is to be laid out."""

from typing import Annotated

from pydantic import Field, StrictInt

from crypte.files import FilePath, read_toml
from crypte_common.model import Model, validating
from crypte_common.wire.queries import Query


class Layout(Model):
    """No part of the question, so it can change without a new charge."""

    title: str | None = None
    titles: dict[str, str] = {}
    hide_below: Annotated[StrictInt, Field(ge=1)] | None = None


def read_tables_file(path: FilePath) -> tuple[Query, Layout]:
    fields = {"tables": {}, **read_toml(path)}
    layout = {key: fields.pop(key) for key in ("title", "hide_below") if key in fields}
    tables = fields["tables"] if isinstance(fields["tables"], dict) else {}
    titles = {
        name: table.pop("title")
        for name, table in tables.items()
        if isinstance(table, dict) and "title" in table
    }
    with validating(f"table set {path}"):
        return Query.model_validate(fields), Layout.model_validate({**layout, "titles": titles})
