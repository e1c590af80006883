// Queries that run unwatched: from a closed tab, a lost connection or a program.

import { call, user } from "./api.js";
import { $ } from "./dom.js";
import { queryEntry } from "./history.js";
import { cancel, ceilingOf, followedId, spending, watch } from "./spending.js";

const entries = new Map();

export async function runningQueries(signal) {
  const jobs = await call("/jobs", { signal });
  return jobs
    .filter(({ query }) => query)
    .map((job) => ({ ...job, query: { ...job.query, id: job.id } }));
}

/** Entries stay in place, so that none loses the focus. Returns whether one has gone. */
export async function refreshJobs() {
  const unwatched = (await runningQueries()).filter(({ id }) => id !== followedId());
  const jobs = new Map(unwatched.map((job) => [`${job.id} ${job.analyst}`, job]));
  const gone = [...entries.keys()].filter((key) => !jobs.has(key));
  for (const key of gone) {
    entries.get(key).remove();
    entries.delete(key);
  }
  for (const [key, job] of jobs) {
    if (!entries.has(key)) entries.set(key, $("unwatched").appendChild(entryOf(job)));
  }
  $("jobs").hidden = !entries.size && !$("jobs-news").textContent;
  return gone.length > 0;
}

function entryOf(job) {
  async function stop() {
    $("jobs-news").textContent = await cancel(job.id, job.analyst).then(
      () => "The query was cancelled. Nothing was charged.",
      (problem) => problem.message,
    );
    $("jobs").hidden = false;
    $("jobs").focus();
  }
  const actions = job.analyst === user.name ? { Watch: () => watch(job) } : {};
  return queryEntry(job, job.started, ceilingOf(job.query), { ...actions, Cancel: stop });
}

spending.addEventListener("spent", () => ($("jobs-news").textContent = ""));
