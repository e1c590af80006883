// The public HTTP API. The token lasts as long as the tab, and travels in a header only.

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

export const session = {
  get: (key) => JSON.parse(sessionStorage.getItem(key)),
  set: (key, value) => sessionStorage.setItem(key, JSON.stringify(value)),
  end() {
    sessionStorage.clear();
    location.reload();
  },
};

async function request(path, { method = "GET", body, signal, token = session.get("token") }) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const options = { method, headers, signal, body: JSON.stringify(body), cache: "no-store" };
  let response, content;
  try {
    response = await fetch(`v1${path}`, options);
    content = await response.arrayBuffer();
  } catch {
    throw new Problem(0, "", "The Analytics Server cannot be reached.");
  }
  signal?.throwIfAborted();
  if (response.ok) return content;
  if (response.headers.get("Content-Type") !== "application/problem+json") {
    throw new Problem(response.status, "", `The server replied with status ${response.status}.`);
  }
  const { type, detail } = parsed(content);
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
