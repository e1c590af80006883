"""The data owner's commands."""

import json
import warnings
from pathlib import Path
from typing import Annotated, Literal, cast

import typer

import crypte
from crypte.cli.common import (
    DatasetArgument,
    Format,
    FormatOption,
    PeriodOption,
    note,
    progress_bar,
    show,
    show_models,
    with_period,
)
lazy from crypte.files import load_schema, schema_as_toml
lazy from crypte.owner.drafting import WARNING, draft_schema, upload_bytes
lazy from crypte.owner.options import GivenOptions

Names = Annotated[
    str | None, typer.Option(help="For a file without a header: its columns, comma-separated.")
]
HeaderRows = Annotated[
    int | None,
    typer.Option(help="The row of names plus any notes below it. With --names: the rows to skip."),
]
Sheet = Annotated[str | None, typer.Option(help="The sheet, if several have the columns.")]
Encoding = Annotated[str | None, typer.Option(help="If not UTF-8, UTF-16 or Windows-1252.")]
DecimalMark = Annotated[Literal[".", ","] | None, typer.Option(help="Settles numbers like 1,234.")]
Dates = Annotated[Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="Settles 03/04/2020.")]
Century = Annotated[
    int | None, typer.Option(metavar="YEAR", help="The first year that two digits can mean.")
]
HiddenRows = Annotated[Literal["skip", "keep"] | None, typer.Option(help="Of a workbook.")]
DoubtfulRows = Annotated[
    Literal["skip", "keep"] | None,
    typer.Option(help="Rows that look like totals, notes or headers."),
]
SkipRow = Annotated[list[int] | None, typer.Option(metavar="N", help="Leave this row out.")]
KeepRow = Annotated[list[int] | None, typer.Option(metavar="N", help="This row is a record.")]


def terms(
    dataset: DatasetArgument,
    accept: Annotated[bool, typer.Option("--accept", help="Agree to them.")] = False,
    epsilon: Annotated[
        str | None, typer.Option(metavar="E", help="The dataset's budget, if it is above 10.")
    ] = None,
    delta: Annotated[
        str | None, typer.Option(metavar="D", help="The dataset's delta, if it is above 1e-4.")
    ] = None,
    fingerprint: Annotated[
        str | None, typer.Option(metavar="F", help="The CSP's, from the CSP's own operator.")
    ] = None,
) -> None:
    """Show what you agree to by uploading, or accept it."""
    if not accept and (epsilon, delta, fingerprint) != (None, None, None):
        raise typer.BadParameter("--epsilon, --delta and --fingerprint are for --accept.")
    with crypte.connect() as client:
        found = client.dataset(dataset)
        print(found.accept_terms(epsilon, delta, fingerprint) if accept else found.terms())
    if accept:
        note("Accepted. An upload stops if these terms change.")


def upload(
    context: typer.Context,
    dataset: DatasetArgument,
    file: Annotated[Path, typer.Argument(help="CSV, TSV, Excel, Parquet or JSON Lines.")],
    check: Annotated[
        bool, typer.Option("--check", help="Show bad cells, or what would be sent.")
    ] = False,
    schema: Annotated[
        Path | None, typer.Option(help="With --check: use this schema, and no server.")
    ] = None,
    period: PeriodOption = None,
    replace: Annotated[str | None, typer.Option(help="The id of an upload to withdraw.")] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Count rows that were uploaded before once more.")
    ] = False,
    names: Names = None,
    header_rows: HeaderRows = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: DecimalMark = None,
    dates: Dates = None,
    century: Century = None,
    hidden_rows: HiddenRows = None,
    doubtful_rows: DoubtfulRows = None,
    skip_row: SkipRow = None,
    keep_row: KeepRow = None,
    form: FormatOption = Format.table,
) -> None:
    """Check a table, encrypt it here, and send it. With a bad cell, nothing is sent."""
    options = _options(context)
    if schema and not check:
        raise typer.BadParameter("--schema is for --check; an upload takes the CSP's schema.")
    if schema and period:
        raise typer.BadParameter("A period's dates come from the CSP, so leave out --schema.")
    if check:
        _check(dataset, file, schema, period, options, form)
        return
    with crypte.connect() as client, progress_bar("Uploading") as bar, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This file was uploaded before")
        receipt = client.dataset(dataset).upload(
            file, period=period, replace=replace, again=again, progress=bar, **options
        )
    columns = with_period(["id", "owner", "rows", "size", "duplicate"], [receipt])
    show(columns, [[getattr(receipt, column) for column in columns]], form)
    for remark in receipt.report.notes():
        note(remark)
    if receipt.duplicate:
        note(f"You uploaded this file on {receipt.received:%Y-%m-%d}. It is not counted twice.")


