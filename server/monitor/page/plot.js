// Draws one histogram as SVG.

import { flowBins, innerBins, labelsOf, place } from "./bins.js";
import { svg } from "./dom.js";
import { clipped, number } from "./format.js";
import { linearScale, logScale } from "./scales.js";

const CHARACTER_WIDTH = 7.4;
const LABEL_LENGTH = 22;
const FLOW_MARKS = { underflow: "under", overflow: "over", NaN: "NaN" };

export const isMean = (plot) => plot.storage.endsWith("mean");
const middle = (bin) => (bin.from + bin.to) / 2;
const path = (style, parts) => svg("path", { class: style, d: parts.join("") });
const text = (x, y, anchor, attributes, ...content) =>
  svg("text", { x, y, "text-anchor": anchor, ...attributes }, content);

function valueScale(bins, { log, means }, box) {
  const shown = bins.filter(({ value }) => Number.isFinite(value) && (!log || value > 0));
  const within = (value) => Math.min(Math.max(value, -Number.MAX_VALUE), Number.MAX_VALUE);
  const tops = shown.map(({ value, error }) => within(value + error));
  if (log) {
    const low = shown.length > 0 ? Math.min(...shown.map(({ value }) => value)) : 1;
    const high = shown.length > 0 ? Math.max(...tops) : 10;
    return logScale(Math.max(low / 2, Number.MIN_VALUE), within(2 * high), box.bottom, box.top, 50);
  }
  const zero = means && shown.length > 0 ? [] : [0];
  // The error bar of a lone weight reaches zero, and must not pass it by a rounding.
  const bottoms = shown.map(({ value, error }) =>
    value > 0 && error < 1.001 * value ? Math.max(value - error, 0) : within(value - error));
  const [low, high] = [Math.min(...zero, ...bottoms), Math.max(...zero, ...tops)];
  const room = 0.08 * high - 0.08 * low || 0.08 * Math.abs(high) || 1;
  return linearScale(low === 0 && !means ? 0 : within(low - room), within(high + room),
    box.bottom, box.top, 50);
}

function marks(bins, y, base, { means, joined }) {
  const finite = bins.filter(({ value }) => Number.isFinite(value));
  const style = bins.length > 400 ? "errors dense" : "errors";
  const errors = path(style, finite.filter(({ error }) => error > 0).map((bin) =>
    `M${middle(bin)} ${y(bin.value - bin.error)}V${y(bin.value + bin.error)}`));
  if (means) {
    const widths = finite.map((bin) => `M${bin.from} ${y(bin.value)}H${bin.to}`);
    const dots = finite.map((bin) => `M${middle(bin)} ${y(bin.value)}h0`);
    return [errors, path("errors", widths), path("dots", bins.length > 200 ? [] : dots)];
  }
  const outline = bins.map((bin, i) => {
    const start = joined && i > 0 ? "" : `M${bin.from} ${base}`;
    const end = joined && i + 1 < bins.length ? "" : `V${base}`;
    return `${start}V${Number.isNaN(bin.value) ? base : y(bin.value)}H${bin.to}${end}`;
  });
  return [path("area", outline), path("steps", outline), errors];
}

// Names the values that have no place on the scale, as far as there is room.
function oddities(bins, box) {
  let free = 0;
  return bins.filter((bin) => {
    if (bin.value === null || Number.isFinite(bin.value) || middle(bin) < free) return false;
    free = middle(bin) + 28;
    return true;
  }).map((bin) => text(middle(bin), box.top + 24, "middle", { class: "odd" }, number(bin.value)));
}

const tickLength = (tick) => (tick.text ? 9 : 4);
const tickText = (tick) =>
  [tick.text, tick.power && svg("tspan", { class: "power", dy: -6 }, tick.power)];

