// A scale has `at`, from a value to a pixel, and `ticks`: {value}, with a `text` if it is a major
// one, and then perhaps a `power` of ten to follow the text.

import { number } from "./format.js";

function linearTicks(low, high, wanted, whole) {
  const rough = Math.max(high / wanted - low / wanted, whole ? 1 : 0);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const lead = [1, 2, 5, 10].find((one) => one * decade >= rough);
  const parts = whole && lead * decade < 5 ? lead * decade : lead === 2 ? 4 : 5;
  const minor = (lead * decade) / parts;
  const size = Math.max(Math.abs(low), Math.abs(high));
  const ticks = [];
  const first = Math.ceil(low / minor - 1e-9);
  // The count is bounded for ranges that are narrower than doubles resolve.
  for (let n = 0; n < 6 * (wanted + 1) && first + n <= high / minor + 1e-9; n++) {
    const value = Number(((first + n) * minor).toPrecision(15));
    const brief = size >= 1e7 && rough > size / 1e3 && value !== 0;
    const text = brief ? value.toExponential().replace("+", "") : number(value, 15);
    ticks.push((first + n) % parts === 0 ? { value, text } : { value });
  }
  return ticks;
}

// `spacing` is the least distance of major ticks, in pixels. `low` may be above `high`.
export function linearScale(low, high, from, to, spacing, whole = false) {
  const wanted = Math.max(Math.abs(to - from) / spacing, 2);
  return {
    // Halved, so that the widest range has a finite width.
    at: (value) => from + ((value / 2 - low / 2) / (high / 2 - low / 2)) * (to - from),
    ticks: linearTicks(Math.min(low, high), Math.max(low, high), wanted, whole),
  };
}

export function logScale(low, high, from, to, spacing) {
  const powers = linearScale(Math.log10(low), Math.log10(high), from, to, spacing);
  const at = (value) => powers.at(Math.log10(Math.max(value, 0)));
  const [least, most] = [Math.min(low, high), Math.max(low, high)];
  const decades = Math.log10(most) - Math.log10(least);
  if (decades < 1) return { at, ticks: linearScale(low, high, from, to, 1.5 * spacing).ticks };
  const every = Math.ceil((decades * spacing) / 2 / Math.abs(to - from));
  const ticks = [];
  for (let power = Math.floor(Math.log10(least)); power <= Math.log10(most) + 1e-9; power++) {
    const value = Number(`1e${power}`);
    ticks.push(power % every === 0 ? { value, text: "10", power: number(power) } : { value });
    for (let digit = 2; digit < 10 && every === 1; digit++) {
      const text = decades < 2 && (digit === 2 || digit === 5) ? number(digit * value) : undefined;
      ticks.push({ value: digit * value, text });
    }
  }
  const within = ({ value }) => value >= least * (1 - 1e-9) && value <= most * (1 + 1e-9);
  return { at, ticks: ticks.filter(within) };
}
