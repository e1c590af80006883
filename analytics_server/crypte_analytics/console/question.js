// The question form and its preview. Each dataset has a draft, which lasts as long as the tab.

import { decimalIn, positiveIn } from "./amounts.js";
import { session } from "./api.js";
import { offerToSpend } from "./confirmation.js";
import { $, fill, html, newestOnly } from "./dom.js";
import { explain, forecast } from "./forecast.js";
import { sourcesOf } from "./joins.js";
import { checkPicks, noPicks, pickedSql, showPicker } from "./picker.js";

const STEPS = [-3, -2, -1, 0]
  .flatMap((power) => [1, 1.5, 2, 3, 5, 7].map((digit) => Number(`${digit}e${power}`)))
  .concat(10);

const problem = html("p", { class: "problem" });
const previewing = newestOnly(problem);
let draftKey, draft;
let isReviewWanted = false; // as soon as the preview is in

export function showQuestion(info, columns, others) {
  $("question").hidden = false;
  const edition = [info.edition, ...others.map((each) => each.id + each.edition)].join();
  const isShown = draftKey === `question ${info.id}` && draft.edition === edition;
  if (isShown) return refreshPreview(); // the budget may have moved
  draftKey = `question ${info.id}`;
  draft = session.get(draftKey) ?? { picks: noPicks(), written: null, epsilon: "0.1" };
  const sources = sourcesOf(info, columns, others);
  if (draft.edition !== edition) carryOver(edition, sources);
  $(draft.isWriting ? "writing" : "picking").checked = true;
  $("epsilon").value = draft.epsilon;
  showPicker(info.name, sources, draft.picks);
  fill($("preview"), html("p", { class: "hint" }, "Working out the cost…"));
  update();
}

/** Picks number the columns and values, which a period or a revision moves. Their SQL stays true. */
function carryOver(edition, sources) {
  const { join = "", measure, groups, filters } = draft.picks;
  const isOffered = sources.some((source) => source.join === join);
  if (measure || filters.length || !isOffered) {
    const picks = { ...noPicks(), ...(isOffered && { join, groups }) };
    Object.assign(draft, { isWriting: true, written: draft.sql, picks });
  }
  draft.edition = edition;
}

export function hideQuestion() {
  $("question").hidden = true;
  previewing(() => {}); // stops a review that is under way
  isReviewWanted = false;
}

function update() {
  isReviewWanted = false;
  Object.assign(draft, { isWriting: $("writing").checked, epsilon: $("epsilon").value });
  $("picker").hidden = draft.isWriting;
  $("sql").readOnly = !draft.isWriting;
  const sql = (draft.isWriting ? draft.written : null) ?? pickedSql();
  session.set(draftKey, Object.assign(draft, { sql }));
  if ($("sql").value !== sql) $("sql").value = sql;
  $("slider").value = STEPS.findLastIndex((step) => step <= Number(decimalIn(draft.epsilon)));
  $("slider").setAttribute("aria-valuetext", draft.epsilon);
  refreshPreview();
}

function refreshPreview() {
  $("preview").setAttribute("aria-busy", true);
  previewing(async (signal) => {
    try {
      if (!draft.isWriting) checkPicks();
      const query = { sql: $("sql").value, epsilon: positiveIn(draft.epsilon, "Epsilon", "0.5") };
      const explanation = await explain(query, signal);
      fill($("preview"), forecast(explanation));
      if (isReviewWanted && explanation.affordable) await offerToSpend(query, explanation, signal);
    } catch (error) {
      if (!signal.aborted) fill($("preview"), problem);
      throw error;
    } finally {
      if (!signal.aborted) settle();
    }
  });
}

function settle() {
  $("preview").setAttribute("aria-busy", false);
  if (isReviewWanted && $("preview").querySelector(".problem")) $("preview").focus();
  isReviewWanted = false;
}

$("slider").max = STEPS.length - 1;
$("question").addEventListener("input", ({ target }) => {
  if (target === $("slider")) $("epsilon").value = STEPS[target.value];
  if (target === $("sql")) draft.written = target.value;
  if ($("picker").contains(target)) draft.written = null;
  update();
});
$("question").addEventListener("submit", (event) => {
  event.preventDefault();
  isReviewWanted = true;
  refreshPreview();
});
