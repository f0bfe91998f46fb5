// Turns the coordinator's answer into bins, and lays them out from left to right.

import { counted, number } from "./format.js";
import { linearScale, logScale } from "./scales.js";

const FLOW_WIDTH = 30;
const FLOW_GAP = 8;

// `value` is null for a mean of nothing, and `error` where it is not known.
const bin = ([value, error], name) =>
  ({ name, error, value: value === null ? null : Number(value) });

// Null for an axis with edges.
export function labelsOf(plot) {
  if (plot.edges) return null;
  if (plot.axis === undefined) return ["total"];
  const { labels, size } = plot.axes[plot.axis];
  if (size === labels.length) return labels;
  return [...labels.slice(0, -1), counted(size - labels.length + 1, "other")];
}

export const innerBins = (plot) => plot.points.map((point) => bin(point));

export const flowBins = (plot) =>
  ["underflow", "overflow", "NaN"].filter((name) => plot.flow[name])
    .map((name) => ({ ...bin(plot.flow[name], name), flow: true }));

function placeByLabel(bins, labels, left, right) {
  const width = (right - left) / bins.length;
  const gap = width > 8 ? 0.12 * width : 0;
  bins.forEach((one, i) => Object.assign(one,
    { name: labels[i], from: left + i * width + gap, to: left + (i + 1) * width - gap }));
}

function placeByEdge(bins, plot, left, right) {
  const edges = plot.edges.map(Number);
  // An infinite bin takes the width of a flow bin. Integers lie in the middle of their bins.
  const shift = plot.integer ? 0.5 : 0;
  const finite = edges.filter(Number.isFinite).map((edge) => edge - shift);
  const from = left + (Number.isFinite(edges[0]) ? 0 : FLOW_WIDTH);
  const to = right - (Number.isFinite(edges.at(-1)) ? 0 : FLOW_WIDTH);
  const [low, high] = [finite[0] ?? 0, finite.at(-1) ?? 0];
  const longest = Math.max(number(low, 9).length, number(high, 9).length);
  const spacing = Math.max(70, 9 * longest);
  let scale = linearScale(low, high, from, to, spacing, plot.integer);
  if (plot.logarithmic) scale = logScale(low, high, from, to, spacing);
  if (low === high) {
    scale = { at: () => (from + to) / 2, ticks: [{ value: low, text: number(low) }] };
  }
  const at = (i) => {
    if (low === high && plot.integer) return left + (i / bins.length) * (right - left);
    return Math.min(Math.max(scale.at(edges[i] - shift), left), right);
  };
  const pixels = edges.map((edge, i) => (Number.isFinite(edge) ? at(i) : i === 0 ? left : right));
  bins.forEach((one, i) => {
    const range = `[${number(edges[i], 9)}, ${number(edges[i + 1], 9)})`;
    const name = plot.integer && plot.merge === 1 ? number(edges[i]) : range;
    Object.assign(one, { name, from: pixels[i], to: pixels[i + 1] });
  });
  return scale;
}

// Gives each bin a `name`, and pixels `from` and `to`. Returns the scale, if the axis has edges.
export function place(plot, inner, flow, left, right) {
  for (const one of [...flow].reverse()) {
    if (one.name === "underflow") {
      Object.assign(one, { from: left, to: left + FLOW_WIDTH });
      left += FLOW_WIDTH + FLOW_GAP;
    } else {
      Object.assign(one, { from: right - FLOW_WIDTH, to: right });
      right -= FLOW_WIDTH + FLOW_GAP;
    }
  }
  const labels = labelsOf(plot);
  return labels ? placeByLabel(inner, labels, left, right) : placeByEdge(inner, plot, left, right);
}
