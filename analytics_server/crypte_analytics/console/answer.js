// An answer: for each of its tables a chart, the numbers with their intervals, and a download.

import { call, download } from "./api.js";
import { chart } from "./chart.js";
import { $, counted, fill, html, moment, newestOnly, number, paged, quoted } from "./dom.js";
import { listing } from "./sql.js";
import { labelOf, tablesOf } from "./tables.js";

const opening = newestOnly($("answer-problem"));
const saving = newestOnly($("download-problem"));
let shownId, shownAnalyst;

/** An empty `analyst` is the user. */
export function openAnswer(id, analyst = "", { focus = true } = {}) {
  if (id !== shownId || analyst !== shownAnalyst) fill($("tables"));
  [shownId, shownAnalyst] = [id, analyst];
  $("answer").hidden = false;
  if (focus) $("answer").focus();
  const { value: confidence, selectedOptions } = $("confidence");
  return opening(async (signal) => {
    const wanted = { analyst, confidence, subtotals: true };
    const parameters = new URLSearchParams({ ...wanted, evidence: true });
    const answer = await call(`/queries/${id}?${parameters}`, { signal });
    const level = selectedOptions[0].textContent;
    const price = [
      `Epsilon ${answer.epsilon}`,
      answer.delta !== "0" && `delta ${answer.delta}`,
      answer.rho && `Gaussian noise of rho ${number(answer.rho)}`,
    ]
      .filter(Boolean)
      .join(", ");
    const about = `, ${counted(answer.dataset_rows, "row")} · ${moment(answer.answered)}`;
    fill(
      $("tables"),
      html("p", { class: "hint" }, `${price} · `, quoted(answer.dataset), about),
      tablesOf(answer).map((table) => shown(table, answer, wanted, level)),
    );
    if (focus) $("answer").scrollIntoView();
  });
}

function shown(table, answer, wanted, level) {
  const parts = [answer.dataset, answer.tables && table.name, answer.id, `ci${parseInt(level)}`];
  const parameters = new URLSearchParams({ ...wanted, table: table.name });
  const path = `/queries/${answer.id}/csv?${parameters}`;
  const save = () => saving(() => download(path, `${parts.filter(Boolean).join("-")}.csv`));
  const isSwamped = table.rows.some((row) => row.some((cell) => cell.swamped));
  return html(
    "article",
    {},
    answer.tables && html("h3", {}, quoted(table.name)),
    listing(table.asked),
    table.rows.length > 0 &&
      table.columns.flatMap((column, index) => (column.noisy ? [chart(table, index, level)] : [])),
    table.rows.length ? grid(table, level) : html("p", {}, "The answer has no rows."),
    html(
      "p",
      { class: "hint" },
      table.columns.some((column) => column.noisy)
        ? "An interval covers the noise, not sampling error. A small count can be negative."
        : "Noise went into this answer too, though it has no interval.",
      isSwamped && " A value is swamped if the noise hides it.",
    ),
    html("button", { type: "button", click: save }, "Download CSV"),
  );
}

function grid({ columns, rows }, level) {
  const heads = columns.flatMap(({ name, noisy }) => [
    html("th", { scope: "col", class: noisy && "number" }, quoted(name)),
    noisy && html("th", { scope: "col" }, `${level} interval`),
  ]);
  const body = html("tbody", {});
  const more = paged(body, rows, (row) => html("tr", {}, row.flatMap(cells)), 50);
  const table = html("table", {}, html("thead", {}, html("tr", {}, heads)), body);
  const region = { class: "scrolling", role: "region", tabindex: 0, "aria-label": "The numbers" };
  return html("div", {}, html("div", region, table), more);
}

function cells(cell) {
  const [text, { low, high, swamped }] = [labelOf(cell), cell];
  if (swamped === undefined) return [html("td", {}, text)];
  const span = `${low === null ? "-∞" : number(low)} to ${high === null ? "∞" : number(high)}`;
  const flag = swamped && [" ", html("span", { class: "flag" }, "swamped")];
  return [html("td", { class: "number" }, text), html("td", { class: "interval" }, span, flag)];
}

$("confidence").addEventListener("input", () =>
  openAnswer(shownId, shownAnalyst, { focus: false }),
);
