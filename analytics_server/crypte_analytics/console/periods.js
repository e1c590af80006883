// A dataset's periods, the newest first.

import { user } from "./api.js";
import { counted, html, paged } from "./dom.js";

const PAGE = 6;
const STATES = { dropped: "Dropped", lost: "Keys lost" };

export function periodsSummary(periods) {
  const open = periods.filter(({ state }) => state === "open").length;
  return counted(periods.length, "period") + (open < periods.length ? `, ${open} open` : "");
}

export function periodList(periods, rows = {}) {
  const list = html("ul", { class: "entries", id: "periods" });
  const entry = (period) => described(period, Object.hasOwn(rows, period.name) && rows[period.name]);
  return [list, paged(list, periods.toReversed(), entry, PAGE)];
}

function described({ name, state, dates, budget, delta, allowances }, rows) {
  const isOpen = state === "open";
  const facts = [
    isOpen && `Open, ${counted(rows || 0, "row")}${user.role === "owner" ? " from you" : ""}`,
    !isOpen && `${budget.spent} spent`,
    dates && `${dates.first} to ${dates.last}`,
    isOpen && delta.total !== "0" && `delta ${delta.remaining} left`,
    isOpen &&
      Object.hasOwn(allowances, user.name) &&
      `${allowances[user.name].remaining} of your allowance left`,
  ];
  const standing = isOpen ? `${budget.remaining} left` : STATES[state];
  return html(
    "li",
    { class: state },
    html("p", { class: "heading" }, html("span", {}, name), html("strong", {}, standing)),
    isOpen && meter(name, budget),
    html("p", { class: "hint" }, facts.filter(Boolean).map((x) => html("span", {}, x))),
  );
}

export const meter = (name, { total, spent }) =>
  html("meter", { max: Number(total), value: spent, "aria-label": `${name} spent` });
