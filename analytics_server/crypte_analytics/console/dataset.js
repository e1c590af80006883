// What is public about a dataset: its budget, columns and contributors.

import { user } from "./api.js";
import { $, counted, fill, html, paged, quoted } from "./dom.js";

export function showDataset(info, columns, contributors) {
  const wasOpen = [...$("about").querySelectorAll("details")].map((each) => each.open);
  const isWide = matchMedia("(min-width: 56rem)").matches;
  const section = (index, title, ...content) =>
    html("details", { open: wasOpen[index] ?? isWide }, html("summary", {}, title), ...content);
  fill(
    $("about"),
    info.schema.description && html("p", {}, quoted(info.schema.description)),
    budget("Budget", info.budget),
    Object.hasOwn(info.allowances, user.name) &&
      budget("Your allowance", info.allowances[user.name]),
    info.delta.total !== "0" && budget("Delta", info.delta),
    section(0, counted(columns.length, "column"), html("dl", {}, columns.flatMap(described))),
    section(1, summary(contributors, info.schema), ...listed(contributors)),
  );
}

function budget(title, { total, spent, remaining }) {
  const meter = html("meter", { max: Number(total), value: spent, "aria-label": `${title} spent` });
  return html(
    "div",
    { class: "budget" },
    html(
      "p",
      { class: "heading" },
      html("span", {}, title),
      html("strong", {}, `${remaining} left`),
    ),
    meter,
    html("p", { class: "hint" }, `${spent} of ${total} spent`),
  );
}

function described({ name, description, limits, values, nullable }) {
  const chips = html("ul", { class: "chips" });
  const shown = [
    ...(limits ? [`${limits[0]} to ${limits[1]}`] : values.map(({ label }) => label)),
    ...(nullable ? [null] : []),
  ];
  const chip = (value) => html("li", {}, value === null ? html("i", {}, "NULL") : quoted(value));
  const more = paged(chips, shown, chip, 20);
  const about = description && html("p", { class: "hint" }, quoted(description));
  return [html("dt", {}, quoted(name)), html("dd", {}, about, chips, more)];
}

function summary({ owners, rows }, { person }) {
  const whose = user.role === "owner" ? "you" : counted(owners, "contributor");
  return `${counted(rows, "row")}${person ? ", padding included," : ""} from ${whose}`;
}

function listed({ largest, owners }) {
  if (user.role === "analyst")
    return [html("p", { class: "hint" }, "Only operators see who contributed.")];
  const list = html("ul", { class: "pairs", id: "contributors" });
  const line = ({ owner, rows }) =>
    html("li", {}, quoted(owner), html("span", {}, counted(rows, "row")));
  const more = paged(list, largest, line, 10);
  const cut =
    owners > largest.length && html("p", { class: "hint" }, "Only the largest are listed.");
  return [list, more, cut];
}
