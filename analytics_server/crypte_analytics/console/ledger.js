// The ledger, the newest entry first. It is read only while it is in view.

import { call } from "./api.js";
import { fill, html, moment, newestOnly, number, quoted } from "./dom.js";

const PAGE = 10;

/** Fills `details` when it is opened. */
export function showLedgerIn(details, info) {
  const list = html("ol", { class: "entries", id: "ledger" });
  const problem = html("p", { class: "problem", role: "alert" });
  const more = html("button", { type: "button", hidden: true, click: extend });
  const loading = newestOnly(problem);
  let unread = info.head?.number ?? 0;

  function extend() {
    loading(async (signal) => {
      const after = Math.max(0, unread - PAGE);
      const { entries } = await call(`/datasets/${info.name}/ledger?after=${after}`, { signal });
      const page = entries.slice(0, unread - after).toReversed();
      list.append(...page.map((entry) => described(entry, info)));
      unread = after;
      fill(more, `Show older (${number(unread)} left)`).hidden = !unread;
    });
  }

  details.append(list, problem, more);
  if (!unread) details.append(html("p", { class: "hint" }, "It has no entries yet."));
  details.addEventListener("toggle", () => details.open && !list.children.length && extend());
  return details;
}

function described(entry, info) {
  const when = html("p", { class: "hint" }, moment(entry.time), " · ", quoted(entry.analyst));
  return html("li", {}, html("p", {}, wordsFor(entry, info)), when);
}

function wordsFor({ kind, epsilon, delta, allowance, periods = [] }, info) {
  if (kind === "period") return `Opened the period ${periods[0]}`;
  if (kind === "drop") return `Dropped the period ${periods[0]}`;
  if (kind === "revision") return "Revised the schema";
  if (kind === "allowance") return allowance ? `Allowance set to ${allowance}` : "Allowance lifted";
  const price = `epsilon ${epsilon}${delta === "0" ? "" : `, delta ${delta}`}`;
  const payers = periods.length ? ` from ${"each of ".repeat(periods.length > 1)}` : "";
  return `${kind[0].toUpperCase()}${kind.slice(1)}: ${price}${payers}${runsOf(periods, info)}`;
}

/** Three or more neighbours are given by their ends. */
function runsOf(names, { periods }) {
  const [paid, runs] = [new Set(names), [[]]];
  for (const { name } of periods) {
    if (paid.has(name)) runs.at(-1).push(name);
    else runs.push([]);
  }
  return runs.flatMap((run) => (run.length > 2 ? `${run[0]} to ${run.at(-1)}` : run)).join(", ");
}
