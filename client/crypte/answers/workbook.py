"""A release as a workbook. A sheet's cells are its table alone, with the header in the first row,
so that a program can read it. The title, notes and charts float below or beside it."""

import io
import textwrap
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import xlsxwriter
from xlsxwriter.utility import xl_range_abs

from crypte.answers import colours
from crypte.answers.destinations import METHODS, file_names
from crypte_common.presentation.flat import flattened
from crypte_common.presentation.shown import Chart, Mark, Presentation, Scale, Table

_DATA, _MAPS = "(chart data)", "(heat maps)"  # no table's sheet has brackets
_WIDTH, _ROW = 680, 20  # in pixels
_SHORT_TABLE = 24  # rows; what is below a longer one is off the first screen
_LINE_LENGTH, _WIDEST_COLUMN = 90, 50  # in characters


def workbook_file(shown: Presentation, methods: str) -> bytes:
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"title": shown.title})
        writer = _Writer(book)
        sheets = [writer.sheet(name) for name in file_names(each.name for each in shown.tables)]
        notes = writer.sheet(METHODS)
        notes.set_column(0, 0, 120, writer.style(text_wrap=True, valign="top"))
        notes.write(0, 0, shown.title, writer.style(bold=True))
        notes.write_column(1, 0, methods.splitlines())
        writer.fill(sheets, shown)
    return file.getvalue()


