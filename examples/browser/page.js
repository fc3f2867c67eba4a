// Shows a feed as a table. The address may say which: #server=ws://…&subject=livecube.changes.…&token=…
import { follow } from './feed.js';

const settings = new URLSearchParams(location.hash.slice(1).replaceAll('%', '%25')); // a subject keeps its %
const source = {
  server: settings.get('server') ?? 'ws://127.0.0.1:4223',
  subject: settings.get('subject') ?? 'livecube.changes.1.sales.today.shop:channel',
  token: settings.get('token') ?? undefined,
};

/** @param {string} tag @param {(Node | string)[]} children */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children); // which never reads a text as HTML
  return made;
}

/** @param {Node} content */
const show = (content) => document.body.replaceChildren(element('h1', source.subject), content);

/** @param {import('./feed.js').Row[]} rows */
function showRows(rows) {
  const columns = Object.keys(rows[0] ?? {});
  const line = (/** @type {string} */ tag, /** @type {unknown[]} */ cells) =>
    element('tr', ...cells.map((cell) => element(tag, String(cell))));
  const body = rows.map((row) => line('td', columns.map((column) => row[column])));
  show(rows.length ? element('table', line('th', columns), ...body) : element('p', 'No events yet.'));
}

/** @param {unknown} reason */
const showFault = (reason) => show(element('p', String(reason)));

follow(source, showRows, showFault).catch(showFault);
