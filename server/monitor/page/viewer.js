// The card with the plot: its menus, its caption, and the bin under the pointer.

import { flowBins, innerBins } from "./bins.js";
import { byId, html, svg, update } from "./dom.js";
import { clipped, count, number } from "./format.js";
import { drawPlot, isMean } from "./plot.js";
import { linkTo, selection, styleOf } from "./selection.js";

// `book` and `histogram` are names, `histograms` lists the book's, and `query` is what gave the
// `plot`. Where there is no plot, a `notice` says why. Unless all of the book's `tasks` have filled
// each histogram, `filled` says how many have.
let view = {};
let drawing = null;
let pointer = NaN; // In pixels from the plot's left, while it is over the plot.

function menu(name, title, options, chosen) {
  const listed = options.some(([value]) => value === chosen);
  const all = listed ? options : [...options, [chosen, chosen]];
  return html("label", {}, html("span", { class: "faint" }, title),
    html("select", { name, "data-chosen": chosen },
      all.map(([value, text]) => html("option", { value }, clipped(text, 80)))));
}

const isIncomplete = (name) => view.filled?.get(name) < view.tasks;

function menus({ histograms, histogram, plot, query }) {
  if (!histograms) return [];
  const titles = histograms.map((name) => [name, isIncomplete(name) ? `${name} *` : name]);
  const made = [menu("histogram", "Histogram", titles, histogram)];
  if (plot?.axis === undefined) return made;
  const names = plot.axes.map((axis, i) => axis.name || axis.label || `axis ${i}`);
  made.push(menu("axis", "Along", names.map((name, i) => [`${i}`, name]), `${plot.axis}`));
  plot.axes.forEach(({ labels }, i) => {
    if (!labels || i === plot.axis) return;
    // The mark tells the empty label from the sum.
    const options = [["", "sum of all"], ...labels.map((label) => [`=${label}`, label])];
    made.push(menu(i, names[i], options, i in query ? `=${query[i]}` : ""));
  });
  return made;
}

function caption(plot) {
  const parts = [`${plot.storage.replace("_", " ")} storage`];
  if (plot.merge > 1) {
    parts.push(`${count(plot.axes[plot.axis].size)} bins, merged by ${count(plot.merge)}`);
  }
  if (!isMean(plot)) {
    parts.push(`sum ${number(innerBins(plot).reduce((sum, bin) => sum + bin.value, 0))}`);
  }
  for (const { name, value } of flowBins(plot)) {
    if (value !== null && value !== 0) parts.push(`${name} ${number(value)}`);
  }
  if (isIncomplete(view.histogram)) {
    parts.push(`filled by ${count(view.filled.get(view.histogram))} of ${count(view.tasks)} tasks`);
  }
  return parts.join(" \u00b7 ");
}

function showPointer() {
  const bin = drawing?.bins.find(({ from, to }) => from <= pointer && pointer < to);
  byId("readout").textContent = "";
  byId("plot").querySelector(".hover")?.remove();
  if (!bin) return;
  const { top, bottom } = drawing.box;
  byId("plot").append(svg("rect",
    { class: "hover", x: bin.from, y: top, width: bin.to - bin.from, height: bottom - top }));
  const value = bin.value === null ? "empty" : number(bin.value);
  const error = bin.error === null ? "" : ` \u00b1 ${number(bin.error, 3)}`;
  byId("readout").textContent = `${clipped(bin.name, 60)}: ${value}${error}`;
}

function draw() {
  const style = styleOf(selection());
  for (const name in style) byId(name).checked = Boolean(style[name]);
  const { clientWidth, clientHeight } = byId("canvas");
  drawing = view.plot ? drawPlot(view.plot, style, clientWidth, clientHeight) : null;
  byId("plot").replaceChildren(...(drawing?.elements ?? []));
  showPointer();
}

export function showView(next) {
  view = next;
  document.title = view.histogram ? `${view.book}/${view.histogram} \u00b7 binfleet` : "binfleet";
  update(byId("menus"), menus(view));
  for (const select of byId("menus").querySelectorAll("select")) {
    if (select.value !== select.dataset.chosen) select.value = select.dataset.chosen;
  }
  byId("notice").textContent = view.notice ?? "";
  byId("caption").textContent = view.plot ? caption(view.plot) : "";
  draw();
}

function afterChange({ id, name, value, checked }) {
  const present = { book: view.book, histogram: view.histogram, ...selection() };
  if (id) return { ...present, [id]: checked ? 1 : undefined };
  if (name === "histogram") return { book: present.book, histogram: value, ...styleOf(present) };
  if (name === "axis") return { ...present, axis: value, [value]: undefined };
  return { ...present, axis: view.plot.axis, [name]: value ? value.slice(1) : undefined };
}

byId("controls").addEventListener("change", (event) => {
  location.hash = linkTo(afterChange(event.target));
});
for (const type of ["pointermove", "pointerleave"]) {
  byId("canvas").addEventListener(type, (event) => {
    pointer = type === "pointermove" ? event.clientX - byId("plot").getBoundingClientRect().x : NaN;
    showPointer();
  });
}
addEventListener("hashchange", draw);
new ResizeObserver(draw).observe(byId("canvas"));
