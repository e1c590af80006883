// The public HTTP API. The token lasts as long as the tab, and travels in a header only.

import { $ } from "./dom.js";

const SLOW_MS = 5000;
const PATIENCE_MINUTES = 2;

export class Problem extends Error {
  constructor(status, type, detail) {
    super(detail);
    this.status = status;
    this.kind = type.replace("urn:crypte:problem:", "");
  }

  /** Whether the request may have had its effect all the same. */
  get leavesDoubt() {
    return this.status === 0 || this.status >= 500;
  }
}

/** The name and role of who has signed in. */
export const user = {};

let hasEnded = false;

export const session = {
  get: (key) => JSON.parse(sessionStorage.getItem(key)),
  set: (key, value) => hasEnded || sessionStorage.setItem(key, JSON.stringify(value)),
  end(reason) {
    sessionStorage.clear();
    if (reason) session.set("ended", reason);
    hasEnded = true;
    document.body.hidden = true; // the new page may be slow to come
    location.reload();
  },
};

const overdue = new Set();

/** Says so, above all else on the page, while a reply is slow to come. */
async function awaited(reply) {
  const timer = setTimeout(() => {
    overdue.add(reply);
    $("waiting").showPopover();
  }, SLOW_MS);
  try {
    return await reply;
  } finally {
    clearTimeout(timer);
    if (overdue.delete(reply) && !overdue.size) $("waiting").hidePopover();
  }
}

async function exchange(url, options) {
  const deadline = AbortSignal.timeout(PATIENCE_MINUTES * 60_000);
  const signal = AbortSignal.any([deadline, options.signal ?? deadline]);
  try {
    const response = await fetch(url, { ...options, signal });
    return [response, await response.arrayBuffer()];
  } catch {
    const cause = deadline.aborted
      ? `has not replied in ${PATIENCE_MINUTES} minutes`
      : "cannot be reached";
    throw new Problem(0, "", `The Analytics Server ${cause}.`);
  }
}

async function request(path, { method = "GET", body, signal, token = session.get("token") }) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const options = { method, headers, signal, body: JSON.stringify(body), cache: "no-store" };
  const [response, content] = await awaited(exchange(`v1${path}`, options));
  signal?.throwIfAborted();
  if (response.ok) return content;
  if (response.headers.get("Content-Type") !== "application/problem+json") {
    throw new Problem(response.status, "", `The server replied with status ${response.status}.`);
  }
  const { type, detail } = parsed(content);
  if (response.status === 401 && token === session.get("token")) {
    session.end(`You were signed out. ${detail}`);
  }
  throw new Problem(response.status, type, detail);
}

/** A sum can be too large for a double, and must keep its digits. */
function parsed(content) {
  return JSON.parse(new TextDecoder().decode(content) || "null", (_, value, context) =>
    typeof value === "number" &&
    Math.abs(value) > Number.MAX_SAFE_INTEGER &&
    /^-?\d+$/.test(context?.source)
      ? BigInt(context.source)
      : value,
  );
}

export async function call(path, options = {}) {
  return parsed(await request(path, options));
}

export async function download(path, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([await request(path, {})], { type: "text/csv" }));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
