// From the confirmation to the answer. A confirmed query has one id, which is kept until its fate
// is known. However often it is then sent, the server charges it once.

import { call, session } from "./api.js";
import { $, fill, html, moment } from "./dom.js";
import { asListing, pastQueries, priceOf } from "./history.js";

const WAIT = "wait=0.5";
const OWN = "analyst=";

let offered = null;
let isRunning = false;
let isCancelling = false;

/** Tells of `answered`, with the id, and of `spent` whenever the budget may have moved. */
export const spending = new EventTarget();

/** Where the id of a query is kept while it may have been charged without an answer. */
const doubtKey = ({ sql, epsilon }) => JSON.stringify(["doubt", sql, Number(epsilon)]);

export function offerToSpend(query, dataset) {
  const past = pastQueries(query.sql);
  const answered = past.find((each) => each.answered);
  const interrupted = past.find(
    (each) => each.isOwn && !each.answered && doubtKey(each.query) === doubtKey(query),
  );
  const unsettled = session.get(doubtKey(query)) ?? interrupted?.query;
  if (unsettled) return offerToFinish(unsettled);
  const notice = answered && `This was asked on ${moment(answered.asked)}. That answer is free.`;
  askToConfirm(
    { ...query, id: `console-${crypto.randomUUID()}` },
    `Spend ${query.epsilon}`,
    html("p", {}, `This spends ${priceOf(query)} of the budget of ${dataset}, for good.`),
    notice && html("p", { class: "notice" }, notice),
  );
}

export function offerToFinish(query) {
  const terms = `This query was interrupted. It costs ${priceOf(query)}, unless that is paid already.`;
  askToConfirm(query, "Finish it", html("p", {}, terms));
}

function askToConfirm(query, action, ...terms) {
  if (isRunning) return $("running").focus();
  offered = query;
  fill($("terms"), asListing(query), terms);
  $("spend").textContent = action;
  $("confirmation").showModal();
}

/** After a reload: look, but send nothing that could be charged. */
export function resumeSpending() {
  const query = session.get("pending");
  if (query) follow(query, () => call(`/queries/${query.id}?${OWN}&${WAIT}`), true);
}

function send(query) {
  const post = () => call(`/queries?${WAIT}`, { method: "POST", body: query });
  return follow(query, post, false);
}

async function follow(query, begin, isLookOnly) {
  if (isRunning) return;
  [isRunning, isCancelling] = [true, false];
  session.set("pending", query);
  session.set(doubtKey(query), query);
  fill($("running-query"), asListing(query), html("p", { class: "hint" }, `At ${priceOf(query)}`));
  $("progress").removeAttribute("value");
  show("", ["progress"]);
  $("running").focus();
  try {
    let reply = await begin();
    if ("done" in reply) show("", ["progress", "cancel"]); // the server now knows the id
    while ("done" in reply) {
      if (reply.done) $("progress").value = reply.done;
      reply = await call(`/queries/${query.id}?${OWN}&${WAIT}`).catch((problem) => {
        // Another process of the server, or one that has restarted, does not know the id.
        if (problem.kind !== "not-found" || isLookOnly || isCancelling) throw problem;
        return begin();
      });
    }
    session.set(doubtKey(query), null);
    dismiss();
    spending.dispatchEvent(new CustomEvent("answered", { detail: query.id }));
  } catch (problem) {
    const isOpen = problem.leavesDoubt || problem.status === 429 || isLookOnly;
    if (isOpen && problem.kind !== "cancelled") {
      const cause = problem.kind === "not-found" ? "The query was interrupted." : problem.message;
      show(`${cause} If you try again, it is charged at most once.`, ["retry", "dismiss"]);
    } else {
      session.set("pending", null);
      session.set(doubtKey(query), null);
      show(problem.message, ["dismiss"]);
    }
    $("running").focus();
  }
  isRunning = false;
  spending.dispatchEvent(new Event("spent"));
}

function show(problem, controls) {
  $("running").hidden = false;
  $("running-problem").textContent = problem;
  for (const id of ["progress", "cancel", "retry", "dismiss"])
    $(id).hidden = !controls.includes(id);
}

function dismiss() {
  session.set("pending", null);
  $("running").hidden = true;
}

$("spend").addEventListener("click", () => {
  const query = offered;
  offered = null;
  $("confirmation").close();
  if (query) send(query);
});
$("decline").addEventListener("click", () => $("confirmation").close());
$("retry").addEventListener("click", () => send(session.get("pending")));
$("dismiss").addEventListener("click", () => {
  dismiss();
  $("review").focus();
});
$("cancel").addEventListener("click", () => {
  isCancelling = true;
  call(`/queries/${session.get("pending").id}?${OWN}`, { method: "DELETE" }).catch((problem) => {
    if (isRunning) $("running-problem").textContent = problem.message;
  });
});

// The first click of a double click can put another button under the second.
addEventListener(
  "click",
  (event) => {
    if (event.detail > 1 && event.target.closest(".primary, #running button, #past button")) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);
