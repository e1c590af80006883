// A schema's columns, as the console shows and offers them.

const inSteps = (low, count) => Array.from({ length: count }, (_, step) => low + step);

/** Each has `values` unless it is a wide number, and `limits` if it is a range or one of those. */
export function columnsOf(schema) {
  return Object.entries(schema.columns).map(([name, declared]) => {
    const values = valuesOf(declared);
    return {
      name,
      values,
      description: declared.description,
      limits: declared.range ?? declared.bounds,
      nullable: declared.missing !== null,
      numeric: !values || typeof values[0] === "number",
    };
  });
}

function valuesOf({ values, other, boolean, range, bins, names }) {
  if (values) return other === null || values.includes(other) ? values : [...values, other];
  if (boolean) return [false, true];
  if (range) return inSteps(range[0], range[1] - range[0] + 1);
  if (bins) return names ?? bins.slice(1).map((high, index) => `[${bins[index]}, ${high})`);
  return undefined;
}
