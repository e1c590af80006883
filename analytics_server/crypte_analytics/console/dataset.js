// What is public about a dataset: its budget, columns and contributors.

import { user } from "./api.js";
import { $, counted, fill, html, paged, quoted } from "./dom.js";
import { showLedgerIn } from "./ledger.js";
import { meter, periodList, periodsSummary } from "./periods.js";

export function showDataset(info, columns, contributors) {
  const isWide = matchMedia("(min-width: 56rem)").matches;
  function section(id, isOpenAtFirst, title, ...content) {
    const open = $(id)?.open ?? isOpenAtFirst;
    return html("details", { id, open }, html("summary", {}, title), ...content);
  }
  const { schema, periods } = info;
  const outlines = html("dl", {}, columns.flatMap(described));
  fill(
    $("about"),
    schema.description && html("p", {}, quoted(schema.description)),
    periods.length ? budgetsOfPeriods(info) : budgets(info),
    periods.length &&
      section(
        "about-periods",
        isWide,
        periodsSummary(periods),
        periodList(periods, contributors.period_rows),
      ),
    section("about-columns", isWide, counted(columns.length, "column"), outlines),
    section("about-rows", isWide, summary(contributors, schema), listed(contributors)),
    showLedgerIn(section("about-ledger", false, "Ledger"), info),
  );
}

const budgets = (info) => [
  budget("Budget", info.budget),
  Object.hasOwn(info.allowances, user.name) && budget("Your allowance", info.allowances[user.name]),
  info.delta.total !== "0" && budget("Delta", info.delta),
];

function budgetsOfPeriods({ budget: { total }, delta, lifetime }) {
  const andDelta = delta.total === "0" ? "" : ` and delta ${delta.total}`;
  return [
    html("p", {}, `Each period has a budget of epsilon ${total}${andDelta}.`),
    lifetime
      ? budget("Lifetime budget", lifetime)
      : html("p", { class: "hint" }, "No lifetime budget caps their sum."),
  ];
}

function budget(title, { total, spent, remaining }) {
  return html(
    "div",
    { class: "budget" },
    html(
      "p",
      { class: "heading" },
      html("span", {}, title),
      html("strong", {}, `${remaining} left`),
    ),
    meter(title, { total, spent }),
    html("p", { class: "hint" }, `${spent} of ${total} spent`),
  );
}

function described(column) {
  const { name, description, limits, values, unlisted, nullable, is_period: isPeriod, added } = column;
  const term = html("dt", {}, quoted(name), added && [" ", html("span", { class: "flag" }, "added")]);
  const remark = (text) => html("p", { class: "hint" }, text);
  if (isPeriod) return [term, html("dd", {}, remark("Public. A query pays only the periods it reads."))];
  const chips = html("ul", { class: "chips" });
  const shown = [
    ...(limits ? [`${limits[0]} to ${limits[1]}`] : values.map(({ label }) => label)),
    ...(nullable ? [null] : []),
  ];
  const chip = (value) => html("li", {}, value === null ? html("i", {}, "NULL") : quoted(value));
  const more = paged(chips, shown, chip, 20);
  const about = description && remark(quoted(description));
  const past = added && remark("NULL in rows that came before it.");
  const size = unlisted > 0 && remark(`A list of ${counted(unlisted, "value")}.`);
  return [term, html("dd", {}, about, past, size, chips, more)];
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
