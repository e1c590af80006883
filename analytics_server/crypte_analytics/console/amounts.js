// Decimal numbers as text, which keeps them exact.

const DECIMAL = /^-?(\d+\.?\d*|\.\d+)(e-?\d+)?$/i;
const MAY_BE_THOUSANDS = /^-?[1-9]\d{0,2},\d{3}$/;
const PLACES = 24;

/** What was typed, with a point for a decimal comma, or null if it is not plainly one number. */
export function decimalIn(typed) {
  const text = typed.trim();
  const pointed = text.replace(",", ".");
  return DECIMAL.test(pointed) && !MAY_BE_THOUSANDS.test(text) ? pointed : null;
}

export function positiveIn(typed, name, example) {
  const decimal = decimalIn(typed);
  if (decimal > 0) return decimal;
  throw new Error(`${name} must be a number above 0, such as ${example}, with no separators.`);
}

/** Of two amounts of budget, the larger first. */
export function difference(larger, smaller) {
  const digits = String(units(larger) - units(smaller)).padStart(PLACES + 1, "0");
  return `${digits.slice(0, -PLACES)}.${digits.slice(-PLACES)}`.replace(/\.?0*$/, "");
}

function units(amount) {
  const [whole, fraction = ""] = amount.split(".");
  return BigInt(whole + fraction.padEnd(PLACES, "0"));
}
