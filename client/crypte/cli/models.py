"""`crypte model`: regressions, tests and survival curves."""

import functools
from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

import crypte
from crypte.cli import asking
from crypte.cli.common import Format, FormatOption, new_app, progress_bar
from crypte.cli.fits import show_fit
lazy from crypte.query.sql_models import model_from_sql

model = new_app(
    "Fit a model for one charge. Its intervals and p-values cover sampling and noise together. "
    "A variable is a column, an SQL expression, or bands such as 'bands(age, 30, 50)'."
)

Fields = dict[str, Any]
Variable = Annotated[str, typer.Argument(show_default=False)]
Terms = Annotated[list[str], typer.Argument(show_default=False)]
Level = Annotated[float, typer.Option(min=0.5, max=0.999, help="Of the intervals.")]


def _run(
    kind: str,
    fields: Fields,
    rows: Annotated[
        str, typer.Argument(help="A dataset, or whatever may follow FROM.", show_default=False)
    ],
    where: Annotated[str | None, typer.Option(metavar="SQL", help="A filter on the rows.")] = None,
    epsilon: Annotated[str | None, asking.EPSILON] = None,
    rho: asking.Rho = None,
    noise: asking.Noise = "joint",
    preview: Annotated[bool, typer.Option("--preview", help="Only explain it, free.")] = False,
    confidence: Level = 0.95,
    plot: asking.Plot = None,
    form: FormatOption = Format.table,
    query_id: asking.QueryId = None,
    rehearse: asking.Rehearse = False,
) -> None:
    asking.check_plot(plot)
    with crypte.connect() as real:
        if preview:
            query = model_from_sql(real._session, kind, fields, rows, where)
            asking.show_explanation(query.explain(epsilon=epsilon, rho=rho, noise=noise), form)
            return
        with (
            asking.stage(real, f"SELECT COUNT(*) FROM {rows}", rehearse) as client,
            progress_bar("Scanning") as bar,
        ):
            query = model_from_sql(client._session, kind, fields, rows, where)
            fit = query.fit(epsilon, rho=rho, noise=noise, query_id=query_id, progress=bar)
    show_fit(fit, confidence, plot, form, is_stored=not rehearse)


def _command(name: str, kind: str) -> Callable[[Callable[..., None]], None]:
    """The parameters of the function are the description's fields. Those of `_run` are added."""

    def register(own: Callable[..., None]) -> None:
        fields = signature(own).parameters
        _, _, rows, *options = signature(_run).parameters.values()

        @functools.wraps(own)
        def run(**given: Any) -> None:
            _run(kind, {name: given.pop(name) for name in fields}, **given)

        every = [x.replace(kind=Parameter.KEYWORD_ONLY) for x in (rows, *fields.values(), *options)]
        vars(run)["__signature__"] = signature(own).replace(parameters=every)
        run.__annotations__ = {each.name: each.annotation for each in every}
        model.command(name)(run)

    return register


@_command("linear", "linear_regression")
def _linear(
    outcome: Variable,
    terms: Terms,
    weights: Annotated[str | None, typer.Option(help="For weighted least squares.")] = None,
) -> None:
    """Linear regression. Texts, booleans and bands are categories."""


@_command("means", "difference_in_means")
def _means(outcome: Variable, by: Variable) -> None:
    """Welch's test of a difference in means between two groups."""


@_command("logistic", "logistic_regression")
def _logistic(outcome: Variable, terms: Terms) -> None:
    """Logistic regression on categories, booleans and bands, with odds ratios."""


@_command("independence", "independence_test")
def _independence(first: Variable, second: Variable) -> None:
    """A chi-square test of independence."""


@_command("survival", "kaplan_meier")
def _survival(
    time: Variable,
    event: Variable,
    by: Annotated[str | None, typer.Option(help="A curve for each of its values.")] = None,
    times: Annotated[
        list[float] | None, typer.Option("--at", help="A time to report. It can be repeated.")
    ] = None,
) -> None:
    """Kaplan-Meier curves. Rows whose event is false are censored at their time."""


@model.command()
def read(
    query_id: Annotated[str, typer.Argument(help="The fit's id.", show_default=False)],
    confidence: Level = 0.95,
    plot: asking.Plot = None,
    methods: Annotated[bool, typer.Option("--methods", help="Print its methods note.")] = False,
    form: FormatOption = Format.table,
) -> None:
    """Read a fit again. Free."""
    asking.check_plot(plot)
    with crypte.connect() as client:
        fit = client.answer(query_id)
    if not isinstance(fit, crypte.Fit):
        raise typer.BadParameter(f"It is no model. Read it with: crypte answers {query_id}")
    show_fit(fit, confidence, plot, form)
    if methods:
        print(f"\n{fit.methods()}", end="")
