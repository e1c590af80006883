// SQL from picked columns. The analyst sees that SQL, and it is all that is sent.

import { columnsOf } from "./columns.js";
import { $, fill, html, quoted, setOptions } from "./dom.js";
import { identifier, literal } from "./sql.js";

const EQUALITY = [
  ["is", "="],
  ["is not", "<>"],
];
const ORDER = [
  ["is at least", ">="],
  ["is at most", "<="],
];
const NULLS = [
  ["is NULL", "IS NULL"],
  ["is not NULL", "IS NOT NULL"],
];

let dataset, columns, measures, groups, filters;
let filtersMade = 0;

export function resetPicker(info) {
  [dataset, columns, groups, filters] = [info.name, columnsOf(info.schema), new Set(), new Set()];
  const each = (among, label, aggregate) =>
    among.map(({ name }) => [`${label} ${name}`, aggregate(identifier(name))]);
  const [numbers, slotted] = ["numeric", "values"].map((kind) => columns.filter((c) => c[kind]));
  measures = [
    ["Number of rows", "COUNT(*)"],
    ...each(numbers, "Mean of", (name) => `AVG(${name})`),
    ...each(numbers, "Median of", (name) => `MEDIAN(${name})`),
    ...each(numbers, "Sum of", (name) => `SUM(${name})`),
    ...each(slotted, "Different values of", (name) => `COUNT(DISTINCT ${name})`),
  ];
  setOptions(
    $("measure"),
    measures.map(([label]) => label),
  );
  fill($("groups"), slotted.map(groupChoice));
  fill($("filters"));
}

export function pickedSql() {
  const keys = [...groups].map(identifier);
  const tests = [...filters].map((test) => test());
  return [
    `SELECT ${[...keys, measures[$("measure").value][1]].join(", ")} FROM ${identifier(dataset)}`,
    tests.length ? `\nWHERE ${tests.join(" AND ")}` : "",
    keys.length ? `\nGROUP BY ${keys.join(", ")}` : "",
  ].join("");
}

function groupChoice({ name }) {
  const input = ({ target }) => (target.checked ? groups.add(name) : groups.delete(name));
  return html("label", {}, html("input", { type: "checkbox", input }), quoted(name));
}

function addFilter() {
  const subject = html("select", { "aria-label": "Column", input: offerTests });
  const comparison = html("select", { "aria-label": "Comparison", input: hideNeedlessValue });
  const remove = html("button", { type: "button", click: removeFilter }, "Remove");
  let value = html("select", {});
  const group = { class: "row filter", role: "group", "aria-label": `Filter ${++filtersMade}` };
  const row = html("div", group, subject, comparison, value, remove);
  let column, tests;

  function offerTests() {
    column = columns[subject.value];
    tests = [...EQUALITY, ...(column.numeric ? ORDER : []), ...(column.nullable ? NULLS : [])];
    setOptions(
      comparison,
      tests.map(([label]) => label),
    );
    const entry = { type: "number", step: "any", value: column.limits?.[0], "aria-label": "Value" };
    const offered = column.limits
      ? html("input", entry)
      : setOptions(html("select", { "aria-label": "Value" }), column.values.map(String));
    value.replaceWith(offered);
    value = offered;
  }

  function hideNeedlessValue() {
    value.hidden = NULLS.includes(tests[comparison.value]);
  }

  function test() {
    const constant = column.limits ? value.value : literal(column.values[value.value]);
    const words = [
      identifier(column.name),
      tests[comparison.value][1],
      value.hidden ? "" : constant,
    ];
    return words.join(" ").trim();
  }

  function removeFilter() {
    filters.delete(test);
    row.remove();
    $("add-filter").focus();
    changed();
  }

  setOptions(
    subject,
    columns.map(({ name }) => name),
  );
  offerTests();
  filters.add(test);
  $("filters").append(row);
  subject.focus();
  changed();
}

const changed = () => $("picker").dispatchEvent(new Event("input", { bubbles: true }));

$("add-filter").addEventListener("click", addFilter);
