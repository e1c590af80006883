// Draws a chart as the server describes it.
// Coordinates are percentages, so a chart fits any width and its text keeps its size.

import { html, quoted, svg } from "./dom.js";
import { firstOrAll, scrolling } from "./tables.js";

const FIRST_BARS = 40;
const KINDS = { bars, line: lines, cdf: lines, heatmap, ranks };

export function chart(described, title) {
  const { kind, caption, key } = described;
  const name = caption !== title && html("strong", {}, quoted(caption), ". ");
  return html("figure", {}, html("figcaption", {}, name, key), KINDS[kind](described));
}

const at = ({ low, high }, value) => (100 * (value - low)) / (high - low);

function axis(scale, direction) {
  const tick = ({ at: value, text, minor }) => {
    const label = html("span", { class: minor && "minor" }, text);
    label.style[direction === "across" ? "left" : "bottom"] = `${at(scale, value)}%`;
    return label;
  };
  return html("div", { class: `axis ${direction}`, "aria-hidden": true }, scale.ticks.map(tick));
}

function bars({ scale, series: [{ marks }] }) {
  const x = (value) => `${at(scale, value)}%`;
  const upright = ({ at: value }) =>
    svg("line", { x1: x(value), x2: x(value), y2: "100%", class: value ? "grid" : "zero" });
  const bar = ({ label, text, value, low, high, swamped, is_total: isTotal }) => {
    const [start, end] = [Math.min(0, value), Math.max(0, value)];
    const width = `${at(scale, end) - at(scale, start)}%`;
    const drawing = svg(
      "svg",
      { class: swamped ? "swamped" : isTotal && "total" },
      scale.ticks.map(upright),
      svg("rect", { x: x(start), width, y: "18%", height: "64%" }),
      low !== null &&
        svg("line", { x1: x(low), x2: x(high), y1: "50%", y2: "50%", class: "whisker" }),
    );
    const words = [html("span", {}, quoted(label)), html("data", {}, text)];
    return html("div", { class: "bar" }, words, drawing);
  };
  const list = html("div", { role: "img", "aria-label": "A bar chart of the table below" });
  const more = firstOrAll(list, marks, bar, FIRST_BARS, "bars");
  return html("div", { class: "bars" }, list, axis(scale, "across"), more);
}

function lines({ scale, across, series }) {
  const path = (marks, end) =>
    marks.map((mark) => `${at(across, mark.at)},${100 - at(scale, mark[end])}`).join(" ");
  const stroke = (marks) => [
    marks[0].low !== null &&
      svg("polygon", { points: `${path(marks, "low")} ${path(marks.toReversed(), "high")}` }),
    svg("polyline", { points: path(marks, "value") }),
  ];
  const point = (mark) => [
    mark.low !== null &&
      svg("path", { d: `M${path([mark], "low")} ${path([mark], "high")}`, class: "span" }),
    svg("path", { d: `M${path([mark], "value")}h0`, class: "dot" }),
    mark.swamped && svg("path", { d: `M${path([mark], "value")}h0`, class: "hole" }),
  ];
  const level = ({ at: value }) => {
    const y = 100 - at(scale, value);
    return svg("line", { x1: 0, x2: 100, y1: y, y2: y, class: value ? "grid" : "zero" });
  };
  const line = ({ strokes, marks }, n) =>
    svg("g", { class: `series-${n}` }, strokes.map(stroke), marks.map(point));
  const key = ({ name }, n) => name && html("li", { class: `series-${n}` }, quoted(name));
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" };
  const title = svg("title", {}, "A line chart of the table below");
  return html(
    "div",
    { class: "lines" },
    axis(scale, "up"),
    svg("svg", frame, title, scale.ticks.map(level), series.map(line)),
    axis(across, "across"),
    html("ul", { class: "legend" }, html("li", {}, quoted(across.name)), series.map(key)),
  );
}

function heatmap({ scale, across, series }) {
  const tile = ({ at: column, text, value, swamped }) => {
    const node = html("data", { class: swamped && "swamped" }, text);
    node.style.gridArea = `1 / ${column + 2}`;
    if (value !== null) node.style.setProperty("--heat", `${at(scale, value)}%`);
    return node;
  };
  const top = html("div", {}, html("span", {}), across.ticks.map((tick) => quoted(tick.text)));
  const row = ({ name, marks }) => html("div", {}, quoted(name), marks.map(tile));
  const map = html("div", { class: "heatmap" }, top, series.map(row));
  map.style.setProperty("--columns", across.ticks.length);
  return scrolling("A heat map of the table below", map);
}

function ranks({ series: [{ marks }] }) {
  return html("ol", { class: "ranks" }, marks.map((mark) => html("li", {}, quoted(mark.label))));
}
