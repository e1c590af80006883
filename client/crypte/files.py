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


def read_toml(path: FilePath) -> dict[str, Any]:
    try:
        with using_file(path):
            return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} must be saved as UTF-8, as every TOML file is.") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}.") from None


def load_schema(source: SchemaSource) -> Schema:
    with validating("schema"):
        given = read_toml(source) if isinstance(source, str | PathLike) else source
        schema = Schema.model_validate(given)
    require_usable([schema], has_periods=False)
    return schema


def schema_as_toml(schema: Schema) -> str:
    document = tomlkit.item(schema.model_dump(mode="json", exclude_defaults=True))
    for name, column in schema.columns.items():
        table = document["columns"][name]
        for key in {"bounds", "step", "bins", "dates"} & table.keys():  # JSON has these as text
            if not (isinstance(column, BinnedColumn) and column.holds_dates):
                table[key] = tomlkit.value(table[key].as_string().replace('"', ""))
    return tomlkit.dumps(document)