function valueAxis({ at, ticks }, box) {
  const major = ticks.filter((tick) => tick.text);
  return [
    path("grid", major.map((tick) => `M${box.left} ${at(tick.value)}H${box.right}`)),
    path("frame", ticks.map((tick) =>
      `M${box.left} ${at(tick.value)}h${tickLength(tick)}` +
      `M${box.right} ${at(tick.value)}h-${tickLength(tick)}`)),
    ...major.map((tick) => text(box.left - 8, at(tick.value) + 4, "end", {}, ...tickText(tick))),
  ];
}

function edgeAxis({ at, ticks }, box) {
  return [
    path("frame", ticks.map((tick) =>
      `M${at(tick.value)} ${box.bottom}v-${tickLength(tick)}` +
      `M${at(tick.value)} ${box.top}v${tickLength(tick)}`)),
    ...ticks.filter((tick) => tick.text).map((tick) =>
      text(at(tick.value), box.bottom + 20, "middle", {}, ...tickText(tick))),
  ];
}

function labelAxis(bins, slanted, box) {
  const every = slanted ? Math.ceil((20 * bins.length) / (box.right - box.left)) : 1;
  // Counted from the end, since the last may stand for many others.
  return bins.filter((_, i) => (bins.length - 1 - i) % every === 0).map((bin) => {
    const [x, y] = [middle(bin), box.bottom + (slanted ? 14 : 20)];
    const turn = slanted ? { transform: `rotate(-45 ${x} ${y})` } : {};
    return text(x, y, slanted ? "end" : "middle", turn, clipped(bin.name, LABEL_LENGTH));
  });
}

function titles(plot, box, height) {
  const axis = plot.axes[plot.axis];
  const across = axis ? axis.label || axis.name || `axis ${plot.axis}` : "";
  const counts = plot.storage !== "weight" && plot.points.every(([, error]) => error !== null);
  const up = isMean(plot) ? "Mean" : counts ? "Entries" : "Sum of weights";
  return [
    text(box.right, height - 6, "end", { class: "title" }, clipped(across, 100)),
    text(-box.top, 14, "end", { class: "title", transform: "rotate(-90)" }, up),
  ];
}

// Returns the `elements`, the `bins` with their places, and the `box` that they lie in.
export function drawPlot(plot, { log, flow }, width, height) {
  const means = isMean(plot);
  const inner = innerBins(plot);
  const outer = flow ? flowBins(plot) : [];
  const bins = [...inner, ...outer];
  const labels = labelsOf(plot);
  const labelWidth = CHARACTER_WIDTH *
    Math.min(Math.max(0, ...(labels ?? []).map((label) => label.length)), LABEL_LENGTH);
  const slanted = labels !== null && (labelWidth + 8) * labels.length > width - 140;

  const overhang = slanted ? 0.7 * labelWidth : 0;
  const box = { top: outer.length ? 20 : 10, right: width - 16, bottom: height - 48 - overhang };
  const scale = valueScale(bins, { log, means }, box);
  const digits = Math.max(3, ...scale.ticks.map((tick) => tick.text?.length ?? 0));
  box.left = Math.max(36 + CHARACTER_WIDTH * digits, overhang);
  const across = place(plot, inner, outer, box.left, box.right);
  const y = (value) => Math.min(Math.max(scale.at(value), box.top), box.bottom);

  const elements = [
    ...valueAxis(scale, box),
    ...marks(inner, y, y(0), { means, joined: !labels }),
    svg("g", { class: "flow" }, marks(outer, y, y(0), { means, joined: false })),
    path("frame", [`M${box.left} ${box.top}H${box.right}V${box.bottom}H${box.left}z`]),
    ...(labels ? labelAxis(inner, slanted, box) : edgeAxis(across, box)),
    ...outer.map((bin) =>
      text(middle(bin), box.top - 6, "middle", { class: "aside" }, FLOW_MARKS[bin.name])),
    ...oddities(bins, box),
    ...titles(plot, box, height),
  ];
  return { elements, bins, box };
}
