"""The analyst's commands."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import crypte
from crypte.cli.common import DatasetArgument, Format, FormatOption, note, progress_bar, show
from crypte.cli.fits import show_fit
from crypte.cli.periods import note_lifetime
lazy from crypte.answers.destinations import check_destination, check_plot_format, check_writable
lazy from crypte.answers.explanations import price_of, remarks_on, tables_of
lazy from crypte.answers.result import optional_library
lazy from crypte.answers.tables_file import Layout, read_tables_file
lazy from crypte.connection.modes import Blocking
lazy from crypte_common.presentation.dry_run import dry_run, schema_behind
lazy from crypte_common.presentation.flat import flattened
lazy from crypte_common.presentation.presenter import USUAL_CONFIDENCE, Presenter
lazy from crypte_common.wire.queries import Explanation

Sql = Annotated[str, typer.Argument(help="A SELECT statement.", show_default=False)]
EPSILON = typer.Option("--epsilon", "-e", metavar="NUMBER", help="The whole charge.")
Noise = Annotated[
    Literal["joint", "independent"],
    typer.Option(help="One draw that neither server knows, or a full draw from each."),
]
Confidence = Annotated[
    float | None, typer.Option(min=0.5, max=0.999, help="Add intervals, such as 0.95.")
]
Rho = Annotated[
    str | None, typer.Option(metavar="NUMBER", help="For Gaussian noise, in place of epsilon.")
]
QueryId = Annotated[str | None, typer.Option("--id", help="A repeat under the same id is free.")]
Rehearse = Annotated[bool, typer.Option("--rehearse", help="Run on made-up rows, free.")]
Plot = Annotated[Path | None, typer.Option(help="Also draw it, to a .png, .svg or .pdf file.")]
Out = Annotated[
    Path | None, typer.Option(help="An .html or .xlsx file, or a folder for CSV files.")
]
HideBelow = Annotated[
    int | None, typer.Option(min=1, help="Hide the values of groups with a lower noisy count.")
]


def query(
    sql: Sql,
    epsilon: Annotated[str | None, EPSILON] = None,
    rho: Rho = None,
    noise: Noise = "joint",
    confidence: Confidence = None,
    nonnegative: Annotated[bool, typer.Option("--nonnegative", help="No count below 0.")] = False,
    plot: Plot = None,
    form: FormatOption = Format.table,
    query_id: QueryId = None,
    rehearse: Rehearse = False,
) -> None:
    """Spend budget on a noisy answer. Ctrl-C cancels a scan, which then costs nothing."""
    check_plot(plot)
    with (
        crypte.connect() as real,
        stage(real, sql, rehearse) as client,
        progress_bar("Scanning") as bar,
    ):
        _check_showing(
            client,
            sql,
            {"epsilon": epsilon, "rho": rho, "noise": noise, "nonnegative": nonnegative},
            confidence,
            None,
        )
        result = client.sql(
            sql,
            epsilon=epsilon,
            rho=rho,
            noise=noise,
            nonnegative=nonnegative,
            query_id=query_id,
            progress=bar,
        )
    _show_result(result, confidence, plot, form, None)


def explain(
    sql: Sql,
    epsilon: Annotated[str | None, EPSILON] = None,
    rho: Rho = None,
    error: Annotated[
        float | None, typer.Option(help="Find the epsilon for 95% intervals of this half-width.")
    ] = None,
    noise: Noise = "joint",
    form: FormatOption = Format.table,
) -> None:
    """Show a query's cost, source and expected error. Free."""
    with crypte.connect() as client:
        show_explanation(
            client.explain(sql, epsilon=epsilon, rho=rho, error=error, noise=noise), form
        )


def release(
    file: Annotated[Path, typer.Argument(help="The table set, in TOML.", show_default=False)],
    out: Out = None,
    preview: Annotated[bool, typer.Option("--preview", help="Only explain it, free.")] = False,
    confidence: Confidence = 0.95,
    hide_below: HideBelow = None,
    form: FormatOption = Format.table,
    query_id: QueryId = None,
    rehearse: Rehearse = False,
) -> None:
    """Release weighted tables under one epsilon, all or nothing, with margins that add up."""
    asked, layout = read_tables_file(file)
    layout = layout.model_copy(update={"hide_below": hide_below or layout.hide_below})
    if out:
        check_destination(out, asked.each_table)
    elif not preview:
        _check_hiding(layout.hide_below, form)
    tables = {n: (t.plan or t.sql or "", t.weight) for n, t in asked.each_table.items()}
    options: dict[str, Any] = asked.model_dump(include={"epsilon", "rho", "noise", "nonnegative"})
    with crypte.connect() as real:
        _check_showing(real, tables, options, confidence, layout.hide_below)
        if preview:
            show_explanation(real.explain(tables, **options), form)
            return
        with stage(real, tables, rehearse) as client, progress_bar("Scanning") as bar:
            released = client.release(
                tables, query_id=query_id or asked.id, progress=bar, **options
            )
    if not rehearse:
        note(f"{price_of(released.answer)}. To read it again, free: crypte answers {released.id}")
    _show_release(released, confidence, out, form, layout)


