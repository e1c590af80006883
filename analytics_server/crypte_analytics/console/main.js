// Signing in, and joining the parts of the page.

import { openAnswer } from "./answer.js";
import { call, session, user } from "./api.js";
import { offerToFinish } from "./confirmation.js";
import { showDataset } from "./dataset.js";
import { $, fill, html, newestOnly, quoted } from "./dom.js";
import { refreshHistory } from "./history.js";
import { refreshJobs } from "./jobs.js";
import { joinable } from "./joins.js";
import { hideQuestion, showQuestion } from "./question.js";
import { resumeSpending, spending } from "./spending.js";

const BEAT_MS = 2000;

const loadingDataset = newestOnly($("dataset-problem"));
const mayAsk = () => user.role !== "owner";

async function signIn(token) {
  try {
    // A header cannot carry other characters, and no token has them.
    if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token: it has stray characters.");
    Object.assign(user, await call("/tokens/own", { token }));
  } catch (problem) {
    return askForToken(problem.message);
  }
  if (token !== session.get("token")) sessionStorage.clear(); // of whoever had the tab before
  session.set("token", token);
  $("token").value = "";
  fill($("who"), quoted(user.name), user.name !== user.role && ` (${user.role})`);
  $("sign-in").hidden = true;
  $("account").hidden = $("workspace").hidden = false;
  $("history").hidden = !($("for-owners").hidden = mayAsk());
  $("dataset").focus();
  keepInTouch(false);
  await refresh();
  resumeSpending();
}

function askForToken(reason) {
  $("sign-in").hidden = false;
  $("sign-in-problem").textContent = reason;
  $("token").focus();
}

/** So that an idle page, too, learns of a revoked token or of a query that has ended. */
async function keepInTouch(wasCutOff) {
  let isCutOff = false;
  try {
    if (!mayAsk()) await call("/tokens/own");
    const hasOneEnded = mayAsk() && (await refreshJobs());
    if (hasOneEnded || wasCutOff) refresh();
  } catch {
    isCutOff = true;
  }
  setTimeout(keepInTouch, BEAT_MS, isCutOff);
}

function refresh() {
  if (mayAsk()) refreshHistory({ open: openAnswer, finish: offerToFinish });
  return refreshDataset();
}

function refreshDataset() {
  return loadingDataset(async (signal) => {
    const all = await call("/datasets", { signal });
    const info = all.find(({ name }) => name === session.get("dataset")) ?? all[0];
    const option = ({ name }) => html("option", { selected: name === info.name }, name);
    fill($("dataset"), all.map(option));
    if (info) {
      session.set("dataset", info.name);
      const read = (part, { name } = info) => call(`/datasets/${name}/${part}`, { signal });
      const outlined = async (other) => ({ ...other, columns: await read("columns", other) });
      const columns = await read("columns");
      const others = await Promise.all(joinable(info, all).map(outlined));
      if (mayAsk()) showQuestion(info, columns, others);
      showDataset(info, columns, await read("contributors"));
    } else {
      hideQuestion();
      fill($("about"), html("p", {}, "There is no dataset for this token yet."));
    }
    $("about").hidden = false;
  });
}

$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn($("token").value.trim());
});
$("sign-out").addEventListener("click", () => session.end());
$("dataset").addEventListener("input", () => {
  session.set("dataset", $("dataset").value);
  // Until they are the chosen one's.
  $("about").hidden = true;
  hideQuestion();
  refreshDataset();
});
spending.addEventListener("answered", ({ detail: id }) => openAnswer(id));
spending.addEventListener("spent", refresh);
// Others spend too.
document.addEventListener("visibilitychange", () => user.name && !document.hidden && refresh());

if (session.get("token")) signIn(session.get("token"));
else askForToken(session.get("ended") ?? "");
