"""Charts of an answer: bars with intervals, a CDF, or a heat map."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crypte.files import FilePath, using_file
from crypte_common.errors import InvalidInput
from crypte_common.estimation.tables import is_noisy
from crypte_common.terms import Running

if TYPE_CHECKING:
    from crypte.result import PlotKind, Result

Rows = list[dict[str, Any]]

_MOST_LABELS = 40
_MOST_BARS = 2000
_COLOUR, _SWAMPED = "#2f6690", "#b8c4ce"


def plot(
    result: "Result",
    path: FilePath | None,
    kind: "PlotKind | None",
    output: str | None,
    confidence: float,
) -> Figure:
    shown = [each for each in result.plan.outputs if not each.hidden]
    keys = [each.name for each in shown if not is_noisy(each)]
    numbers = [each for each in shown if is_noisy(each) and output in (None, each.name)]
    if not numbers or not (rows := result.to_dicts(confidence)):
        raise InvalidInput(
            f"The answer has no noisy output {output or ''} to plot.".replace("  ", " ")
        )
    with matplotlib.rc_context({"text.parse_math": False}):  # a value such as $5-$9 is text
        figure = Figure(layout="constrained")
        height = 0.0
        for axes, number in zip(
            figure.subplots(len(numbers), squeeze=False)[:, 0], numbers, strict=True
        ):
            default = "heatmap" if len(keys) == 2 and len(rows) > _MOST_LABELS else "bars"
            chosen = kind or ("cdf" if isinstance(number.term, Running) else default)
            if chosen not in _KINDS:
                raise InvalidInput(f"The kinds of plot are: {', '.join(_KINDS)}.")
            height += _KINDS[chosen](axes, rows, keys, number.name)
        figure.set_size_inches(8, height + 0.5)
        figure.suptitle(
            f"{result.dataset}, epsilon {result.epsilon}, {confidence * 100:g}% intervals",
            size="medium",
        )
        if path is not None:
            check_format(path)
            with using_file(path):
                figure.savefig(Path(path), dpi=120)
    return figure


def check_format(path: FilePath) -> None:
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InvalidInput("A plot's file must end in .png, .svg or .pdf.")


def _bars(axes: Axes, rows: Rows, keys: list[str], name: str) -> float:
    if len(rows) > _MOST_BARS:
        raise InvalidInput(f"A bar chart holds at most {_MOST_BARS:,} rows.")
    value, low, high = _columns(rows, name)
    colours = [_SWAMPED if row[f"{name}_swamped"] else _COLOUR for row in rows]
    axes.barh(range(len(rows)), value, color=colours)
    axes.hlines(range(len(rows)), low, high, color="black", linewidth=1.2)
    axes.set_yticks(*_ticks([", ".join(_label(row[key]) for key in keys) for row in rows]))
    axes.invert_yaxis()
    axes.set_xlabel(name + " (pale: swamped by noise)" * (_SWAMPED in colours))
    axes.spines[["top", "right"]].set_visible(False)
    return 1 + 0.22 * min(len(rows), _MOST_LABELS)


def _cdf(axes: Axes, rows: Rows, keys: list[str], name: str) -> float:
    if len(keys) != 1:
        raise InvalidInput("A CDF needs exactly one grouping in the answer.")
    value, low, high = _columns(rows, name)
    axes.fill_between(range(len(rows)), low, high, step="post", color=_SWAMPED)
    axes.step(range(len(rows)), value, where="post", color=_COLOUR)
    axes.set_xticks(*_ticks([_label(row[keys[0]]) for row in rows], most=10))
    axes.set(xlabel=keys[0], ylabel=name)
    return 4


def _heatmap(axes: Axes, rows: Rows, keys: list[str], name: str) -> float:
    if len(keys) != 2:
        raise InvalidInput("A heat map needs exactly two groupings in the answer.")
    places = {k: {v: i for i, v in enumerate(dict.fromkeys(row[k] for row in rows))} for k in keys}
    down, across = sorted(keys, key=lambda key: -len(places[key]))
    grid = np.full((len(places[down]), len(places[across])), np.nan)
    for row, value in zip(rows, _columns(rows, name)[0], strict=True):
        grid[places[down][row[down]], places[across][row[across]]] = value
    axes.figure.colorbar(axes.imshow(grid, aspect="auto", interpolation="nearest"), label=name)
    axes.set_yticks(*_ticks(list(map(_label, places[down]))))
    axes.set_xticks(*_ticks(list(map(_label, places[across]))), rotation=30, ha="right")
    axes.set(ylabel=down, xlabel=across)
    return 2 + 0.18 * min(len(grid), _MOST_LABELS)


def _columns(rows: Rows, name: str) -> Any:
    return np.array([[row[name + end] for row in rows] for end in ("", "_low", "_high")], float)


def _ticks(labels: list[str], most: int = _MOST_LABELS) -> tuple[range, list[str]]:
    step = -(-len(labels) // most)
    return range(0, len(labels), step), labels[::step]


def _label(value: object) -> str:
    return "NULL" if value is None else str(value)[:40]


_KINDS = {"bars": _bars, "cdf": _cdf, "heatmap": _heatmap}
