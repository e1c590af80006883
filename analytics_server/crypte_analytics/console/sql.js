// Showing SQL.

import { html, quoted } from "./dom.js";

/** Right-to-left names must not swap the sides of a comparison. */
export function listing(sql) {
  const runs = sql.split(/("[^"]*"|'[^']*')/);
  const isolated = (run, index) => (index % 2 ? quoted(run) : run);
  return html("pre", {}, runs.map(isolated));
}
