// Past queries. Opening one reads its stored answer, and spends nothing.

import { call } from "./api.js";
import { $, fill, html, moment, newestOnly, quoted } from "./dom.js";

const PAGE = 10;
const MOST = 1000;

const loading = newestOnly($("history-problem"));
let past = [];

export function asText({ sql, tables }) {
  return sql ?? (tables ? `Tables: ${Object.keys(tables).join(", ")}` : "A plan from the SDK");
}

export function lastAsked(sql) {
  return past.find((each) => each.answered && each.query.sql === sql)?.asked;
}

/** `open` takes an id, and `finish` a query that was interrupted. */
export function refreshHistory(user, { open, finish }) {
  const entry = ({ analyst, asked, answered, query }) => {
    const price = query.epsilon ? `epsilon ${query.epsilon}` : `rho ${query.rho}`;
    const isOwn = analyst === user.name;
    const [label, click] = answered
      ? ["Open", () => open(query.id)]
      : ["Finish", () => finish(query)];
    const about = `${moment(asked)} · ${price}${answered ? "" : " · interrupted"}`;
    return html(
      "li",
      {},
      html(
        "div",
        { id: `past-${query.id}` },
        html("pre", {}, asText(query)),
        html("p", { class: "hint" }, about, !isOwn && [" · ", quoted(analyst)]),
      ),
      (answered || isOwn) &&
        html("button", { type: "button", click, "aria-describedby": `past-${query.id}` }, label),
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
    past = await call(`/queries?limit=${MOST}`, { signal });
    show(Math.max(PAGE, $("past").children.length));
  });
}