def answers(
    query_id: Annotated[str | None, typer.Argument(help="Leave it out for a list.")] = None,
    confidence: Confidence = None,
    plot: Plot = None,
    out: Out = None,
    hide_below: HideBelow = None,
    analyst: Annotated[str | None, typer.Option(help="For an operator: whose id it is.")] = None,
    form: FormatOption = Format.table,
) -> None:
    """List your past queries, or read an answer again. Free."""
    check_plot(plot)
    if not out:
        _check_hiding(hide_below, form)
    with crypte.connect() as client:
        if query_id is None:
            rows = [
                (
                    p.query.id,
                    f"{p.asked:%Y-%m-%d %H:%M}",
                    p.analyst,
                    "interrupted" if p.epsilon is None else f"{p.epsilon:f}",
                    p.wording,
                )
                for p in client.history(limit=1000)
            ]
            show(["id", "asked (UTC)", "analyst", "epsilon", "query"], rows, form)
            return
        found = client.answer(query_id, analyst=analyst)
    if isinstance(found, crypte.Fit):
        if out or hide_below:
            raise typer.BadParameter("--out and --hide-below are for tables, and this is a model.")
        show_fit(found, confidence or 0.95, plot, form)
    elif isinstance(found, crypte.Result) and not out:
        _show_result(found, confidence, plot, form, hide_below)
    elif isinstance(found, crypte.TableRelease) and not plot:
        _show_release(found, confidence, out, form, Layout(hide_below=hide_below))
    else:
        raise typer.BadParameter("--plot is for a single query, and --out for a table set.")


def budget(
    dataset: DatasetArgument,
    period: Annotated[str | None, typer.Option(metavar="NAME", help="Only this period.")] = None,
    form: FormatOption = Format.table,
) -> None:
    """Show the budget and analysts' allowances, of each open period, as the CSP has them."""
    with crypte.connect() as client:
        info = client.dataset(dataset).info()
    shown = [info.period(name) for name in (info.open_periods if period is None else [period])]
    rows = [
        {"period": own.name, "analyst": analyst, **each.model_dump(mode="json")}
        for own in shown
        for analyst, each in [(None, own.budget), *own.allowances.items()]
    ]
    columns = ["period"] * bool(info.periods) + ["analyst"] * any(own.allowances for own in shown)
    columns += ["total", "spent", "remaining"]
    show(columns, [[row[column] for column in columns] for row in rows], form)
    if not shown:
        note(f"{dataset} has no open period.")
    for own in shown:
        if own.state != "open":
            note(f"The period {own.name} is {own.state}, so no query can spend what it has left.")
    note_lifetime(info.lifetime)


def stage(real: crypte.Client[Blocking], asked: Any, rehearse: bool) -> crypte.Client[Blocking]:
    if not rehearse:
        return real
    note("This is a rehearsal: the rows are made up, and nothing is charged.")
    plans = real.explain(asked, epsilon=1).plans
    return real.rehearsal(plans.dataset, *[plans.join.dataset] if plans.join else [])


def check_plot(path: Path | None) -> None:
    """Like the next two checks, before the charge."""
    if path:
        optional_library("matplotlib")
        check_plot_format(path)
        check_writable(path)


def _check_hiding(hide_below: int | None, form: Format) -> None:
    if hide_below and form is Format.json:
        raise typer.BadParameter("JSON holds the raw values, and hides none. Use another --format.")


def _check_showing(
    client: crypte.Client[Blocking],
    asked: Any,
    options: dict[str, Any],
    confidence: float | None,
    hide_below: int | None,
) -> None:
    """Whether these two can be had depends on the plan. The usual confidence always can."""
    if hide_below or (confidence or 0) > USUAL_CONFIDENCE:
        explanation = client.explain(asked, **options)
        plans = explanation.plans
        joined = client.dataset(plans.join.dataset).info() if plans.join else None
        schema = schema_behind(explanation, client.dataset(plans.dataset).info(), joined)
        dry_run(explanation, schema, confidence, hide_below)


def _show_result(
    result: crypte.Result,
    confidence: float | None,
    plot: Path | None,
    form: Format,
    hide_below: int | None,
) -> None:
    try:
        if form is Format.json:
            print(json.dumps(result.to_dicts(confidence)))
        else:
            table = Presenter(result, confidence, hide_below).table(result.table, charted=False)
            show(*flattened(table, bool(confidence)), form)
    finally:  # the id is the way back to an answer that was paid for
        price = f"{price_of(result)}, {result.noise} noise"
        note(f"{price}, from the {result.source}. Id {result.id}.")
    for text in result.notes:
        note(text)
    if plot:
        result.plot(plot, confidence=confidence or 0.95, hide_below=hide_below)


def _show_release(
    released: crypte.TableRelease,
    confidence: float | None,
    out: Path | None,
    form: Format,
    layout: Layout,
) -> None:
    if out:
        released.save(out, confidence or 0.95, **dict(layout))
    elif form is Format.json:
        print(json.dumps({name: table.to_dicts(confidence) for name, table in released.items()}))
    else:
        presenter = Presenter(released.answer, confidence, layout.hide_below)
        for name in released:
            show([name], [], form)
            show(*flattened(presenter.table(name, charted=False), bool(confidence)), form)
            print()
    for text in released.answer.notes:
        note(text)


def show_explanation(explanation: Explanation, form: Format) -> None:
    if form is Format.json:
        print(explanation.model_dump_json())
        return
    for table in tables_of(explanation):
        show(*table, form)
        print()
    for text in remarks_on(explanation):
        note(text)
