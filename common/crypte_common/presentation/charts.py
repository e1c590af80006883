"""What each chart shows: its kind, caption, scales and marks."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise

from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput
from crypte_common.presentation.points import Point, in_order, label_of, series_of, split
from crypte_common.presentation.rows import Column, Rows
from crypte_common.presentation.scales import number_scale, value_scale
from crypte_common.presentation.shown import Cell, Chart, ChartKind, Mark, Scale, Series, Tick
from crypte_common.presentation.titles import Titles
from crypte_common.presentation.trends import Trend
from crypte_common.presentation.units import adds_up, sources_of, unit_of
from crypte_common.query.picks import BestCounts, BestScore, TopGroups
from crypte_common.query.plan import Plan
from crypte_common.query.terms import Key, Running
from crypte_common.schema.columns import PERIOD, PeriodColumn

_FEWEST_POINTS = 16  # of a line
_MOST_LINES = 2  # the bands of more cannot be told apart
_FEWEST_TILES = 41  # of a heat map
_MOST_TILES = 8192
_MOST_BARS = 500
_AXIS_LENGTH = 28  # the characters that fit below a narrow chart


class Charts:
    """Those of one table."""

    def __init__(
        self, rows: Rows, plan: Plan, titles: Titles, level: str, periods: PeriodColumn | None
    ) -> None:
        self._periods = periods
        self._rows, self._plan, self._titles, self._level = rows, plan, titles, level
        self._keys = [column for column in rows.columns if column.is_key]
        self._numbers = [column for column in rows.columns if column.heading.is_number]
        self._totals = [depth < len(plan.by) for depth in rows.depths]

    def all(self, kind: ChartKind | None = None) -> tuple[Chart, ...]:
        if not self._totals:
            return ()
        if isinstance(self._plan.pick, TopGroups | BestCounts | BestScore):
            return (self._ranks(),)
        units = [unit_of(column.term) for column in self._numbers]
        alike = {u: [c for c, v in zip(self._numbers, units, strict=True) if u == v] for u in units}
        scales = {unit: self._scale(columns) for unit, columns in alike.items()}
        return tuple(
            chart
            for column, unit in zip(self._numbers, units, strict=True)
            for chart in self._charts(column, replace(scales[unit], name=column.heading.name), kind)
        )

    def _scale(self, columns: Sequence[Column]) -> Scale:
        only_totals = all(self._totals)
        pairs = (pair for each in columns for pair in zip(each.cells, self._totals, strict=True))
        return value_scale((cell for cell, total in pairs if only_totals or not total), "")

    def _charts(self, column: Column, scale: Scale, kind: ChartKind | None) -> list[Chart]:
        checkpoint()
        points = [
            Point(tuple(key.cells[row] for key in self._keys), cell, self._totals[row])
            for row, cell in enumerate(column.cells)
        ]
        groups = [point for point in points if not point.is_total] or points
        is_running = any(isinstance(source, Running) for source in sources_of(column.term))
        along = next((n for n in self._number_keys() if _suits_lines(groups, n)), None)
        trend = self._trend(groups)
        if kind is None:
            if is_running and len(self._keys) == 1 and len(in_order(groups, 0)) > 1:
                kind = "cdf"
            elif (trend or along is not None) and not self._is_ranked():
                kind = "line"
            else:
                kind = (
                    "heatmap" if len(self._keys) == 2 and len(groups) >= _FEWEST_TILES else "bars"
                )
        caption = self._titles.caption(column.heading.name, column.term)
        blank = Chart(kind, column.heading.name, caption, "", (), scale)
        totals = ["Totals are in the table only."]
        match kind:
            case "line" if trend:
                return trend.charts(blank, self._level, totals * (len(groups) < len(points)))
            case "bars":
                drawn = groups if adds_up(column.term) else points
                chart, remarks = self._bars(blank, scale, drawn)
            case "cdf" if len(self._keys) == 1:
                chart, remarks = self._steps(blank, scale, drawn := groups, column)
            case "line" if along is not None:
                chart, remarks = self._lines(blank, scale, drawn := groups, along)
            case "heatmap" if len(self._keys) == 2:
                chart, remarks = self._heatmap(blank, scale, drawn := groups)
            case _:
                raise InvalidInput(
                    "The kinds of plot are: bars; cdf, for one grouping; heatmap, for two; and "
                    f"line, along periods or {_FEWEST_POINTS} or more evenly spaced numbers."
                )
        remarks += totals * (len(drawn) < len(points))
        return [replace(chart, key=" ".join(remarks))]

    def _trend(self, groups: Sequence[Point]) -> Trend | None:
        terms = [key.term for key in self._keys]
        if not (self._periods and PERIOD in self._plan.by and Key(name=PERIOD) in terms):
            return None
        along = terms.index(Key(name=PERIOD))
        trend = Trend(groups, along, self._keys[along].heading.name, self._periods.periods)
        return trend if trend.can_be_drawn else None

    def _number_keys(self) -> list[int]:
        """Bins have an order too, but no even distances."""
        return [
            index
            for index, key in enumerate(self._keys)
            if self._rows.are_ranges or any(map(_is_number, key.cells))
        ]

    def _is_ranked(self) -> bool:
        """Whether the rows were chosen for being the largest or the smallest."""
        plan, names = self._plan, [each.heading.name for each in self._numbers]
        return plan.limit is not None and any(each.output in names for each in plan.order_by[:1])

    def _ranks(self) -> Chart:
        rows = zip(*(column.cells for column in self._rows.columns), strict=True)
        marks = tuple(
            Mark(rank, label_of(row), "", None, None, None, False, False)
            for rank, row in enumerate(rows, 1)
        )
        key = "Ranked with noise, so close groups may be out of order. No numbers were released."
        name = self._rows.columns[-1].heading.name
        return Chart("ranks", name, self._titles.title(), key, (Series("", marks[:_MOST_BARS]),))

    def _bars(self, chart: Chart, scale: Scale, points: Sequence[Point]) -> tuple[Chart, list[str]]:
        marks = [point.mark(place, scale) for place, point in enumerate(points[:_MOST_BARS])]
        remarks = [f"Whiskers are {self._level} intervals."] * any(m.low is not None for m in marks)
        if self._is_ranked():
            first = self._plan.offset + 1
            marks = [replace(m, label=f"{rank}. {m.label}") for rank, m in enumerate(marks, first)]
            remarks.append(f"Ranked by the noisy {self._plan.order_by[0].output}.")
        remarks += ["Pale bars are swamped by noise."] * any(mark.swamped for mark in marks)
        remarks += _cut_short(len(marks), len(points))
        name = ", ".join(key.heading.name for key in self._keys)
        return replace(chart, series=(Series(name, tuple(marks)),)), remarks

    def _steps(
        self, chart: Chart, scale: Scale, points: Sequence[Point], column: Column
    ) -> tuple[Chart, list[str]]:
        name, placed = self._keys[0].heading.name, in_order(points, 0) or list(points)
        if len(placed) > 1 and all(_is_number(point.keys[0]) for point in placed):
            places = [point.keys[0].rank or 0 for point in placed]
            places.append(2 * places[-1] - places[-2])
            across = number_scale(places[0], places[-1], name)
        else:
            places = [place - 0.5 for place in range(len(placed) + 1)]
            longest = max(len(point.keys[0].text) for point in placed)
            step = -(-len(placed) // max(2, _AXIS_LENGTH // (longest + 1)))
            ticks = tuple(
                Tick(at, placed[at].keys[0].text)
                for at in range((step - 1) // 2, len(placed), step)
            )
            across = Scale(places[0], places[-1], ticks, name)
        # Both ends of each step, so that whatever draws a line draws the steps.
        spans = zip(placed, pairwise(places), strict=True)
        marks = [point.mark(at, scale) for point, span in spans for at in span]
        running = [each for each in sources_of(column.term) if isinstance(each, Running)]
        remarks = [
            f"Each step counts the {self._titles.rows} at or "
            f"{'above' if each.descending else 'below'} its value."
            for each in running[:1]
        ]
        if len(placed) < len(points):
            is_added = any(each.nulls_first for each in running)
            remarks.append(
                "It counts those with NULL too." if is_added else "NULL is in the table only."
            )
        remarks.append(f"The band is the {self._level} interval.")
        series = series_of("", marks, [mark.value is not None for mark in marks])
        return replace(chart, series=(series,), across=across), remarks

    def _lines(
        self, chart: Chart, scale: Scale, points: Sequence[Point], along: int
    ) -> tuple[Chart, list[str]]:
        placed, series = in_order(points, along), []
        for others, line in split(placed, along).items():
            marks = [point.mark(point.keys[along].rank or 0, scale) for point in line]
            is_sound = [mark.value is not None and not mark.swamped for mark in marks]
            series.append(series_of(label_of(others), marks, is_sound))
        low, high = (placed[end].keys[along].rank or 0 for end in (0, -1))
        remarks = [f"The band is the {self._level} interval."]
        if self._rows.are_ranges and not _is_number(placed[0].keys[along]):
            first = placed[0].keys[along].text
            remarks.append(f"Each point is a range, drawn at its start. The first is {first}.")
        if any(mark.swamped for line in series for mark in line.marks):
            remarks.append("Hollow points are swamped by noise, and may lie off the scale.")
        remarks += ["NULL is in the table only."] * (len(placed) < len(points))
        across = number_scale(low, high, self._keys[along].heading.name)
        return replace(chart, series=tuple(series), across=across), remarks

    def _heatmap(
        self, chart: Chart, scale: Scale, points: Sequence[Point]
    ) -> tuple[Chart, list[str]]:
        values = [dict.fromkeys(point.keys[key] for point in points) for key in (0, 1)]
        along = int(len(values[1]) <= len(values[0]))
        places = {cell: place for place, cell in enumerate(values[along])}
        rows = list(split(points, along).items())
        kept = rows[: min(_MOST_BARS, _MOST_TILES // len(places))]
        series = tuple(
            Series(label_of(others), tuple(p.mark(places[p.keys[along]], scale) for p in row))
            for others, row in kept
        )
        ticks = tuple(Tick(place, cell.text) for cell, place in places.items())
        across = Scale(-0.5, len(places) - 0.5, ticks, self._keys[along].heading.name)
        remarks = [f"Rows are {self._keys[1 - along].heading.name}, and columns {across.name}."]
        if any(mark.swamped for row in series for mark in row.marks):
            remarks.append("Grey cells are swamped by noise.")
        return replace(chart, series=series, across=across), remarks + _cut_short(
            len(kept), len(rows)
        )


def _is_number(cell: Cell) -> bool:
    return type(cell.value) in (int, float, Decimal)


def _cut_short(drawn: int, rows: int) -> list[str]:
    return [f"These are the first {drawn:,} of {rows:,} rows."] * (drawn < rows)


def _suits_lines(points: Sequence[Point], along: int) -> bool:
    """Only if the grid is whole, since a line would invent values across a gap."""
    placed = in_order(points, along)
    places = list(dict.fromkeys(point.keys[along].rank or 0 for point in placed))
    gaps = [after - before for before, after in pairwise(places)]
    lines = split(placed, along).values()
    return (
        len(places) >= _FEWEST_POINTS
        and max(gaps) < min(gaps) * (1 + 1e-6)
        and len(lines) <= _MOST_LINES
        and all([point.keys[along].rank for point in line] == places for line in lines)
    )
