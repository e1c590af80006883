// SQL from picked columns. The analyst sees that SQL, and it is all that is sent.

import { $, fill, html, setOptions } from "./dom.js";
import { checkbox, checkFilters, filterControls, filterSql, newFilter } from "./filters.js";

let dataset, sources, source, columns, measures, picks;
let filtersMade = 0;

export const noPicks = () => ({ join: "", measure: 0, groups: [], filters: [] });

/** Shows `kept`, and from then on writes into it what is picked. */
export function showPicker(name, offered, kept) {
  [dataset, sources, picks] = [name, offered, kept];
  source = sources.find(({ join }) => join === picks.join) ?? sources[0];
  columns = source.columns;
  $("joining").hidden = sources.length === 1;
  const joins = sources.map(({ label }) => label);
  setOptions($("join"), joins).value = sources.indexOf(source);
  const each = (among, label, aggregate) =>
    among.map(({ name, sql }) => [`${label} ${name}`, aggregate(sql)]);
  const numbers = columns.filter(({ numeric }) => numeric);
  const listed = columns.filter(({ values }) => values.length);
  measures = [
    ["Number of rows", "COUNT(*)"],
    ...(source.id ? [["Distinct people", `COUNT(DISTINCT ${source.id})`]] : []),
    ...each(numbers, "Mean of", (column) => `AVG(${column})`),
    ...each(numbers, "Median of", (column) => `MEDIAN(${column})`),
    ...each(numbers, "Sum of", (column) => `SUM(${column})`),
    ...each(listed, "Different values of", (column) => `COUNT(DISTINCT ${column})`),
  ];
  const labels = measures.map(([label]) => label);
  setOptions($("measure"), labels).value = picks.measure;
  const groupChoice = ({ name, sql }) => checkbox(name, picks.groups, sql);
  fill($("groups"), listed.map(groupChoice));
  fill($("filters"), picks.filters.map(filterRow));
}

export function pickedSql() {
  const { measure, groups, filters } = picks;
  const tests = filters.map((filter) => filterSql(columns, filter));
  return [
    `SELECT ${[...groups, measures[measure][1]].join(", ")} FROM "${dataset}"`,
    source.join,
    tests.length ? `\nWHERE ${tests.join(" AND ")}` : "",
    groups.length ? `\nGROUP BY ${groups.join(", ")}` : "",
  ].join("");
}

export const checkPicks = () => checkFilters(columns, picks.filters);

function filterRow(filter) {
  const remove = html("button", { type: "button", click: removeFilter }, "Remove");
  const group = { class: "row filter", role: "group", "aria-label": `Filter ${++filtersMade}` };
  const row = html("div", group, filterControls(columns, filter), remove);

  function removeFilter() {
    picks.filters.splice(picks.filters.indexOf(filter), 1);
    row.remove();
    $("add-filter").focus();
    changed();
  }

  return row;
}

const changed = () => $("picker").dispatchEvent(new Event("input", { bubbles: true }));

$("join").addEventListener("input", ({ target }) => {
  // The other picks are of the columns that were on offer.
  showPicker(dataset, sources, Object.assign(picks, noPicks(), { join: sources[target.value].join }));
});
$("measure").addEventListener("input", ({ target }) => (picks.measure = Number(target.value)));
$("add-filter").addEventListener("click", () => {
  const unused = columns.findIndex((_, index) => picks.filters.every((f) => f.column !== index));
  const filter = newFilter(columns, Math.max(unused, 0));
  picks.filters.push(filter);
  $("filters").appendChild(filterRow(filter)).firstChild.focus();
  changed();
});
