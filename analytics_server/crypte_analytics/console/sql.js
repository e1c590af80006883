// Writing and showing SQL, in which a name or a value stays one.

import { html, quoted } from "./dom.js";

export const identifier = (name) => `"${name.replaceAll('"', '""')}"`;

export const literal = (value) =>
  typeof value === "string" ? `'${value.replaceAll("'", "''")}'` : String(value).toUpperCase();

/** Right-to-left names must not swap the sides of a comparison. */
export function listing(sql) {
  const runs = sql.split(/("[^"]*"|'[^']*')/);
  const isolated = (run, index) => (index % 2 ? quoted(run) : run);
  return html("pre", {}, runs.map(isolated));
}
