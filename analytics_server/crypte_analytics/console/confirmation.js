// The dialog before a spend. It looks for the same question first, so that none is paid twice unawares.

import { positiveIn } from "./amounts.js";
import { openAnswer } from "./answer.js";
import { user } from "./api.js";
import { $, fill, html, moment, newestOnly } from "./dom.js";
import { datasetOf, explain, forecast, isFree, joinedOf } from "./forecast.js";
import { pastQueries } from "./history.js";
import { runningQueries } from "./jobs.js";
import { ceilingOf, inDoubt, isOccupied, send, watch } from "./spending.js";
import { listing } from "./sql.js";

const aiming = newestOnly($("wanted-problem"));
let reviewed; // the form's query, its explanation, and the past queries with its SQL
let offered = null;

export async function offerToSpend(query, explanation, signal) {
  const isSame = (each) => each.query.sql === query.sql;
  // In this order, a query that ends in between is still found.
  const running = (await runningQueries(signal)).filter(isSame).find(isOwn);
  if (running) return watch(running, "This question was running already, so it is not asked again.");
  reviewed = { query, explanation, past: (await pastQueries(signal)).filter(isSame) };
  if (isOccupied()) return;
  offerAt(query.epsilon, explanation);
  open(explanation.errors.length > 0 && !isFree(explanation));
}

export function offerToFinish(interrupted) {
  if (isOccupied()) return;
  offerAgain(interrupted);
  open(false);
}

const isOwn = ({ analyst }) => analyst === user.name;

function offerAt(epsilon, explanation) {
  const { sql } = reviewed.query;
  const answered = reviewed.past.filter((each) => each.answered);
  const interrupted = reviewed.past.filter((each) => !each.answered && isOwn(each));
  const unsettled = [...inDoubt(), ...interrupted].filter(
    ({ query }) => query.sql === sql && !answered.some((each) => each.query.id === query.id),
  );
  const repeated = unsettled.find(({ query }) => Number(query.epsilon) === Number(epsilon));
  if (repeated) return offerAgain(repeated);
  const asked = { query: { sql, epsilon, id: `console-${crypto.randomUUID()}` }, wording: sql };
  if (isFree(explanation)) return offer(asked, "Get the free answer", forecast(explanation));
  const budget = explanation.payers
    ? `the budget of each period of ${datasetOf(explanation)} that it reads`
    : `the budget of ${datasetOf(explanation)}`;
  const joined = joinedOf(explanation) ? `, and of that of ${joinedOf(explanation)}` : "";
  offer(asked, `Spend ${explanation.epsilon}`, [
    html("p", {}, `This spends epsilon ${explanation.epsilon} of ${budget}${joined}, for good.`),
    forecast(explanation),
    answered.slice(0, 1).map(freeAnswer),
    unsettled.slice(0, 1).map(unfinished),
  ]);
  $("spend").disabled = !explanation.affordable;
}

function offerAgain(interrupted) {
  const terms = `It costs ${ceilingOf(interrupted.query)}, unless that is paid already.`;
  offer(interrupted, "Finish it", html("p", {}, `This query was interrupted. ${terms}`));
}

const freeAnswer = ({ asked, epsilon, query, analyst }) =>
  alternative(
    `This was asked on ${moment(asked)}, at epsilon ${epsilon}. That answer is free.`,
    "Open that answer",
    () => openAnswer(query.id, analyst),
  );

const unfinished = (interrupted) =>
  alternative(
    `This was asked at epsilon ${interrupted.query.epsilon}, and interrupted. It may be paid already.`,
    "Review that query",
    () => offerToFinish(interrupted),
  );

function alternative(text, label, choose) {
  const click = () => {
    $("confirmation").close();
    choose();
  };
  const button = html("button", { type: "button", click }, label);
  return html("div", { class: "notice" }, html("p", {}, text), button);
}

function offer(asked, action, terms) {
  offered = asked;
  fill($("terms"), listing(asked.wording), terms);
  $("spend").textContent = action;
  $("spend").disabled = false;
}

function open(canAim) {
  aiming(() => {}); // an earlier dialog's search must not change this one
  $("wanted").value = "";
  $("aiming").hidden = !canAim;
  $("confirmation").showModal();
}

$("wanted").addEventListener("input", ({ target: { value } }) => {
  $("spend").disabled = true;
  aiming(async (signal) => {
    if (!value.trim()) return offerAt(reviewed.query.epsilon, reviewed.explanation);
    const error = Number(positiveIn(value, "The wanted error", "50"));
    const explanation = await explain({ sql: reviewed.query.sql, error }, signal);
    offerAt(explanation.epsilon, explanation);
  });
});
$("spend").addEventListener("click", () => {
  const asked = offered;
  offered = null;
  $("confirmation").close();
  if (asked) send(asked);
});
$("decline").addEventListener("click", () => $("confirmation").close());
