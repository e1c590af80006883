"""Charts of an answer: bars with intervals, a CDF, or a heat map."""

from itertools import compress
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from crypte.files import FilePath, using_file
from crypte_common.errors import InvalidInput
from crypte_common.estimation.evidence import evidence_of, grids_of
from crypte_common.query.plan import SINGLE, Plan
from crypte_common.query.terms import Key, Running, is_noisy
from crypte_common.wire.queries import Answer, Grid

Rows = list[dict[str, Any]]

_MOST_LABELS = 40
_MOST_BARS = 2000
_MOST_PRINTED_CELLS = (25, 8)  # down and across a heat map
_COLOUR, _SWAMPED, _SWAMPED_LINE = "#4f8fc0", "#d3dbe2", "#8793a0"
_ALL = object()  # a rollup's key where it sums over the grouping, which is not the NULL group


def plot(
    answer: Answer,
    table: str,
    rows: Rows,
    path: FilePath | None,
    kind: str | None,
    output: str | None,
    confidence: float,
) -> Figure:
    plan = evidence_of(answer).plans.tables[table].plan
    shown = [each for each in plan.outputs if not each.hidden]
    keys = [each.name for each in shown if not is_noisy(each.term)]
    numbers = [each for each in shown if is_noisy(each.term) and output in (None, each.name)]
    if not numbers or not rows:
        raise InvalidInput(
            f"The answer has no noisy output {output or ''} to plot.".replace("  ", " ")
        )
    if plan.rollup:
        _mark_subtotals(plan, rows, grids_of(answer, None, subtotals=True)[table])
    style: Any = {
        "text.parse_math": False,  # a value such as $5-$9 is text
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": "#e8ebee",
    }
    with matplotlib.rc_context(style):
        figure = Figure(layout="constrained")
        height, has_intervals = 0.0, False
        for axes, number in zip(
            figure.subplots(len(numbers), squeeze=False)[:, 0], numbers, strict=True
        ):
            default = "heatmap" if len(keys) == 2 and len(rows) > _MOST_LABELS else "bars"
            chosen = kind or ("cdf" if isinstance(number.term, Running) else default)
            if chosen not in _KINDS:
                raise InvalidInput(f"The kinds of plot are: {', '.join(_KINDS)}.")
            height += _KINDS[chosen](axes, rows, keys, number.name)
            has_intervals |= chosen != "heatmap"
        figure.set_size_inches(8, height + 0.5)
        source = answer.dataset if table == SINGLE else f"{table} of {answer.dataset}"
        intervals = f", {confidence * 100:g}% intervals" * has_intervals
        figure.suptitle(f"{source}, epsilon {answer.epsilon}{intervals}", size="medium")
        if path is not None:
            check_format(path)
            with using_file(path):
                figure.savefig(Path(path), dpi=120)
    return figure


def check_format(path: FilePath) -> None:
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InvalidInput("A plot's file must end in .png, .svg or .pdf.")


def _mark_subtotals(plan: Plan, rows: Rows, flagged: Grid) -> None:
    rolled = plan.key_names[-plan.rollup :]
    keys = {o.name: o.term.name for o in plan.outputs if isinstance(o.term, Key) and not o.hidden}
    for row, cells in zip(rows, flagged.rows, strict=True):
        summed = set(compress(rolled, cells[-plan.rollup :]))
        row.update({name: _ALL for name, key in keys.items() if key in summed})


def _bars(axes: Axes, rows: Rows, keys: list[str], name: str) -> float:
    if len(rows) > _MOST_BARS:
        raise InvalidInput(f"A bar chart holds at most {_MOST_BARS:,} rows.")
    value, low, high = _columns(rows, name)
    swamped = np.array([row[f"{name}_swamped"] for row in rows])
    axes.barh(range(len(rows)), value, color=np.where(swamped, _SWAMPED, _COLOUR).tolist())
    left, right = _span(np.array([value, low, high]), swamped)
    axes.hlines(
        range(len(rows)),
        np.fmax(low, left),  # an open end runs to the edge
        np.fmin(high, right),
        colors=np.where(swamped, _SWAMPED_LINE, "black").tolist(),
        linewidth=1.2 if len(rows) <= _MOST_LABELS else 0.6,
    )
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(*_ticks([", ".join(_label(row[key]) for key in keys) for row in rows]))
    axes.set(xlim=(left, right), ylim=(len(rows) - 0.4, -0.6), ylabel=", ".join(keys))
    axes.set_xlabel(name + " (pale: swamped by noise)" * bool(swamped.any()))
    axes.xaxis.set_major_formatter(FuncFormatter(_tick))
    axes.grid(axis="x")
    return 1 + 0.22 * min(len(rows), _MOST_LABELS)


