"""Write reference.md from signatures and docstrings: `python docs/make_reference.py`."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel

import crypte
from crypte.cli import app
from crypte.periods import Changing
from crypte.query import adaptive, expressions, operators
from crypte.query.modelling import Modelling
from crypte_common.accounting.budget import Budget
from crypte_common.accounting.chain import Ledger
from crypte_common.wire.datasets import DatasetInfo, IssuedToken, StoredUpload, TokenInfo
from crypte_common.wire.periods import Dates, Period
from crypte_common.wire.queries import Explanation, Grid, PastQuery

PAGE = Path(__file__).with_name("reference.md")
PUBLIC = [getattr(crypte, name) for name in crypte.__all__]
FUNCTIONS = [each for each in PUBLIC if inspect.isfunction(each)]
ERRORS = [each for each in PUBLIC if inspect.isclass(each) and issubclass(each, Exception)]
CLASSES = [
    *(each for each in PUBLIC if each not in FUNCTIONS + ERRORS),
    expressions.ColumnRef,
    operators.Rows,
    operators.Grouped,
    operators.Measurable,
    operators.GroupCounts,
    operators.Groups,
    operators.CandidateCounts,
    adaptive.SparseVector,
    adaptive.Ladder,
]
RECORDS = [
    Budget, DatasetInfo, Dates, Explanation, Grid, IssuedToken, Ledger, PastQuery, Period,
    StoredUpload, TokenInfo,
]  # fmt: skip
# What the SDK itself calls while it reads a table or fetches terms.
INTERNAL = {"Report.add", "Report.add_rows", "Report.note_others", "Terms.of", "Terms.changes_from"}

INTRODUCTION = """# Reference

The public names of `crypte`, the objects that they return, and the commands.
`python docs/make_reference.py` writes this page from the code. `help()` also shows the types.
After `connect_async`, every call that reaches a server is awaited. A default of `...` marks a
keyword that may be left out. These keywords recur:

| Keyword | Meaning |
|---|---|
| `epsilon`, `rho` | The [charge](glossary.md#privacy), as a number or a decimal string |
| `noise` | `"joint"`, the default, or `"independent"`: see the [glossary](glossary.md#privacy) |
| `nonnegative` | Move counts up from below zero, keeping their total |
| `query_id` | A repeat under the same id gets the stored answer, free |
| `progress` | A function that is told how much is done, from 0 to 1 |
| `error` | In place of `epsilon`: find the epsilon for 95% intervals of ±`error` |
| `names` to `dates` | [How to read a file](owners.md#ambiguity-and-options) |
"""


def members(kind: type) -> dict[str, Any]:
    """The public methods and properties that the class itself defines."""
    mixed_in = {crypte.Dataset: vars(Changing), operators.Rows: vars(Modelling)}
    own = {**vars(kind), **mixed_in.get(kind, {})}
    return {
        name: member
        for name, member in own.items()
        if (inspect.isfunction(member) or isinstance(member, property | classmethod))
        and not name.startswith(("_", "model_"))
        and f"{kind.__name__}.{name}" not in INTERNAL
    }


def summary(thing: Any) -> str:
    return " ".join((thing.__doc__ or "").split())


def entry(name: str, member: Any) -> str:
    if isinstance(member, property):
        return f"- `{name}` {summary(member)}".rstrip()
    signature = inspect.signature(getattr(member, "__func__", member))
    shown = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name not in ("self", "cls")
    ]
    if not isinstance(returns := signature.return_annotation, str):
        returns = inspect.formatannotation(returns)
    returns = re.sub(r"\w+\.|\[Mode\]", "", returns)
    arrow = "" if returns in ("None", "Any") else f" -> {returns}"
    return f"- `{name}{inspect.Signature(shown)}{arrow}` {summary(member)}".rstrip()


def fields(kind: type) -> str:
    names = list(kind.model_fields) if issubclass(kind, BaseModel) else []
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    return ", ".join(f"`{name}`" for name in names)


def section(kind: type) -> Iterator[str]:
    text = [summary(kind)]
    text += [f"It has all of `{base.__name__}`." for base in kind.__bases__ if base in CLASSES]
    text += [f"Fields: {names}."] if (names := fields(kind)) else []
    yield f"\n### {kind.__name__}\n\n{' '.join(text).strip()}"
    if documented := [entry(name, each) for name, each in members(kind).items() if summary(each)]:
        yield "\n" + "\n".join(documented)


def commands(path: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for name, each in command.commands.items():
            yield from commands(f"{path} {name}", each)
        return
    words, options = [path], []
    for each in command.params:
        if each.param_type_name == "argument":
            words.append(each.name.upper() if each.required else f"[{each.name.upper()}]")
        elif each.required:
            words.append(f"{each.opts[0]} {each.name.upper()}")
        else:
            options.append(f"`{each.opts[0]}`")
    yield f"| `{' '.join(words)}` | {' '.join(command.help.split())} | {', '.join(options)} |"


def lines() -> Iterator[str]:
    yield INTRODUCTION
    yield "## Functions\n"
    yield from (entry(each.__name__, each) for each in FUNCTIONS)
    yield "\n## Classes"
    for kind in CLASSES:
        yield from section(kind)
    yield "\n## Records\n\n| Record | Fields and properties |\n|---|---|"
    for kind in RECORDS:
        more = (f", `{n}`" for n, each in members(kind).items() if isinstance(each, property))
        yield f"| `{kind.__name__}` | {fields(kind)}{''.join(more)} |"
    yield "\n## Errors\n\n| Error | Meaning |\n|---|---|"
    yield from (f"| `{each.__name__}` | {summary(each)} |" for each in ERRORS)
    yield "\n## Commands\n\n`--help` after a command explains its options.\n"
    yield "| Command | Does | Options |\n|---|---|---|"
    yield from commands("crypte", typer.main.get_command(app))


def page() -> str:
    return "\n".join(lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
