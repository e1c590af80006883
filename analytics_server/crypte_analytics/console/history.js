// Past queries. Opening one reads its stored answer, and spends nothing.

import { call } from "./api.js";
import { $, fill, html, moment, newestOnly, quoted } from "./dom.js";
import { inWords } from "./plans.js";
import { listing } from "./sql.js";

const PAGE = 10;
const MOST = 1000;

const loading = newestOnly($("history-problem"));
let past = [];

export function asListing({ sql, plan, tables }) {
  return listing(sql ?? (tables ? `Tables: ${Object.keys(tables).join(", ")}` : inWords(plan)));
}

export const priceOf = ({ epsilon, rho }) => (epsilon ? `epsilon ${epsilon}` : `rho ${rho}`);

export const pastQueries = (sql) => past.filter((each) => each.query.sql === sql);

/** `open` takes an id and its analyst, and `finish` a query that was interrupted. */
export function refreshHistory(user, { open, finish }) {
  const entry = ({ analyst, dataset, asked, answered, query, isOwn }, index) => {
    const [label, click] = answered
      ? ["Open", () => open(query.id, analyst)]
      : ["Finish", () => finish(query)];
    const about = `${moment(asked)} · ${dataset} · ${priceOf(query)}${answered ? "" : " · interrupted"}`;
    return html(
      "li",
      {},
      html(
        "div",
        { id: `past-${index}` },
        asListing(query),
        html("p", { class: "hint" }, about, !isOwn && [" · ", quoted(analyst)]),
      ),
      (answered || isOwn) &&
        html("button", { type: "button", click, "aria-describedby": `past-${index}` }, label),
    );
  };

  function show(count) {
    fill($("past"), past.slice(0, count).map(entry));
    $("older").hidden = count >= past.length;
    $("older").onclick = () => {
      show(count + 5 * PAGE);
      $("past").children[count].querySelector("button")?.focus();
    };
  }

  return loading(async (signal) => {
    const listed = await call(`/queries?limit=${MOST}`, { signal });
    past = listed.map((each) => ({ ...each, isOwn: each.analyst === user.name }));
    show(Math.max(PAGE, $("past").children.length));
  });
}
