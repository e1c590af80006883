// A table's numbers, which can be sorted and searched. Its total stays in view.

import { fill, html, number, quoted } from "./dom.js";

const FIRST_ROWS = 50;
const FEWEST_SEARCHED = 20;
const COLLATOR = new Intl.Collator("en", { numeric: true });

export function numbers({ headings, rows, total }, level) {
  const [body, status, more] = [html("tbody", {}), html("span", { role: "status" }), html("p", {})];
  const search = html("input", { type: "search", input: refresh });
  const row = (cells) => html("tr", {}, headings.map((each, n) => cellsOf(cells[n], each)));
  const groups = rows.filter((_, index) => index !== total);
  let sorted = groups;

  function refresh() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = sorted.filter((cells) => words.every((word) => textOf(cells).includes(word)));
    status.textContent = search.value && `${number(found.length)} of ${number(groups.length)} rows`;
    fill(more, firstOrAll(fill(body), found, row, FIRST_ROWS, "rows"));
  }

  function sort(head, index) {
    const direction = head.ariaSort === "ascending" ? -1 : 1;
    for (const each of head.parentNode.children) each.ariaSort = null;
    head.ariaSort = direction > 0 ? "ascending" : "descending";
    sorted = groups.toSorted((a, b) => compare(a, b, index, direction));
    refresh();
  }

  const heads = headings.map(({ name, is_number: isNumber, interval_names: interval }, index) => {
    const button = html("button", { type: "button", click: () => sort(head, index) }, quoted(name));
    const head = html("th", { scope: "col", class: isNumber && "number" }, button);
    return [head, interval.length > 0 && html("th", { scope: "col" }, `${level} interval`)];
  });
  const last = total !== null && html("tbody", { class: "total" }, row(rows[total]));
  const table = html("table", {}, html("thead", {}, html("tr", {}, heads)), body, last);
  refresh();
  return [
    groups.length >= FEWEST_SEARCHED &&
      html("p", { class: "row" }, html("label", { class: "row" }, "Search rows", search), status),
    scrolling("The numbers", table),
    more,
  ];
}

export const scrolling = (name, content) =>
  html("div", { class: "scrolling", role: "region", tabindex: 0, "aria-label": name }, content);

/** Adds the first items to `list`. If there are more, it returns a button that adds them all. */
export function firstOrAll(list, items, render, first, noun) {
  const add = (some) => some.forEach((item) => list.append(render(item)));
  function addTheRest({ currentTarget: button }) {
    add(items.slice(first));
    list.children[first].tabIndex = -1;
    list.children[first].focus();
    button.remove();
  }
  add(items.slice(0, first));
  const words = `Show all ${number(items.length)} ${noun}`;
  return items.length > first && html("button", { type: "button", click: addTheRest }, words);
}

const textOf = (cells) => cells.map((cell) => cell.text.toLowerCase()).join("\n");

const isSubtotal = (cells) => cells.some((cell) => cell.role === "total");

/** In either direction, subtotals come after the groups, and NULL after the values. */
function compare(rowA, rowB, index, direction) {
  const [a, b] = [rowA[index], rowB[index]];
  return (
    isSubtotal(rowA) - isSubtotal(rowB) ||
    (a.role !== "value") - (b.role !== "value") ||
    direction * (a.rank === null ? COLLATOR.compare(a.text, b.text) : a.rank - b.rank)
  );
}

/** In italics, NULL cannot be taken for a value of that spelling. */
function cellsOf({ text, role, interval, swamped }, heading) {
  const label = role === "value" ? quoted(text) : html("i", {}, text);
  const flag = swamped && [" ", html("span", { class: "flag" }, "swamped")];
  return [
    html("td", { class: heading.is_number && "number" }, label),
    heading.interval_names.length > 0 && html("td", { class: "interval" }, interval, flag),
  ];
}
