// A plan in words, for an answer that was not asked for in SQL.

import { identifier, literal } from "./sql.js";

export function inWords(plan) {
  const shown = plan.outputs.filter(({ hidden, term }) => !hidden && !(term.kind in UNSAID));
  const order = plan.order_by.map((each) => each.output + (each.descending ? " descending" : ""));
  const lines = [
    plan.pick && PICKS[plan.pick.kind](plan.pick),
    ...shown.map(({ name, term }) => `${name}: ${termOf(term)}`),
    isTest(plan.where) && `among rows where ${conditionOf(plan.where)}`,
    plan.by.length && `for each ${plan.by.map(groupingOf).join(", ")}`,
    isTest(plan.having) && `shown only if ${conditionOf(plan.having)}`,
    order.length && `ordered by ${order.join(", ")}`,
    plan.offset && `skipping ${plan.offset}`,
    plan.limit !== null && `the first ${plan.limit}`,
  ];
  return lines.filter(Boolean).join("\n");
}

const UNSAID = { key: true, winner: true };

const PICKS = {
  top_groups: ({ k }) => `the ${k} groups with the largest noisy counts`,
  best_counts: ({ k }) => `the ${k} candidates with the largest noisy counts`,
  best_score: () => "the candidate with the best noisy score",
  near_quantile: ({ column, fraction }) =>
    `a noisy value near the ${fraction} quantile of ${identifier(column)}`,
  stable_counts: () => "noisy counts, without the groups that fall below a threshold",
  above_threshold: ({ threshold }) => `whether a noisy count reaches ${threshold}`,
};

const TERMS = {
  count: () => "the number of rows",
  share: ({ test }) => `the share of rows where ${conditionOf(test)}`,
  moment: ({ statistic, column }) => `${statistic.toUpperCase()}(${identifier(column)})`,
  quantile: ({ fraction, column }) => `the ${fraction} quantile of ${identifier(column)}`,
  count_groups: ({ of, at_least: least, at_most: most }) =>
    `how many values of ${of.map(identifier).join(", ")} have ` +
    `${most === null ? `${least} or more` : `${least} to ${most}`} rows`,
  key: ({ name }) => identifier(name),
  rolled_up: ({ name }) => `GROUPING(${identifier(name)})`,
  number: ({ value }) => value,
  arithmetic: ({ left, op, right }) => `(${termOf(left)} ${op} ${termOf(right)})`,
  absolute: ({ term }) => `ABS(${termOf(term)})`,
  rounded: ({ term, digits }) => `ROUND(${termOf(term)}, ${digits})`,
  total: ({ term, within }) =>
    `the total of ${termOf(term)} over ${within.map((name) => `each ${name}`).join(", ") || "all"}`,
  running: ({ term, descending }) =>
    `the running total of ${termOf(term)}${descending ? ", downwards" : ""}`,
};

function termOf(term) {
  const only = term.only && isTest(term.only) ? ` [where ${conditionOf(term.only)}]` : "";
  return TERMS[term.kind](term) + only;
}

const isTest = ({ op, terms }) => op !== "and" || terms.length > 0;

function conditionOf({ op, term, terms, column, value, values, pattern }) {
  if (op === "not") return `NOT (${conditionOf(term)})`;
  if (terms?.length === 0) return literal(op === "and");
  if (terms) return `(${terms.map(conditionOf).join(` ${op.toUpperCase()} `)})`;
  if (op === "is_null") return `${identifier(column)} IS NULL`;
  if (op === "in") return `${identifier(column)} IN (${values.map(literal).join(", ")})`;
  return `${identifier(column)} ${op.toUpperCase()} ${literal(pattern ?? value)}`;
}

function groupingOf(grouping) {
  if (typeof grouping === "string") return identifier(grouping);
  const { name, column, unit, cases } = grouping;
  const how = cases
    ? cases.map(({ when, then }) => `${literal(then)} if ${conditionOf(when)}`).join(", else ")
    : `stretches of ${unit} steps of ${identifier(column)}`;
  return `${identifier(name)} (${how})`;
}
