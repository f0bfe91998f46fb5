// Shows the totals, the books, the daemons, and where the books are kept.

import {byId, html, svg, update} from './dom.js';
import {bytes, count, counted, duration, short} from './format.js';
import {linkTo, selection, styleOf} from './selection.js';

const HISTORY_SECONDS = 120;
const RATE_SECONDS = 5;
const NOTABLE_LAG_SECONDS = 1;

let history = [];  // The latest statuses of one term of a lead.

function remember(status) {
  const last = history.at(-1);
  if (last && (status.term !== last.term || status.uptime <= last.uptime)) history = [];
  const books = new Map(status.books.map((book) => [book.edition, book.tasks]));
  history = history.filter((old) => old.uptime > status.uptime - HISTORY_SECONDS);
  history.push({...status, books, workers: [], coordinators: []});
}

// How fast a total grew in the seconds before history[end].
function rate(totalOf, end = history.length - 1) {
  const now = history[end];
  const recent = history.findIndex((old) => old.uptime >= now.uptime - RATE_SECONDS);
  const before = history[Math.max(Math.min(recent, end - 1), 0)];
  return Math.max((totalOf(now) - totalOf(before)) / (now.uptime - before.uptime), 0) || 0;
}

function sparkline(values) {
  const top = Math.max(...values) || 1;
  const start = history[0].uptime;
  const span = history.at(-1).uptime - start || 1;
  const points = values.map((value, i) => [(history[i].uptime - start) / span, 1 - value / top]);
  return svg(
      'svg', {viewBox: '0 0 1 1', preserveAspectRatio: 'none', 'aria-hidden': true},
      svg('polyline', {points: points.join(' ')}));
}

function tile(title, values, format, detail) {
  return html(
      'div', {class: 'card'}, html('h2', {}, title), html('strong', {}, format(values.at(-1))),
      html('p', {class: 'faint'}, detail), sparkline(values));
}

function totals(status) {
  // The oldest status has no rate of its own.
  const rates = (name) =>
      history.map((_, i) => rate((one) => one[name], Math.min(Math.max(i, 1), history.length - 1)));
  const perSecond = (format) => (value) => `${format(value)}/s`;
  const tasks = [`${count(status.tasks)} counted`, counted(status.duplicates, 'duplicate')];
  if (status.failures > 0) tasks.push(`${count(status.failures)} failed`);
  const queues = [`${bytes(status.staged)} staged`];
  if (status.durable) queues.push(`${bytes(status.journal)} journal`);
  return [
    tile('Rows', rates('rows'), perSecond(short), `${short(status.rows)} in all`),
    tile('Tasks', rates('tasks'), perSecond(short), tasks.join(', ')),
    tile('Received', rates('bytes'), perSecond(bytes), `${bytes(status.bytes)} in all`),
    tile('Backlog', history.map((one) => one.backlog), bytes, queues.join(', ')),
  ];
}

const pair = (left, right, style = '') => html('div', {class: `pair ${style}`}, left, right);
const span = (text, style = '') => html('span', {class: style, title: text}, text);

function bookEntry(book, chosen) {
  const pace = rate((one) => one.books.get(book.edition) ?? 0);
  let state = pace > 0 ? span(`${short(pace)} tasks/s`, 'good') : span('idle', 'faint');
  if (book.trouble) state = book.damaged ? span('damaged', 'bad') : span('restoring', 'warn');
  const href = linkTo({book: book.name, ...styleOf(selection())});
  return html(
      'a', {class: 'entry', href, 'aria-current': book.name === chosen},
      pair(html('b', {title: book.name}, book.name), state),
      pair(
          span(`${counted(book.tasks, 'task')}, ${counted(book.histograms, 'histogram')}`),
          span(bytes(book.bytes)), 'faint'),
      book.incomplete > 0 &&
          html(
              'p', {class: 'faint warn'},
              `${counted(book.incomplete, 'histogram')} not filled by all tasks`),
      book.damaged && html('p', {class: 'faint bad'}, book.trouble));
}

function workerEntry(worker) {
  const share = worker.budget > 0 ? worker.used / worker.budget : 0;
  const name = html('b', {}, `${worker.id} \u00b7 ${worker.device} `);
  let state = span('up', 'good');
  if (worker.draining) state = span('draining', 'warn');
  if (worker.away) state = span('away', 'bad');
  return html(
      'div', {class: 'entry'}, pair(html('span', {}, name, span(worker.model, 'faint')), state),
      svg('svg', {class: share > 0.9 ? 'gauge full' : 'gauge', 'aria-hidden': true},
          svg('rect', {width: `${100 * share}%`, height: '100%'})),
      pair(span(worker.address), span(`${bytes(worker.used)} of ${bytes(worker.budget)}`), 'faint'),
      worker.trouble && html('p', {class: 'faint bad'}, `No checkpoint: ${worker.trouble}`));
}

function coordinatorEntry(coordinator) {
  const {address, lead, routed, staged, errors, trouble} = coordinator;
  return html(
      'div', {class: 'entry'},
      pair(
          html('b', {title: address}, address),
          lead ? span('lead', 'good') : span('follower', 'faint')),
      pair(span(`${bytes(routed)} routed`), span(`${bytes(staged)} staged`), 'faint'),
      errors > 0 && html('p', {class: trouble ? 'faint bad' : 'faint'}, storeErrors(coordinator)));
}

const storeErrors = ({errors, trouble}) =>
    counted(errors, 'store error') + (trouble && `, lately: ${trouble}`);

// A lone coordinator has no entry, so its errors are here.
function storageFacts(status) {
  const [lead, ...followers] = status.coordinators;
  const facts = [
    span(`log in ${status.database}`),
    span(`store in ${status.store}`),
    span(
        `lag ${status.commitLag.toFixed(3)} s to commit, ` +
            `${counted(status.foldLag, 'log record')} to fold`,
        status.commitLag >= NOTABLE_LAG_SECONDS ? 'bad' : ''),
  ];
  if (followers.length > 0) facts.push(span(`term ${count(status.term)}`));
  if (followers.length === 0 && lead.errors > 0) {
    facts.push(span(storeErrors(lead), lead.trouble && 'bad'));
  }
  return facts;
}

const orNone = (entries) =>
    entries.length > 0 ? entries : [html('p', {class: 'entry faint'}, 'None yet.')];

export function showFleet(status, chosenBook) {
  remember(status);
  const several = status.coordinators.length > 1;
  byId('about').textContent = [
    location.host,
    `version ${status.version}`,
    `${several ? 'same lead for' : 'up'} ${duration(status.uptime)}`,
    status.durable ? `${bytes(status.checkpoints)} in checkpoints` : 'in memory only',
    ...(status.unloaded > 0 ? [`${bytes(status.unloaded)} unloaded`] : []),
  ].join(' \u00b7 ');
  update(byId('totals'), totals(status));
  update(byId('books'), orNone(status.books.map((book) => bookEntry(book, chosenBook))));
  update(byId('workers'), orNone(status.workers.map(workerEntry)));
  byId('coordinators').parentElement.hidden = !several;
  update(byId('coordinators'), several ? status.coordinators.map(coordinatorEntry) : []);
  byId('storage').hidden = !status.durable;
  update(byId('storage'), status.durable ? storageFacts(status) : []);
}
