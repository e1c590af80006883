// One noisy column as bars with intervals, or along a number as lines with bands.
// Coordinates are percentages, so a chart fits any width and its text keeps its size.

import { html, number, paged, quoted, svg } from "./dom.js";
import { labelOf } from "./tables.js";

const FEWEST_POINTS = 16;
const MOST_LINES = 6;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 5 });

export function chart({ columns, rows }, index, level) {
  const keys = columns.flatMap((column, place) => (column.isKey ? [place] : []));
  const points = rows.map((row) => ({ ...row[index], keys: keys.map((place) => row[place]) }));
  const along = keys.findIndex((_, key) => suitsLines(points, key));
  const by = keys.flatMap((place, n) => [n ? ", " : " by ", quoted(columns[place].name)]);
  const pale = along < 0 && points.some((each) => each.swamped) ? " Pale bars are swamped." : "";
  return html(
    "figure",
    {},
    html("figcaption", {}, quoted(columns[index].name), by, `, with ${level} intervals.${pale}`),
    along < 0 ? bars(points) : lines(points, along),
  );
}

/** From zero over the sound intervals. A swamped one may stretch it by a quarter, no more. */
function scaleOf(points) {
  const ends = (some) => some.flatMap(({ low, high }) => [low, high]);
  const values = points.map((point) => point.value);
  const sound = points.filter((point) => !point.swamped);
  const [least, most] = extent([...ends(sound.length ? sound : points), ...values]);
  const [lowest, highest] = extent([...ends(points), ...values]);
  const room = (most - least || 1) / 4;
  const left = Math.max(lowest * 1.05, least - room);
  return ticked(left, Math.min(highest * 1.03, most + room) || (left ? 0 : 1));
}

const extent = (numbers) =>
  [Math.min, Math.max].map((pick) => numbers.reduce((a, b) => pick(a, Number(b)), 0));

function ticked(least, most) {
  const unit = 10 ** Math.floor(Math.log10((most - least) / 5));
  const step = unit * [1, 2, 5, 10].find((factor) => (most - least) / (unit * factor) <= 6);
  const first = Math.ceil(least / step);
  const ticks = Array.from({ length: most / step - first + 1 }, (_, n) => (first + n) * step);
  const share = (value) => (100 * (Number(value) - least)) / (most - least);
  return { ticks, at: (value) => Math.min(100, Math.max(0, share(value))) };
}

const spanOf = ({ low, high }, at) => [at(low ?? -Infinity), at(high ?? Infinity)];

function axis({ ticks, at }, direction, format = COMPACT.format) {
  const tick = (value) => {
    const label = html("span", {}, format(value));
    label.style[direction === "across" ? "left" : "bottom"] = `${at(value)}%`;
    return label;
  };
  return html("div", { class: `axis ${direction}`, "aria-hidden": true }, ticks.map(tick));
}

function bars(points) {
  const scale = scaleOf(points);
  const upright = (x, y1, y2, kind) =>
    svg("line", { x1: `${x}%`, x2: `${x}%`, y1, y2, class: kind });
  const bar = (point) => {
    const [zero, end] = [scale.at(0), scale.at(point.value ?? 0)];
    const [low, high] = spanOf(point, scale.at);
    const place = { x: `${Math.min(zero, end)}%`, width: `${Math.abs(end - zero)}%` };
    const drawing = svg(
      "svg",
      { class: point.swamped && "swamped" },
      svg("title", {}, point.label),
      scale.ticks.map((tick) => upright(scale.at(tick), 0, "100%", tick ? "grid" : "zero")),
      svg("rect", { ...place, y: "18%", height: "64%" }),
      svg("line", { x1: `${low}%`, x2: `${high}%`, y1: "50%", y2: "50%", class: "whisker" }),
      [low, high].filter((x) => x % 100).map((x) => upright(x, "32%", "68%", "whisker")),
    );
    return html("div", { class: "bar" }, html("span", {}, labelsOf(point.keys)), drawing);
  };
  const list = html("div", { role: "img", "aria-label": "A bar chart of the table below" });
  const more = paged(list, points, bar, 40);
  return html("div", { class: "bars" }, list, axis(scale, "across"), more);
}

const otherKeys = (point, along) => point.keys.filter((_, key) => key !== along);

function seriesOf(points, along) {
  const name = (point) =>
    JSON.stringify(otherKeys(point, along).map((key) => [key.value, key.label]));
  return [...Map.groupBy(points, name).values()];
}

/** Only if the grid is whole: a line would hide a lone point, and invent values across a gap. */
function suitsLines(points, along) {
  if (points.some((p) => typeof p.keys[along].value !== "number" || p.value === null)) return false;
  const placesOf = (some) => new Set(some.map((point) => point.keys[along].value));
  const [places, all] = [[...placesOf(points)].sort((a, b) => a - b), seriesOf(points, along)];
  const step = places[1] - places[0];
  return (
    places.length >= FEWEST_POINTS &&
    places.every((place, n) => Math.abs((place - places[0]) / step - n) < 1e-6) &&
    all.length <= MOST_LINES &&
    all.every(
      (series) => series.length === places.length && placesOf(series).size === series.length,
    )
  );
}

const labelsOf = (keys) => keys.map((key, n) => [n > 0 && ", ", labelOf(key)]);

function lines(points, along) {
  const place = (point) => point.keys[along].value;
  const sorted = points.toSorted((a, b) => place(a) - place(b));
  const [across, up] = [ticked(place(sorted[0]), place(sorted.at(-1))), scaleOf(points)];
  const path = (series, height) => series.map((p) => `${across.at(place(p))},${100 - height(p)}`);
  const drawn = (series, index) => {
    const [lower, upper] = [0, 1].map((end) => path(series, (point) => spanOf(point, up.at)[end]));
    return svg(
      "g",
      { class: `series-${index}` },
      svg("polygon", { points: [...lower, ...upper.reverse()].join(" ") }),
      svg("polyline", { points: path(series, (point) => up.at(point.value)).join(" ") }),
    );
  };
  const level = (tick) => {
    const y = 100 - up.at(tick);
    return svg("line", { x1: 0, x2: 100, y1: y, y2: y, class: tick ? "grid" : "zero" });
  };
  const all = seriesOf(sorted, along);
  const key = ([first], index) =>
    html("li", { class: `series-${index}` }, labelsOf(otherKeys(first, along)));
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" };
  const title = svg("title", {}, "A line chart of the table below");
  return html(
    "div",
    { class: "lines" },
    axis(up, "up"),
    svg("svg", frame, title, up.ticks.map(level), all.map(drawn)),
    axis(across, "across", (value) => number(value).replaceAll(",", "")),
    all.length > 1 && html("ul", { class: "legend" }, all.map(key)),
  );
}