def lost(
    dataset: DatasetArgument,
    accept: Annotated[
        bool, typer.Option("--accept", help="For the operator: go on without them.")
    ] = False,
    form: FormatOption = Format.table,
) -> None:
    """List the uploads that a restore has lost: your own, or everyone's for the operator."""
    with crypte.connect() as client:
        uploads = client.dataset(dataset).lost_uploads()
        show_models(uploads, with_period(["id", "owner", "rows", "file"], uploads), form)
        if accept:
            client.dataset(dataset).accept_loss()
            note("The dataset answers again, without these uploads.")
        elif uploads:
            note("Upload each file again. On another machine than before, add --replace ID.")


def schema(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A public or made-up sample, or a schema in TOML.")],
    names: Names = None,
    header_rows: HeaderRows = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: DecimalMark = None,
    dates: Dates = None,
    century: Century = None,
    hidden_rows: HiddenRows = None,
    doubtful_rows: DoubtfulRows = None,
    skip_row: SkipRow = None,
    keep_row: KeepRow = None,
) -> None:
    """Draft a schema from a sample, or check a schema. Both show what an upload will cost."""
    if file.suffix.lower() == ".toml":
        found = load_schema(file)
        note(f"The schema is valid. Its fingerprint is {found.fingerprint}.")
    else:
        options = _options(context)
        found, left_out = draft_schema(file, **options)
        remarks = [*WARNING, *(f"Left out {json.dumps(n)}: {why}." for n, why in left_out.items())]
        if found.person:
            remarks.append(
                f"{json.dumps(found.person.id)} repeats, so it is taken for a person's id. If it "
                "is not, delete `person`. Rows beyond max_rows are left out."
            )
        print("".join(f"# {remark}\n" for remark in remarks) + "\n" + schema_as_toml(found), end="")
        note(" ".join(WARNING))
    if found.person and found.has_ids and not found.person.register_name:
        note(
            "Each owner's ids are taken as its own. If all owners use the same ids, name their "
            'issuer in `person`, such as register = "national health number". A person then '
            "counts once across owners, and datasets of that register can be joined."
        )
    for rows in (1, 1000, 1_000_000):
        who = "person" if found.person else "row"
        note(f"A {rows:,}-{who} upload takes {upload_bytes(found, rows):,} bytes.")


def _check(
    dataset: str,
    file: Path,
    schema: Path | None,
    period: str | None,
    options: GivenOptions,
    form: Format,
) -> None:
    if schema:
        report = crypte.check(file, schema, **options)
    else:
        with crypte.connect() as client:
            for line in str(client.dataset(dataset).terms()).splitlines():
                note(line)
            report = client.dataset(dataset).check(file, period=period, **options)
    if not report.ok or form is not Format.table:
        cells = [(cell.row, cell.column, cell.problem) for cell in report.bad_cells]
        show(["row", "column", "problem"], cells, form)
    for remark in (*report.preview(), *report.notes()):
        note(remark)
    note(f"Rows: {report.rows:,}. Bad cells: {report.bad_count:,}. Nothing was sent.")
    if not report.ok:
        raise typer.Exit(1)


def _options(context: typer.Context) -> GivenOptions:
    given = context.params
    spelt = {
        "names": given["names"] and given["names"].split(","),
        "skip_rows": given["skip_row"] or (),
        "keep_rows": given["keep_row"] or (),
    }
    return cast(
        GivenOptions, {name: (given | spelt)[name] for name in GivenOptions.__annotations__}
    )
