// Signing in, and joining the parts of the page.

import { openAnswer } from "./answer.js";
import { call, session } from "./api.js";
import { showDataset } from "./dataset.js";
import { $, fill, html, newestOnly, quoted } from "./dom.js";
import { refreshHistory } from "./history.js";
import { refreshPreview, resetQuestion } from "./question.js";
import { offerToFinish, resumeSpending, spending } from "./spending.js";

const loadingDataset = newestOnly($("dataset-problem"));
let user, questionFor;

async function signIn(token) {
  try {
    // A header cannot carry other characters, and no token has them.
    if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token: it has stray characters.");
    user = await call("/tokens/own", { token });
  } catch (problem) {
    $("sign-in").hidden = false;
    $("sign-in-problem").textContent = problem.message;
    return $("token").focus();
  }
  if (token !== session.get("token")) sessionStorage.clear(); // of whoever had the tab before
  session.set("token", token);
  $("token").value = "";
  fill($("who"), quoted(user.name), user.name !== user.role && ` (${user.role})`);
  $("sign-in").hidden = true;
  $("account").hidden = $("workspace").hidden = false;
  $("for-owners").hidden = !($("history").hidden = user.role === "owner");
  $("dataset").focus();
  await refresh();
  resumeSpending();
}

function refresh() {
  if (user.role !== "owner") refreshHistory(user, { open: openAnswer, finish: offerToFinish });
  return refreshDataset();
}

function refreshDataset() {
  return loadingDataset(async (signal) => {
    const all = await call("/datasets", { signal });
    const info = all.find(({ name }) => name === session.get("dataset")) ?? all[0];
    const option = ({ name }) => html("option", { selected: name === info.name }, name);
    fill($("dataset"), all.map(option));
    $("question").hidden = !info || user.role === "owner";
    if (!info) return fill($("about"), html("p", {}, "There is no dataset for this token yet."));
    if (!$("question").hidden) {
      if (questionFor === info.id) refreshPreview();
      else resetQuestion(info);
      questionFor = info.id;
    }
    showDataset(info, await call(`/datasets/${info.name}/contributors`, { signal }), user);
    $("about").hidden = false;
  });
}

$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn($("token").value.trim());
});
$("sign-out").addEventListener("click", session.end);
$("dataset").addEventListener("input", () => {
  session.set("dataset", $("dataset").value);
  $("about").hidden = true; // until it is the chosen one's
  refreshDataset();
});
spending.addEventListener("answered", ({ detail: id }) => openAnswer(id));
spending.addEventListener("spent", refresh);
// Others spend too.
document.addEventListener("visibilitychange", () => user && !document.hidden && refresh());

if (session.get("token")) {
  signIn(session.get("token"));
} else {
  $("sign-in").hidden = false;
  $("token").focus();
}
