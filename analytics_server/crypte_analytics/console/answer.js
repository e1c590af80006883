// An answer, as the server describes it: for each table its charts, its numbers and a download.

import { call, download } from "./api.js";
import { chart } from "./chart.js";
import { $, fill, html, moment, newestOnly, quoted } from "./dom.js";
import { listing } from "./sql.js";
import { numbers } from "./tables.js";

const opening = newestOnly($("answer-problem"));
let shownId, shownAnalyst;
let shownConfidence = $("confidence").value;

/** An empty `analyst` is the user. */
export function openAnswer(id, analyst = "", { focus = true } = {}) {
  if (id !== shownId || analyst !== shownAnalyst) fill($("tables"));
  [shownId, shownAnalyst] = [id, analyst];
  $("answer").hidden = false;
  $("tables").ariaBusy = true;
  if (focus) $("answer").focus();
  const wanted = { analyst, confidence: $("confidence").value };
  return opening(async (signal) => {
    try {
      const path = `/queries/${id}/presentation?${new URLSearchParams(wanted)}`;
      show(await call(path, { signal }), wanted);
      shownConfidence = wanted.confidence;
      if (focus) $("answer").scrollIntoView();
    } finally {
      if (!signal.aborted) {
        $("confidence").value = shownConfidence; // it names the intervals that are on screen
        $("tables").ariaBusy = false;
      }
    }
  });
}

function show(answer, wanted) {
  fill(
    $("tables"),
    html("p", { class: "hint" }, `${answer.about} · ${moment(answer.answered)}`),
    answer.notes.map((note) => html("p", { class: "notice" }, note)),
    answer.tables.map((table) => article(table, answer, wanted)),
  );
}

function article(table, answer, wanted) {
  return html(
    "article",
    {},
    html("h3", {}, answer.is_set && [quoted(table.name), ": "], quoted(table.title)),
    listing(table.asked),
    table.charts.map((each) => chart(each, table.title)),
    table.rows.length > 0 && numbers(table, answer.level),
    html("p", { class: "hint" }, table.notes.join(" ")),
    downloading(table, answer, wanted),
  );
}

function downloading(table, { id, dataset, is_set: isSet, level }, wanted) {
  const name = [dataset, isSet && table.name, id, `ci${parseInt(level)}`].filter(Boolean).join("-");
  const parameters = new URLSearchParams({ ...wanted, subtotals: true, table: table.name });
  const problem = html("span", { class: "problem", role: "alert" });
  const saving = newestOnly(problem);
  const save = () => saving(() => download(`/queries/${id}/csv?${parameters}`, `${name}.csv`));
  const button = html("button", { type: "button", click: save }, "Download CSV");
  return html("p", { class: "row" }, button, problem);
}

$("confidence").addEventListener("input", async () => {
  await openAnswer(shownId, shownAnalyst, { focus: false });
  $("answer-problem").scrollIntoView({ block: "nearest" });
});
