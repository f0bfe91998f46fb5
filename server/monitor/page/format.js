// Numbers as text.

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return `${Number(value.toPrecision(3))}${units[unit]}`;
}

export const count = (value) => value.toLocaleString("en-US");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const short = (value) => scaled(value, 1000, ["", " k", " M", " G", " T", " P"]);
export const bytes = (value) => scaled(value, 1024, [" B", " KiB", " MiB", " GiB", " TiB", " PiB"]);

export function duration(seconds) {
  for (const [length, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * length) return `${Math.floor(seconds / length)} ${unit}`;
  }
  return `${Math.floor(seconds)} s`;
}

// A whole number in full, and any other to this many digits.
export function number(value, digits = 6) {
  if (Number.isNaN(value)) return "NaN";
  const size = Math.abs(value);
  const sign = value < 0 ? "\u2212" : "";
  if (size === Infinity) return `${sign}\u221e`;
  if (Number.isSafeInteger(size)) return sign + (size < 1e4 ? size : count(size));
  const rounded = Number(size.toPrecision(digits));
  if (size < 1e-4 || size >= 1e15) return sign + rounded.toExponential();
  if (size < 1e4) return sign + rounded;
  return sign + rounded.toLocaleString("en-US", { maximumFractionDigits: 12 });
}

export const clipped = (text, length) =>
  text.length > length ? `${[...text].slice(0, length - 1).join("")}\u2026` : text;
