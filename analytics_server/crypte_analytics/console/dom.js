// Every node is made here, from text. No markup is ever parsed, so no name or value can be any.

export const $ = (id) => document.getElementById(id);

export function html(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false) node.setAttribute(name, value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** A user's text, kept from reordering the words around it. */
export const quoted = (text) => html("bdi", {}, String(text));

/** Options are numbered, so that a value keeps its type. */
export function setOptions(select, labels) {
  return fill(
    select,
    labels.map((label, index) => html("option", { value: index }, label)),
  );
}

const SIX_DIGITS = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 6,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

export const number = (value) => SIX_DIGITS.format(value);

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function moment(text) {
  return new Date(text).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** A list that shows its items a page at a time. */
export function paged(list, items, render, size) {
  let shown = 0;
  const more = html("button", { type: "button", click: extendAndFocus });
  function extend() {
    list.append(...items.slice(shown, (shown += size)).map(render));
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${number(items.length - shown)} left)`;
  }
  function extendAndFocus() {
    extend();
    const first = list.children[shown - size];
    first.tabIndex = -1;
    if (more.hidden) first.focus();
  }
  extend();
  return more;
}

/** Runs work of which only the newest counts, and shows its failure in `place`. */
export function newestOnly(place) {
  let running = new AbortController();
  return async (work) => {
    running.abort();
    const { signal } = (running = new AbortController());
    try {
      await work(signal);
      if (!signal.aborted) place.textContent = "";
    } catch (error) {
      if (!signal.aborted) place.textContent = error.message;
    }
  };
}
