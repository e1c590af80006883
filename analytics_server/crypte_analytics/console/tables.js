// An answer's grids, with each noisy value and its interval in one cell.

import { html, number, quoted } from "./dom.js";

const INTERVAL_COLUMNS = 3; // low, high and swamped

/** The answer must have its evidence, intervals and subtotal flags. */
export function tablesOf(answer) {
  const { plans, sql } = answer.evidence;
  return Object.entries(plans.tables).map(([name, { plan }]) => {
    const grid = answer.tables ? answer.tables[name] : answer;
    const outputs = plan.outputs.filter((output) => !output.hidden);
    const rolled = plan.by.slice(plan.by.length - plan.rollup).map((each) => each.name ?? each);
    const flags = grid.columns.length - rolled.length;
    const places = [...outputs.map((output) => grid.columns.indexOf(output.name)), flags];
    const columns = outputs.map(({ name, term }, index) => ({
      name,
      place: places[index],
      noisy: places[index + 1] - places[index] > INTERVAL_COLUMNS,
      isKey: term.kind === "key",
      flag: term.kind === "key" && rolled.includes(term.name) && flags + rolled.indexOf(term.name),
    }));
    const rows = grid.rows.map((row) => columns.map((column) => cell(row, column)));
    return { name, asked: Object.hasOwn(sql, name) ? sql[name] : "", columns, rows };
  });
}

function cell(row, { place, noisy, flag }) {
  const [value, low, high, swamped] = row.slice(place);
  const absent = flag && row[flag] ? "All" : "NULL";
  const label = value === null ? absent : noisy ? number(value) : String(value);
  return noisy ? { value, label, low, high, swamped } : { value, label };
}

/** In italics, NULL cannot be taken for a value of that spelling. */
export const labelOf = ({ value, label }) =>
  value === null ? html("i", {}, label) : quoted(label);
