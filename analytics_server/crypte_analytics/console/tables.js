// An answer's grids, with each noisy value and its interval in one cell.

import { number } from "./dom.js";

const INTERVAL_COLUMNS = 3; // low, high and swamped

export function tablesOf(answer) {
  const { plans, sql, schema } = answer.evidence;
  return Object.entries(plans.tables).map(([name, { plan }]) => {
    const grid = answer.tables ? answer.tables[name] : answer;
    const outputs = plan.outputs.filter((output) => !output.hidden);
    const places = outputs.map((output) => grid.columns.indexOf(output.name));
    const columns = outputs.map(({ name, term }, index) => ({
      name,
      place: places[index],
      noisy: (places[index + 1] ?? grid.columns.length) - places[index] > INTERVAL_COLUMNS,
      isKey: term.kind === "key",
      nullLabel: nullLabel(term, plan, schema),
    }));
    const rows = grid.rows.map((row) => columns.map((column) => cell(row, column)));
    return { name, sql: Object.hasOwn(sql, name) && sql[name], columns, rows };
  });
}

function cell(row, { place, noisy, nullLabel }) {
  const [value, low, high, swamped] = row.slice(place);
  const label = value === null ? nullLabel : noisy ? number(value) : String(value);
  return noisy ? { value, label, low, high, swamped } : { value, label };
}

/** A subtotal has NULL for what it sums over, and so has a group of missing values. */
function nullLabel(term, { by, rollup }, schema) {
  const rolled = by.slice(by.length - rollup);
  const grouping = term.kind === "key" && rolled.find((each) => (each.name ?? each) === term.name);
  if (!grouping) return "NULL";
  return schema.columns[grouping]?.missing === null ? "All" : "NULL or all";
}
