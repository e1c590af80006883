// What a question would cost, and how good its answer would be. Finding out is free.

import { difference } from "./amounts.js";
import { call } from "./api.js";
import { counted, html, number, quoted } from "./dom.js";

const PAUSE_MS = 150;
const SOURCES = { totals: "the totals", cache: "cached cells", scan: "a scan of the rows" };

/** After a pause, in which the analyst may type on. */
export async function explain(body, signal) {
  await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  signal.throwIfAborted();
  return call("/explain", { method: "POST", body, signal });
}

const planOf = ({ plans }) => Object.values(plans.tables)[0].plan;

export const datasetOf = (explanation) => planOf(explanation).dataset;

export const joinedOf = (explanation) => planOf(explanation).join?.dataset;

export const isFree = ({ epsilon }) => epsilon === "0";

export function forecast(explanation) {
  const { epsilon, remaining, affordable, errors, payers, refusal, notes = [] } = explanation;
  const expected = ({ output, error }) =>
    fact(
      ["Expected error of ", quoted(output)],
      error === null ? "unbounded" : `± ${number(Number(error.toPrecision(3)))}`,
    );
  const price = areSeveral(explanation) ? "Cost to each period" : "Cost";
  const facts = [
    fact(price, isFree(explanation) ? "Free" : epsilon),
    affordable && !isFree(explanation) && leftAfterwards(explanation),
    errors.map(expected),
  ];
  const joined = joinedOf(explanation);
  const shortfall =
    ((payers || joined) && refusal) ||
    `You do not have that much left: you can spend at most ${remaining}.`;
  return [
    html("dl", { class: "facts" }, facts),
    !affordable && html("p", { class: "problem" }, shortfall),
    payers && html("p", {}, whoPays(explanation)),
    joined && !isFree(explanation) && html("p", {}, bothPay(explanation)),
    explanation.linking && html("p", {}, linkingOf(explanation)),
    notes.map((note) => html("p", { class: "notice" }, note)),
    !isFree(explanation) && html("p", { class: "hint" }, basisOf(explanation)),
  ];
}

const areSeveral = ({ payers, periods }) => payers && periods.length > 1;

const bothPay = (explanation) =>
  `Both ${datasetOf(explanation)} and ${joinedOf(explanation)} pay epsilon ${explanation.epsilon}.`;

const linkingOf = ({ linking }) =>
  `First the servers link people, for about ${number(Number((linking / 1e6).toPrecision(2)))} MB ` +
  "between them. That is done once, and takes no epsilon.";

function leftAfterwards(explanation) {
  const { epsilon, remaining, payers, periods } = explanation;
  if (joinedOf(explanation))
    return fact("Left afterwards in the tightest budget", difference(remaining, epsilon));
  if (!payers) return fact("Left afterwards", difference(remaining, epsilon));
  const { tightest, lifetime_epsilon: cost, lifetime_remaining: lifetime } = payers;
  const where = `${tightest}${periods.length > 1 ? ", the tightest" : ""}`;
  return [
    fact(`Left afterwards in ${where}`, difference(payers.remaining, epsilon)),
    lifetime && fact("Left of the lifetime budget", difference(lifetime, cost)),
  ];
}

function whoPays(explanation) {
  const { wording, lifetime_epsilon: cost } = explanation.payers;
  if (!areSeveral(explanation)) return `It is charged to ${wording}.`;
  return `It is charged to each of ${wording}. For someone who is in all of them, that is epsilon ${cost}.`;
}

const fact = (name, value) => html("div", {}, html("dt", {}, name), html("dd", {}, value));

function basisOf(explanation) {
  const { source, errors, dataset_rows: rows } = explanation;
  const meaning = errors.length
    ? "An error is half of a 95% interval. For all but counts and sums, it assumes evenly spread rows."
    : "A choice has no interval.";
  return `From ${SOURCES[source]}, over ${counted(rows, "row")} of ${datasetOf(explanation)}. ${meaning}`;
}
