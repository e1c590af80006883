"""The user's own small files: schemas, profiles and the like."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

lazy import tomlkit

from crypte_common.errors import InvalidInput
from crypte_common.model import validating
from crypte_common.schema import Schema
from crypte_common.schema.columns import BinnedColumn
from crypte_common.schema.revisions import require_usable

FilePath = str | PathLike[str]
SchemaSource = Schema | Mapping[str, Any] | FilePath


@contextmanager
def using_file(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"Cannot use {path}: {error.strerror or error}.") from None


def _read_text(path: FilePath) -> str:
    try:
        with using_file(path):
            return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} must be saved as UTF-8.") from None


def read_toml(path: FilePath) -> dict[str, Any]:
    text = _read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}.") from None


def load_schema(source: SchemaSource) -> Schema:
    with validating("schema"):
        given = _read_schema(Path(source)) if isinstance(source, str | PathLike) else source
        schema = Schema.model_validate(given)
    require_usable([schema], has_periods=False)
    return schema


def _read_schema(path: Path) -> dict[str, Any]:
    """With the lines of each `values_file` as that column's `values`."""
    columns = (schema := read_toml(path)).get("columns")
    for name, column in columns.items() if isinstance(columns, dict) else ():
        if not (isinstance(column, dict) and "values_file" in column):
            continue
        if "values" in column:
            raise InvalidInput(f"{name!r} has both `values` and `values_file`. Keep one.")
        # Its lines become public, so a schema from someone else must not reach other folders.
        if not (isinstance(file := column.pop("values_file"), str) and Path(file).name == file):
            raise InvalidInput(f"The `values_file` of {name!r} must name a file beside {path}.")
        lines = _read_text(path.parent / file).splitlines()
        column["values"] = [value for line in lines if (value := line.strip())]
    return schema


def schema_as_toml(schema: Schema) -> str:
    document = tomlkit.item(schema.model_dump(mode="json", exclude_defaults=True))
    for name, column in schema.columns.items():
        table = document["columns"][name]
        for key in {"bounds", "step", "bins", "dates"} & table.keys():  # JSON has these as text
            if not (isinstance(column, BinnedColumn) and column.holds_dates):
                table[key] = tomlkit.value(table[key].as_string().replace('"', ""))
    return tomlkit.dumps(document)
