"""A release as one HTML page, and an answer in a notebook. Every node is made from text."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from crypte.answers import colours
from crypte_common.presentation.shown import Cell, Chart, Mark, Presentation, Scale, Series, Table

_NOTEBOOK_ROWS = 50
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"

Child = Element | str | None


def page_html(shown: Presentation, methods: str) -> str:
    head = _node(
        "head",
        _node("meta", charset="utf-8"),
        _node("meta", name="viewport", content="width=device-width, initial-scale=1"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        _node("title", shown.title),
        _node("style", Path(__file__).with_name("page.css").read_text(encoding="utf-8")),
    )
    body = _node(
        "body",
        _node("h1", shown.title),
        _node("p", f"{shown.about} · {shown.answered:%Y-%m-%d}", class_="hint"),
        *(_node("p", note) for note in shown.notes),
        *(_section(table, shown.level) for table in shown.tables),
        _node("h2", "Methods"),
        *(_node("p", line, class_="method") for line in methods.splitlines()),
    )
    return "<!doctype html>\n" + _markup(_node("html", head, body, lang="en"))


def notebook_html(tables: Iterable[Table], about: str, level: str, notes: Sequence[str]) -> str:
    parts = []
    for table in tables:
        rows, caption = table.rows[:_NOTEBOOK_ROWS], f"{table.title}."
        if len(rows) < len(table.rows):
            caption += f" The first {len(rows)} of {len(table.rows):,} rows."
        if (table.total or 0) >= _NOTEBOOK_ROWS:
            rows += (table.rows[table.total or 0],)
        parts.append(grid := _grid(table, rows, level))
        grid.insert(0, _node("caption", caption))
    return _markup(_node("div", *parts, *(_node("p", text) for text in (about, *notes))))


def _section(table: Table, level: str) -> Element:
    return _node(
        "section",
        _node("h2", table.title),
        *(_figure(chart, table.title) for chart in table.charts),
        _node("div", _grid(table, table.rows, level), class_="scrolling"),
        _node("p", " ".join(table.notes), class_="hint"),
    )


def _grid(table: Table, rows: Iterable[Sequence[Cell]], level: str) -> Element:
    def cells(row: Sequence[Cell]) -> Iterable[Element]:
        for heading, cell in zip(table.headings, row, strict=True):
            text = _node("bdi" if cell.role == "value" else "i", cell.text)
            yield _node("td", text, class_="number" * heading.is_number)
            if heading.interval_names:
                flag = _node("span", " swamped", class_="flag") if cell.swamped else None
                yield _node("td", cell.interval, flag, class_="interval")

    heads = []
    for heading in table.headings:
        heads.append(_node("th", heading.name, scope="col", class_="number" * heading.is_number))
        heads += [_node("th", f"{level} interval", scope="col")] * bool(heading.interval_names)
    body = (
        _node("tr", *cells(row), class_="total" * any(cell.role == "total" for cell in row))
        for row in rows
    )
    return _node(
        "table", _node("thead", _node("tr", *heads)), _node("tbody", *body), class_="dataframe"
    )


def _figure(chart: Chart, title: str) -> Element:
    caption = _node("strong", chart.caption + ". ") if chart.caption != title else None
    return _node("figure", _node("figcaption", caption, chart.key), _KINDS[chart.kind](chart))


def _bars(chart: Chart) -> Element:
    scale, parts = chart.scale, []
    for mark in chart.series[0].marks:
        start, end = sorted(scale.share(each) for each in (0, mark.value or 0))
        lines = (
            _line(_at(scale, t.at), "0", _at(scale, t.at), "100%", "grid") for t in scale.ticks
        )
        bar = _node(
            "rect",
            x=f"{start:.2%}",
            width=f"{end - start:.2%}",
            y="18%",
            height="64%",
            fill=colours.bar(mark),
        )
        whisker = None
        if mark.low is not None and mark.high is not None:
            whisker = _line(_at(scale, mark.low), "50%", _at(scale, mark.high), "50%", "whisker")
        drawing = _node("svg", *lines, bar, whisker, class_="swamped" * mark.swamped)
        parts += [
            _node("span", _node("bdi", mark.label), class_="label"),
            _node("span", mark.text, class_="value"),
            drawing,
        ]
    return _node("div", *parts, _axis(scale, "across"), class_="bars")


def _lines(chart: Chart) -> Element:
    up, across = chart.scale, chart.across

    def path(marks: Sequence[Mark], end: str) -> str:
        shares = ((across.share(mark.at), up.share(getattr(mark, end))) for mark in marks)
        return " ".join(f"{100 * x:.2f},{100 - 100 * y:.2f}" for x, y in shares)

    def drawn(series: Series) -> Iterable[Element]:
        for stroke in series.strokes:
            if stroke[0].low is not None:
                yield _node("polygon", points=f"{path(stroke, 'low')} {path(stroke[::-1], 'high')}")
            yield _node("polyline", points=path(stroke, "value"))
        for mark in series.marks:
            if mark.low is not None:
                yield _node(
                    "path", d=f"M{path([mark], 'low')} {path([mark], 'high')}", class_="span"
                )
            for look in ["dot"] + ["hole"] * mark.swamped:
                yield _node("path", d=f"M{path([mark], 'value')}h0", class_=look)

    coloured = list(zip(chart.series, colours.LINES, strict=False))
    heights = (f"{100 - 100 * up.share(tick.at):.2f}" for tick in up.ticks)
    drawing = _node(
        "svg",
        *(_line("0", y, "100", y, "grid") for y in heights),
        *(_node("g", *drawn(each), color=colour) for each, colour in coloured),
        viewBox="0 0 100 100",
        preserveAspectRatio="none",
    )
    keys = (
        _node("bdi", each.name, style=f"--line: {colour}") for each, colour in coloured if each.name
    )
    legend = _node("p", _node("span", across.name), *keys, class_="legend")
    return _node("div", _axis(up, "up"), drawing, _axis(across, "across"), legend, class_="lines")


def _heatmap(chart: Chart) -> Element:
    scale, across = chart.scale, chart.across
    parts = [_node("span"), *(_node("bdi", tick.text, class_="top") for tick in across.ticks)]
    for series in chart.series:
        tiles = [_node("span")] * len(across.ticks)
        for mark in series.marks:
            fill = f"background: {colours.heat(mark, scale)}"
            tiles[int(mark.at)] = _node("span", mark.text, style=fill)
        parts += [_node("bdi", series.name), *tiles]
    tiled = _node("div", *parts, class_="heatmap", style=f"--columns: {len(across.ticks)}")
    return _node("div", tiled, class_="scrolling")


def _ranks(chart: Chart) -> Element:
    return _node("ol", *(_node("li", _node("bdi", m.label)) for m in chart.series[0].marks))


def _axis(scale: Scale, direction: str) -> Element:
    side = "left" if direction == "across" else "bottom"
    ticks = (
        _node("span", t.text, style=f"{side}: {_at(scale, t.at)}", class_="minor" * t.minor)
        for t in scale.ticks
    )
    return _node("div", *ticks, class_=f"axis {direction}")


def _at(scale: Scale, value: float) -> str:
    return f"{scale.share(value):.2%}"


def _line(x1: str, y1: str, x2: str, y2: str, look: str) -> Element:
    return _node("line", x1=x1, y1=y1, x2=x2, y2=y2, class_=look)


def _node(tag: str, /, *children: Child, **attributes: str) -> Element:
    node = Element(tag, {name.rstrip("_"): value for name, value in attributes.items() if value})
    for child in children:
        if isinstance(child, Element):
            node.append(child)
        elif child and len(node):
            node[-1].tail = child
        elif child:
            node.text = child
    return node


def _markup(node: Element) -> str:
    return tostring(node, "unicode", method="html")


_KINDS = {"bars": _bars, "line": _lines, "cdf": _lines, "heatmap": _heatmap, "ranks": _ranks}