class _Writer:
    def __init__(self, book: Any) -> None:
        self._book, self._data_rows, self._map_rows = book, 0, 0
        self._styles: dict[tuple[object, ...], Any] = {}

    def sheet(self, name: str) -> Any:
        sheet = self._book.add_worksheet(name)
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.fit_to_pages(1, 0)
        return sheet

    def style(self, **properties: object) -> Any:
        if (key := tuple(properties.items())) not in self._styles:
            self._styles[key] = self._book.add_format(properties)
        return self._styles[key]

    def fill(self, sheets: Sequence[Any], shown: Presentation) -> None:
        self._data = self.sheet(_DATA)
        self._data.hide()
        for sheet, table in zip(sheets, shown.tables, strict=True):
            width = self._table(sheet, table)
            is_short = len(table.rows) <= _SHORT_TABLE
            row, column = (len(table.rows) + 2, 0) if is_short else (0, width + 1)
            row = _text_box(sheet, row, column, [table.title], bold=True, size=13)
            row = _text_box(sheet, row, column, [shown.about, *shown.notes, *table.notes])
            for chart in table.charts:
                caption = [chart.caption] * (chart.caption != table.title)
                row = _text_box(sheet, row, column, [*caption, chart.key])
                row = self._chart(sheet, row, column, chart)

    def _table(self, sheet: Any, table: Table) -> int:
        names, rows = flattened(table, intervals=True, null="NULL")
        sides = [
            side
            for each in table.headings
            for side in ["right" if each.is_number else "left"] * (1 + len(each.interval_names))
        ]
        for place, name in enumerate(names):
            sheet.write(0, place, name, self.style(bold=True, bottom=1, align=sides[place]))
        for number, (row, cells) in enumerate(zip(rows, table.rows, strict=True), 1):
            is_total = any(cell.role == "total" for cell in cells)
            for place, value in enumerate(row):
                sheet.write(
                    number,
                    place,
                    value,
                    self.style(bold=is_total, num_format=_format(value), align=sides[place]),
                )
        for place, column in enumerate(zip(names, *rows, strict=True)):
            texts = (f"{each:,f}" if isinstance(each, Decimal) else str(each) for each in column)
            sheet.set_column(place, place, min(max(map(len, texts)) + 3, _WIDEST_COLUMN))
        sheet.freeze_panes(1, 0)
        return len(names)

    def _chart(self, sheet: Any, row: int, column: int, chart: Chart) -> int:
        """Returns the first row below it."""
        if chart.kind == "ranks":
            return _text_box(
                sheet, row, column, [f"{m.at}. {m.label}" for m in chart.series[0].marks]
            )
        if chart.kind == "heatmap":
            self._heatmap(chart)
            return _text_box(sheet, row, column, [f"It is drawn on the sheet {_MAPS}."])
        if chart.kind == "bars":
            drawn, rows = self._bars(chart), len(chart.series[0].marks) * 7 // 4 + 3
        else:
            drawn, rows = self._lines(chart), 16
        drawn.set_title({"none": True})
        drawn.set_size({"width": _WIDTH, "height": rows * _ROW})
        sheet.insert_chart(row, column, drawn)
        return row + rows

    def _bars(self, chart: Chart) -> Any:
        marks, drawn = chart.series[0].marks, self._book.add_chart({"type": "bar"})
        drawn.add_series(
            {
                "categories": self._range(
                    [f"{m.label}: {m.text}" if m.label else m.text for m in marks]
                ),
                "values": self._range([mark.value for mark in marks]),
                "points": [{"fill": {"color": colours.bar(mark)}} for mark in marks],
                "x_error_bars": self._whiskers(marks, colours.TEXT),
                "gap": 45,
            }
        )
        drawn.set_x_axis(_value_axis(chart.scale))
        drawn.set_y_axis({"reverse": True, "label_position": "low", "interval_unit": 1})
        drawn.set_legend({"none": True})
        return drawn

    def _lines(self, chart: Chart) -> Any:
        drawn = self._book.add_chart({"type": "scatter", "subtype": "straight"})

        def add(runs: Sequence[Sequence[Mark]], end: str, **look: object) -> None:
            marks = [mark for run in runs for mark in (*run, None)]  # a blank breaks the line
            places = [mark.at if mark else None for mark in marks]
            values = [getattr(mark, end) if mark else None for mark in marks]
            drawn.add_series(
                {"categories": self._range(places), "values": self._range(values), **look}
            )

        for series, colour in zip(chart.series, colours.LINES, strict=False):
            add(
                series.strokes or [[]],
                "value",
                name=self._range([series.name])[:3],
                line={"color": colour, "width": 1.75},
            )
        for series, colour in zip(chart.series, colours.LINES, strict=False):
            for end in (
                ("low", "high") if any(run[0].low is not None for run in series.strokes) else ()
            ):
                add(series.strokes, end, line={"color": colour, "width": 0.75, "transparency": 60})
            for swamped, fill in ((True, "#ffffff"), (False, colour)):
                if marks := [mark for mark in series.marks if mark.swamped == swamped]:
                    dot = {
                        "type": "circle",
                        "size": 5,
                        "fill": {"color": fill},
                        "border": {"color": colour},
                    }
                    add(
                        [marks],
                        "value",
                        line={"none": True},
                        marker=dot,
                        y_error_bars=self._whiskers(marks, colour),
                    )
        across = chart.across
        axis_name = across.name.replace("!", "!\N{WORD JOINER}")  # or A!B1 would name a cell
        for tick in across.ticks:  # an axis of numbers cannot show the names of bins
            place = {"categories": self._range([tick.at]), "values": self._range([chart.scale.low])}
            label = {"series_name": True, "position": "below"}
            drawn.add_series({**place, "name": self._range([tick.text])[:3], "data_labels": label})
        drawn.set_x_axis(
            {
                "min": across.low,
                "max": across.high,
                "name": axis_name,
                "num_format": ";;;",
                "crossing": "min",
            }
        )
        drawn.set_y_axis(_value_axis(chart.scale))
        unnamed = list(range(len(chart.series), len(drawn.series)))
        drawn.set_legend(
            {"delete_series": unnamed, "position": "bottom", "none": len(chart.series) < 2}
        )
        return drawn

    def _heatmap(self, chart: Chart) -> None:
        sheet = self._book.get_worksheet_by_name(_MAPS) or self.sheet(_MAPS)
        top, bold = self._map_rows, self.style(bold=True)
        sheet.set_column(0, 0, _WIDEST_COLUMN // 2)
        sheet.set_column(1, len(chart.across.ticks), 12)
        sheet.write_column(top, 0, [chart.caption, chart.key])
        sheet.write_row(
            top + 2,
            1,
            [t.text for t in chart.across.ticks],
            self.style(bold=True, align="right", text_wrap=True),
        )
        for row, series in enumerate(chart.series, top + 3):
            sheet.write(row, 0, series.name, bold)
            for mark in series.marks:
                style = self.style(align="right", bg_color=colours.heat(mark, chart.scale))
                sheet.write(row, 1 + int(mark.at), mark.text, style)
        self._map_rows += len(chart.series) + 5

    def _whiskers(self, marks: Sequence[Mark], colour: str) -> dict[str, object]:
        def reach(end: str) -> str:
            ends = ((mark.value, getattr(mark, end)) for mark in marks)
            lengths = [0 if None in (value, to) else abs(to - value) for value, to in ends]
            _, row, _, _, last = self._range(lengths)
            return f"='{_DATA}'!{xl_range_abs(row, 0, row, last)}"

        ends = {"plus_values": reach("high"), "minus_values": reach("low")}
        return {"type": "custom", **ends, "end_style": 0, "line": {"color": colour}}

    def _range(self, values: Sequence[object]) -> list[Any]:
        """A chart takes even its texts from cells, since a text such as A!B1 would be a formula."""
        self._data.write_row(row := self._data_rows, 0, values)
        self._data_rows += 1
        return [_DATA, row, 0, row, len(values) - 1]


def _value_axis(scale: Scale) -> dict[str, object]:
    grid = {"visible": True, "line": {"color": colours.SWAMPED}}
    return {"min": scale.low, "max": scale.high, "major_gridlines": grid}


def _format(value: object) -> str:
    if isinstance(value, bool):
        return '"TRUE";"TRUE";"FALSE"'  # with General, LibreOffice may show 1 and 0
    if not isinstance(value, Decimal):
        return "General"
    return "#,##0" + ("." + "0" * len(f"{value:f}".partition(".")[2])).rstrip(".")


def _text_box(sheet: Any, row: int, column: int, texts: Sequence[str], **font: object) -> int:
    """Returns the first row below it."""
    length = _LINE_LENGTH * 3 // 4 if font else _LINE_LENGTH
    rows = 1 + sum(len(textwrap.wrap(text, length)) for text in texts)
    box = {"width": _WIDTH, "height": rows * _ROW, "font": font, "line": {"none": True}}
    sheet.insert_textbox(row, column, "\n".join(texts), box)
    return row + rows
