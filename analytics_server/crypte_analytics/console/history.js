// Past queries. Opening one reads its stored answer, and spends nothing.

import { call, user } from "./api.js";
import { $, fill, html, moment, newestOnly, quoted } from "./dom.js";
import { ceilingOf } from "./spending.js";
import { listing } from "./sql.js";

const PAGE = 10;
const MOST = 1000;

const loading = newestOnly($("history-problem"));
let entriesMade = 0;

export const pastQueries = (signal) => call(`/queries?limit=${MOST}`, { signal });

/** A past or running query in a list. `actions` has what to do under each button's label. */
export function queryEntry({ wording, dataset, analyst }, time, price, actions) {
  const id = `query-${++entriesMade}`;
  const facts = [moment(time), dataset, price].filter(Boolean).join(" · ");
  const whose = analyst !== user.name && [" · ", quoted(analyst)];
  const about = html("div", { id }, listing(wording), html("p", { class: "hint" }, facts, whose));
  const button = ([label, click]) =>
    html("button", { type: "button", click, "aria-describedby": id }, label);
  return html("li", {}, about, Object.entries(actions).map(button));
}

function chargeOf({ epsilon, delta }) {
  if (delta !== "0") return `epsilon ${epsilon}, delta ${delta}`;
  return epsilon === "0" ? "free" : `epsilon ${epsilon}`;
}

/** `open` takes an id and its analyst, and `finish` a past query that was interrupted. */
export function refreshHistory({ open, finish }) {
  function entry(past) {
    const { analyst, asked, answered, query } = past;
    if (answered)
      return queryEntry(past, asked, chargeOf(past), { Open: () => open(query.id, analyst) });
    const actions = analyst === user.name ? { Finish: () => finish(past) } : {};
    return queryEntry(past, asked, `interrupted, ${ceilingOf(query)}`, actions);
  }

  function show(all, count) {
    fill($("past"), all.slice(0, count).map(entry));
    $("older").hidden = count >= all.length;
    $("older").onclick = () => {
      show(all, count + 5 * PAGE);
      $("past").children[count].querySelector("button")?.focus();
    };
  }

  return loading(async (signal) => {
    show(await pastQueries(signal), Math.max(PAGE, $("past").children.length));
  });
}
