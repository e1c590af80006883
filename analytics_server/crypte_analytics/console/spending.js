// From the confirmation to the answer. A confirmed query has one id, which is kept until its fate
// is known. However often it is then sent, the server charges it once.

import { call, session } from "./api.js";
import { $, fill, html, moment, quoted } from "./dom.js";
import { asText, lastAsked } from "./history.js";

const WAIT = "wait=0.5";

let offered = null;
let isRunning = false;
let isCancelling = false;

/** Tells of `answered`, with the id, and of `spent` whenever the budget may have moved. */
export const spending = new EventTarget();

export function offerToSpend(query, { epsilon, remaining, plans }) {
  if (isRunning) return $("running").focus();
  const open = session.get("pending");
  const isRepeat = open?.sql === query.sql && open.epsilon === query.epsilon;
  const earlier = lastAsked(query.sql);
  const dataset = Object.values(plans.tables)[0].plan.dataset;
  offered = { ...query, id: isRepeat ? open.id : `console-${crypto.randomUUID()}` };
  fill(
    $("terms"),
    html("pre", {}, query.sql),
    html(
      "p",
      {},
      `This spends ${epsilon} of the ${remaining} you have left on `,
      quoted(dataset),
      ".",
    ),
    earlier &&
      html("p", { class: "notice" }, `This was asked on ${moment(earlier)}. That answer is free.`),
  );
  $("spend").textContent = `Spend ${epsilon}`;
  $("confirmation").showModal();
}

/** After a reload: look, but send nothing that could be charged. */
export function resumeSpending() {
  const query = session.get("pending");
  if (query) follow(query, () => call(`/queries/${query.id}?${WAIT}`), true);
}

/** For a query that was confirmed before, too. */
export function send(query) {
  const post = () => call(`/queries?${WAIT}`, { method: "POST", body: query });
  return follow(query, post, false);
}

async function follow(query, begin, isLookOnly) {
  if (isRunning) return;
  [isRunning, isCancelling] = [true, false];
  session.set("pending", query);
  $("running-sql").textContent = asText(query);
  $("progress").removeAttribute("value");
  show("", ["progress", "cancel"]);
  $("running").focus();
  try {
    let reply = await begin();
    while ("done" in reply) {
      if (reply.done) $("progress").value = reply.done;
      reply = await call(`/queries/${query.id}?${WAIT}`).catch((problem) => {
        // Another process of the server, or one that has restarted, does not know the id.
        if (problem.kind !== "not-found" || isLookOnly || isCancelling) throw problem;
        return begin();
      });
    }
    dismiss();
    spending.dispatchEvent(new CustomEvent("answered", { detail: query.id }));
  } catch (problem) {
    const isOpen = problem.leavesDoubt || problem.status === 429 || isLookOnly;
    if (isOpen && problem.kind !== "cancelled") {
      const cause = problem.kind === "not-found" ? "The query was interrupted." : problem.message;
      show(`${cause} If you try again, it is charged at most once.`, ["retry", "dismiss"]);
    } else {
      session.set("pending", null);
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
  call(`/queries/${session.get("pending").id}`, { method: "DELETE" }).catch((problem) => {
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
