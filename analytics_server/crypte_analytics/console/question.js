// The question form, and its free preview of the cost and the error.

import { call } from "./api.js";
import { $, fill, html, newestOnly, number, quoted } from "./dom.js";
import { pickedSql, resetPicker } from "./picker.js";
import { offerToSpend } from "./spending.js";

const STEPS = [-3, -2, -1, 0]
  .flatMap((power) => [1, 1.5, 2, 3, 5, 7].map((digit) => Number(`${digit}e${power}`)))
  .concat(10);
const PAUSE_MS = 150;
const SOURCES = { totals: "the totals", cache: "cached cells", scan: "a scan of the rows" };

const problem = html("p", { class: "problem" });
const previewing = newestOnly(problem);
let previewed = null; // the query that the preview shows, with its explanation
let handWritten = null; // kept while the analyst looks at the picker

export function resetQuestion(info) {
  resetPicker(info);
  update();
}

/** The cost may have changed, as after a spend. */
export function refreshPreview() {
  const query = { sql: $("sql").value, epsilon: $("epsilon").value.trim() };
  previewed = null;
  $("review").setAttribute("aria-disabled", true);
  $("preview").setAttribute("aria-busy", true);
  previewing(async (signal) => {
    await new Promise((resume) => setTimeout(resume, PAUSE_MS));
    signal.throwIfAborted();
    try {
      const explanation = await call("/explain", { method: "POST", body: query, signal });
      previewed = explanation.affordable
        ? { query: { ...query, epsilon: explanation.epsilon }, explanation }
        : null;
      $("review").setAttribute("aria-disabled", !previewed);
      fill($("preview"), described(explanation), problem);
    } catch (error) {
      if (!signal.aborted) fill($("preview"), problem);
      throw error;
    } finally {
      if (!signal.aborted) $("preview").setAttribute("aria-busy", false);
    }
  });
}

function update() {
  const picking = $("picking").checked;
  $("picker").hidden = !picking;
  $("sql").readOnly = picking;
  const sql = picking ? pickedSql() : (handWritten ?? pickedSql());
  if ($("sql").value !== sql) $("sql").value = sql;
  const epsilon = Number($("epsilon").value);
  $("slider").value = STEPS.findLastIndex((step) => step <= epsilon);
  $("slider").setAttribute("aria-valuetext", $("epsilon").value);
  refreshPreview();
}

const datasetOf = ({ plans }) => Object.values(plans.tables)[0].plan.dataset;

function described(explanation) {
  const { epsilon, remaining, affordable, errors, source, dataset_rows: rows } = explanation;
  const fact = (name, ...value) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  const error = ({ output, error }) =>
    fact(
      html("span", {}, "Expected error of ", quoted(output)),
      error === null ? "unbounded" : `± ${number(Number(error.toPrecision(3)))}`,
    );
  const forecast = errors.length
    ? "An error is half of a 95% interval. For all but counts and sums, it assumes evenly spread rows."
    : "A choice of groups has no interval.";
  return [
    html(
      "dl",
      { class: "facts" },
      fact("Cost", `${epsilon} of ${remaining} left`),
      errors.map(error),
    ),
    !affordable && html("p", { class: "problem" }, "You do not have that much left."),
    html(
      "p",
      { class: "hint" },
      `From ${SOURCES[source]}, over the ${number(rows)} rows of ${datasetOf(explanation)}. ${forecast}`,
    ),
  ];
}

$("slider").max = STEPS.length - 1;
$("question").addEventListener("input", ({ target }) => {
  if (target === $("slider")) $("epsilon").value = STEPS[target.value];
  if (target === $("sql")) handWritten = target.value;
  update();
});
$("question").addEventListener("submit", (event) => {
  event.preventDefault();
  if (previewed) offerToSpend(previewed.query, datasetOf(previewed.explanation));
  else refreshPreview();
});