def _span(numbers: Any, swamped: Any) -> tuple[float, float]:
    """The axis fits the sound rows. A swamped one may stretch it by a quarter each way, no more."""

    def extent(chosen: Any) -> tuple[float, float]:
        return np.nanmin(chosen, initial=0), np.nanmax(chosen, initial=0)

    left, right = extent(numbers if swamped.all() else numbers[:, ~swamped])
    width, (least, most) = right - left or 1, extent(numbers)
    left = max(least - 0.02 * width * (least < 0), left - width / 4)
    return left, min(most + 0.02 * width, right + width / 4)


def _cdf(axes: Axes, rows: Rows, keys: list[str], name: str) -> float:
    if len(keys) != 1:
        raise InvalidInput("A CDF needs exactly one grouping in the answer.")
    value, low, high = _columns(rows, name)
    labels = [row[keys[0]] for row in rows]
    numeric = all(type(label) in (int, float) for label in labels)
    places = labels if numeric else range(len(rows))
    axes.fill_between(places, low, high, step="post", color=_SWAMPED)
    axes.step(places, value, where="post", color=_COLOUR)
    if numeric:
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    else:
        axes.set_xticks(*_ticks(list(map(_label, labels)), most=10))
    axes.set(xlabel=keys[0], ylabel=name)
    axes.yaxis.set_major_formatter(FuncFormatter(_tick))
    axes.grid()
    return 4


def _heatmap(axes: Axes, rows: Rows, keys: list[str], name: str) -> float:
    if len(keys) != 2:
        raise InvalidInput("A heat map needs exactly two groupings in the answer.")
    # Subtotals would take up the whole colour scale.
    rows = [row for row in rows if all(row[key] is not _ALL for key in keys)] or rows
    places = {k: {v: i for i, v in enumerate(dict.fromkeys(row[k] for row in rows))} for k in keys}
    down, across = sorted(keys, key=lambda key: -len(places[key]))
    grid = np.full((len(places[down]), len(places[across])), np.nan)
    swamped = np.zeros(grid.shape, bool)
    for row, value in zip(rows, _columns(rows, name)[0], strict=True):
        cell = places[down][row[down]], places[across][row[across]]
        grid[cell], swamped[cell] = value, row[f"{name}_swamped"]
    image = axes.imshow(grid, aspect="auto", interpolation="nearest", cmap="YlGnBu")
    label = name + " (dot: swamped by noise)" * bool(swamped.any())
    axes.figure.colorbar(image, label=label, format=FuncFormatter(_tick))
    if np.less_equal(grid.shape, _MOST_PRINTED_CELLS).all():
        for y, x in np.argwhere(~np.isnan(grid)):
            text = _cell(grid[y, x]) + " \N{BULLET}" * bool(swamped[y, x])
            colour = "white" if float(np.asarray(image.norm(grid[y, x]))) > 0.55 else "black"
            axes.text(x, y, text, ha="center", va="center", color=colour, size="small")
    else:
        ys, xs = np.nonzero(swamped)
        axes.scatter(xs, ys, s=2, color=_SWAMPED_LINE)
    axes.set_yticks(*_ticks(list(map(_label, places[down]))))
    ticks, labels = _ticks(list(map(_label, places[across])))
    crowded = len(labels) * max(map(len, labels)) > 60
    axes.set_xticks(ticks, labels, rotation=30 * crowded, ha="right" if crowded else "center")
    axes.set(ylabel=down, xlabel=across)
    return 2 + 0.18 * min(len(grid), _MOST_LABELS)


def _columns(rows: Rows, name: str) -> Any:
    return np.array([[row[name + end] for row in rows] for end in ("", "_low", "_high")], float)


def _ticks(labels: list[str], most: int = _MOST_LABELS) -> tuple[range, list[str]]:
    step = -(-len(labels) // most)
    return range(0, len(labels), step), labels[::step]


def _label(value: object) -> str:
    return "All" if value is _ALL else "NULL" if value is None else str(value)[:40]


def _tick(value: float, _: object) -> str:
    return f"{value:,.12g}"


def _cell(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


_KINDS = {"bars": _bars, "cdf": _cdf, "heatmap": _heatmap}
