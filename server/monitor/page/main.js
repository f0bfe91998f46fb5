// Polls the coordinator: one request at a time, and none while the page is hidden.

import { Refusal, forgetToken, get, hasToken, setToken } from "./api.js";
import { byId } from "./dom.js";
import { showFleet } from "./fleet.js";
import { selection } from "./selection.js";
import { showView } from "./viewer.js";

const INTERVAL_MS = 1000;
const STATUS_SECONDS = 10;
// A read holds back its book's changes, so the page rests this many times as long as one took.
const REST_FACTOR = 10;

let listed = {}; // The `histograms` of one `edition` and revision of a book.
let plotted = {}; // What the latest plot was of, and when the next is `due`.
let wake = () => {};
let woken = false;

async function refreshPlot(name, book) {
  if (!book || book.trouble) {
    plotted = {};
    const missing = name ? `There is no book \u201c${name}\u201d.`
      : "Histograms appear here once there is a book.";
    return showView({ book: name, notice: book?.trouble ?? missing });
  }
  const edition = `${book.edition}.${book.revision}`;
  if (listed.edition !== edition) {
    listed = { edition, histograms: await get("histograms", { book: name }) };
  }
  if (listed.histograms.length === 0) {
    plotted = {};
    return showView({ book: name, notice: "The book has no histograms yet." });
  }
  const { log, flow, ...wanted } = selection();
  const query = { histogram: listed.histograms[0], ...wanted, book: name };
  const subject = JSON.stringify([edition, query]);
  const start = performance.now();
  // A rerun fills a histogram that was added or reset, and leaves the number of tasks as it is.
  const coverage = book.incomplete > 0 ? await get("coverage", { book: name }) : undefined;
  const filled = new Map(coverage?.histograms);
  const progress = `${book.tasks}.${filled.get(query.histogram)}`;
  if (subject === plotted.subject && (progress === plotted.progress || start < plotted.due)) return;

  const view = { book: name, histogram: query.histogram, histograms: listed.histograms, query,
    tasks: coverage?.tasks, filled };
  const earlier = subject === plotted.subject ? plotted.plot : undefined;
  byId("plot").classList.toggle("stale", !earlier);
  try {
    view.plot = await get("plot", query);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    view.notice = error.message;
    if (error.status === 503) view.plot = earlier; // It will pass, so the menus stay.
  }
  const end = performance.now();
  plotted = { subject, progress: view.notice ? undefined : progress, plot: view.plot,
    due: end + REST_FACTOR * (end - start) };
  byId("plot").classList.toggle("stale", Boolean(view.notice));
  showView(view);
}

function showContact(text, style) {
  byId("contact").textContent = text;
  byId("contact").className = style;
  document.querySelector("main").classList.toggle("stale", style !== "good");
}

async function askForToken(refusal) {
  showContact("locked", "warn");
  byId("refusal").textContent = hasToken() ? refusal.message : "";
  forgetToken();
  document.querySelector("main").hidden = true;
  byId("gate").hidden = false;
  byId("token").focus();
  await new Promise((resolve) => byId("gate").addEventListener("submit", resolve, { once: true }));
  setToken(byId("token").value.trim());
  byId("token").value = "";
  woken = true;
}

async function refresh() {
  try {
    const status = await get("status", {}, STATUS_SECONDS);
    byId("gate").hidden = true;
    document.querySelector("main").hidden = false;
    showContact("live", "good");
    const name = selection().book ?? status.books[0]?.name;
    showFleet(status, name);
    await refreshPlot(name, status.books.find((book) => book.name === name));
  } catch (error) {
    if (error.status === 401 || error.status === 403) return askForToken(error);
    showContact(error instanceof Refusal ? error.message : "no answer; still trying", "bad");
    console.warn(error);
  }
}

function hurry() {
  woken = true;
  wake();
}

byId("gate").addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", hurry);
document.addEventListener("visibilitychange", hurry);

for (;;) {
  woken = false;
  if (!document.hidden) await refresh();
  if (woken) continue;
  await new Promise((resolve) => {
    wake = resolve;
    setTimeout(resolve, INTERVAL_MS);
  });
}
