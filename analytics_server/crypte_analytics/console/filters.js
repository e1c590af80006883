// A filter of the picker: the numbers of a column and a comparison, and a value.

import { decimalIn } from "./amounts.js";
import { html, quoted, setOptions } from "./dom.js";

// The ways to enter a value. A control writes what is entered into its filter.

const oneOf = (list) => ({
  initial: () => 0,
  sql: (column, index) => column[list][index].sql,
  control(column, filter) {
    const labels = column[list].map(({ label }) => label);
    return choice("Value", labels, filter.value, (index) => (filter.value = index));
  },
});
const [VALUE, EDGE] = [oneOf("values"), oneOf("edges")];

const asText = (typed) => `'${typed.replaceAll("'", "''")}'`;

function field(filter, attributes) {
  const input = ({ target }) => (filter.value = target.value);
  return html("input", { ...attributes, value: filter.value, "aria-label": "Value", input });
}

const NUMBER = {
  initial: ({ limits }) => limits[0],
  // Unquoted, 30-49 would be a subtraction.
  sql: (_, typed) => decimalIn(typed) ?? asText(typed),
  fault: ({ name, limits }, typed) =>
    decimalIn(typed) === null &&
    `The filter on ${name} needs one number, such as ${limits[1]}, with no separators. ` +
      "For a range, add two filters: “is at least” and “is at most”.",
  control: (_, filter) => field(filter),
};

const TEXT = { ...NUMBER, sql: (_, typed) => asText(typed.trim()), fault: null };

const DATE = {
  ...TEXT,
  fault: ({ name }, typed) => !typed && `The filter on ${name} needs a whole date.`,
  control: ({ limits: [min, max] }, filter) => field(filter, { type: "date", min, max }),
};

const SEVERAL = {
  initial: () => [],
  sql: ({ values }, ticked) => `(${ticked.map((index) => values[index].sql).join(", ")})`,
  fault: ({ name }, ticked) => !ticked.length && `Tick at least one value of ${name}.`,
  control({ values }, filter) {
    const group = { class: "choices several", role: "group", "aria-label": "Values" };
    const box = ({ label }, index) => checkbox(label, filter.value, index);
    return html("div", group, values.map(box));
  },
};

const NOTHING = { initial: () => null, sql: () => "", control: () => html("span", { hidden: true }) };

function comparisonsOf(column) {
  const { limits, values, edges, numeric, nullable, is_date: isDate, is_period: isPeriod } = column;
  const typed = numeric ? NUMBER : isDate ? DATE : TEXT;
  const single = limits ? typed : VALUE;
  const isReadable = limits || values.length; // all but a joined id
  const offered = [
    [isReadable, "is", "=", single],
    [isReadable, "is not", "<>", single],
    [values.length, "is one of", "IN", SEVERAL],
    [numeric, "is at least", ">=", single],
    [numeric, "is at most", "<=", single],
    [limits && !numeric, "from", ">=", single],
    [limits && !numeric, "up to", "<=", single],
    [edges.length, "from", ">=", EDGE],
    [edges.length, "before", "<", EDGE],
    [isPeriod, "up to", "<=", EDGE],
    [nullable, "is NULL", "IS NULL", NOTHING],
    [nullable, "is not NULL", "IS NOT NULL", NOTHING],
  ];
  return offered.filter(([fits]) => fits).map(([, label, op, entry]) => ({ label, op, entry }));
}

const comparisonOf = (columns, filter) => comparisonsOf(columns[filter.column])[filter.comparison];

export function newFilter(columns, column) {
  const [{ entry }] = comparisonsOf(columns[column]);
  return { column, comparison: 0, value: entry.initial(columns[column]) };
}

export function filterSql(columns, filter) {
  const [column, { op, entry }] = [columns[filter.column], comparisonOf(columns, filter)];
  return `${column.sql} ${op} ${entry.sql(column, filter.value)}`.trim();
}

/** Throws what to mend, if the filters cannot be what the analyst means. */
export function checkFilters(columns, filters) {
  const pinned = new Set();
  for (const filter of filters) {
    const [column, { op, entry }] = [columns[filter.column], comparisonOf(columns, filter)];
    const fault = entry.fault?.(column, filter.value);
    if (fault) throw new Error(fault);
    if (!["=", "IN"].includes(op)) continue;
    if (pinned.has(column)) {
      const mend = column.values.length ? "one filter with “is one of”" : "IN in SQL";
      throw new Error(
        `A row must pass every filter, and has only one ${column.name}. For several, use ${mend}.`,
      );
    }
    pinned.add(column);
  }
}

export function filterControls(columns, filter) {
  const comparison = choice("Comparison", [], 0, (index) => {
    const { entry } = comparisonOf(columns, filter);
    filter.comparison = index;
    const chosen = comparisonOf(columns, filter).entry;
    if (chosen !== entry) filter.value = chosen.initial(columns[filter.column]);
    offerValue();
  });
  const names = columns.map(({ name }) => name);
  const subject = choice("Column", names, filter.column, (index) => {
    Object.assign(filter, newFilter(columns, index));
    offerComparisons();
  });
  let value = html("span", {});

  function offerComparisons() {
    const labels = comparisonsOf(columns[filter.column]).map(({ label }) => label);
    setOptions(comparison, labels).value = filter.comparison;
    offerValue();
  }

  function offerValue() {
    const old = value;
    value = comparisonOf(columns, filter).entry.control(columns[filter.column], filter);
    old.replaceWith(value);
  }

  offerComparisons();
  return [subject, comparison, value];
}

function choice(name, labels, chosen, choose) {
  const input = ({ target }) => choose(Number(target.value));
  const select = setOptions(html("select", { "aria-label": name, input }), labels);
  select.value = chosen;
  return select;
}

/** Keeps `item` in the list `ticked` while it is ticked. */
export function checkbox(label, ticked, item) {
  const input = ({ target }) =>
    target.checked ? ticked.push(item) : ticked.splice(ticked.indexOf(item), 1);
  const box = html("input", { type: "checkbox", checked: ticked.includes(item), input });
  return html("label", {}, box, quoted(label));
}
