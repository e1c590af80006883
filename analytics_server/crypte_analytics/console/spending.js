// From the confirmation to the answer. A confirmed query has one id, which is kept until its fate
// is known. However often it is then sent, the server charges it once.
//
// What is `asked` has a `query` and its `wording`, like a past query or a running one.

import { call, session } from "./api.js";
import { $, fill, html } from "./dom.js";
import { listing } from "./sql.js";

const WAIT = "wait=0.5";
const OWN = "analyst=";

let isRunning = false;
let isCancelling = false;

/** Tells of `answered`, with the id, and of `spent` whenever the budget may have moved. */
export const spending = new EventTarget();

export const ceilingOf = ({ epsilon, rho }) =>
  `at most ${epsilon ? `epsilon ${epsilon}` : `rho ${rho}`}`;

/** What may have been charged without an answer. */
export const inDoubt = () => session.get("doubts") ?? [];

export const followedId = () => session.get("followed")?.query.id;

/** Whether another query is being followed, in which case it says so. */
export function isOccupied() {
  if (isRunning) tell("Wait for this query, or cancel it, before you go on to another.");
  return isRunning;
}

/** After a reload. */
export function resumeSpending() {
  if (followedId()) watch(session.get("followed"));
}

/** Looks, but sends nothing that could be charged. */
export function watch(asked, remark = "") {
  if (isOccupied()) return;
  follow(asked, () => look(asked.query), true);
  tell(remark);
}

export function send(asked) {
  const post = () => call(`/queries?${WAIT}`, { method: "POST", body: asked.query });
  if (!isOccupied()) follow(asked, post, false);
}

const look = ({ id }) => call(`/queries/${id}?${OWN}&${WAIT}`);

async function follow({ query, wording }, begin, isLookOnly) {
  [isRunning, isCancelling] = [true, false];
  const otherDoubts = inDoubt().filter((each) => each.query.id !== query.id);
  session.set("followed", { query, wording });
  session.set("doubts", [...otherDoubts, { query, wording }]);
  const price = html("p", { class: "hint" }, `It costs ${ceilingOf(query)}.`);
  fill($("running-query"), listing(wording), price);
  $("progress").removeAttribute("value");
  offerOnly("progress");
  tell("");
  try {
    let reply = await begin();
    if ("done" in reply) offerOnly("progress", "cancel"); // the server now knows the id
    while ("done" in reply) {
      if (reply.done) $("progress").value = reply.done;
      reply = await look(query).catch((problem) => {
        // Another process of the server, or one that has restarted, does not know the id.
        if (problem.kind !== "not-found" || isLookOnly || isCancelling) throw problem;
        return begin();
      });
    }
    session.set("doubts", otherDoubts);
    dismiss();
    spending.dispatchEvent(new CustomEvent("answered", { detail: query.id }));
  } catch (problem) {
    const isOpen = problem.leavesDoubt || problem.status === 429 || isLookOnly;
    if (isOpen && problem.kind !== "cancelled") {
      const cause = problem.kind === "not-found" ? "The query was interrupted." : problem.message;
      offerOnly("retry", "dismiss");
      tell(`${cause} If you try again, it is charged at most once.`);
    } else {
      session.set("followed", null);
      session.set("doubts", otherDoubts);
      offerOnly("dismiss");
      tell(problem.message);
    }
  }
  isRunning = false;
  spending.dispatchEvent(new Event("spent"));
}

export async function cancel(id, analyst = "") {
  await call(`/queries/${id}?${new URLSearchParams({ analyst })}`, { method: "DELETE" });
  const others = inDoubt().filter(({ query }) => query.id !== id);
  session.set("doubts", others);
}

function offerOnly(...controls) {
  $("running").hidden = false;
  for (const id of ["progress", "cancel", "retry", "dismiss"])
    $(id).hidden = !controls.includes(id);
}

function tell(message) {
  $("running-problem").textContent = message;
  $("running").focus();
}

function dismiss() {
  session.set("followed", null);
  $("running").hidden = true;
}

$("retry").addEventListener("click", () => send(session.get("followed")));
$("dismiss").addEventListener("click", () => {
  dismiss();
  $("review").focus();
});
$("cancel").addEventListener("click", () => {
  isCancelling = true;
  cancel(followedId()).catch((problem) => isRunning && tell(problem.message));
});

// The first click of a double click can put another button under the second.
addEventListener(
  "click",
  (event) => {
    if (event.detail > 1 && event.target.closest(".primary, #running button, .queries button")) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);
