// Follows one livecube feed over a NATS WebSocket.
import { createInbox, wsconnect } from '@nats-io/nats-core';

const RETRY_AFTER = 5_000; // when no snapshot comes
const REFRESH_AFTER = 60_000; // since nothing reveals the loss of a feed's last change

/**
 * @typedef {Record<string, string | boolean | null>} Row
 * @typedef {{epoch: number, seq: number}} Stamp
 * @typedef {Stamp & {publisher: string, group_id: string, keys?: string[], reset: boolean, part: number, more: boolean,
 *   rows: Row[], removed: Row[], detail?: string}} Message A change, a snapshot, a heartbeat or a refusal.
 */

/** @type {(a: Stamp, b: Stamp) => number} */
const compare = (a, b) => a.epoch - b.epoch || a.seq - b.seq;
/** @type {(a: Stamp, b: Stamp) => boolean} */
const follows = (a, b) => a.epoch === b.epoch && a.seq === b.seq + 1;

/**
 * Numbers in rows stay as their digits, since a float would round long ids and sums.
 * @param {string} text
 * @returns {Message}
 */
function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const digits = (_, value, context) => (typeof value === 'number' ? context?.source ?? String(value) : value);
  const m = JSON.parse(text, digits);
  return { ...m, epoch: Number(m.epoch), seq: Number(m.seq), part: Number(m.part) };
}

/**
 * Calls onChange with all of a feed's rows whenever they change, until the connection is closed for good.
 * @param {{server: string, subject: string, token?: string}} source
 * @param {(rows: Row[]) => void} onChange
 * @param {(reason: string) => void} onRefusal
 */
export async function follow({ server, subject, token }, onChange, onRefusal) {
  const [, prefix, name] = subject.match(/^(.+?)\.((?:changes|feeds)\.[^*>]+)$/) ?? [];
  if (!name) throw new Error(`${subject} is not the subject of one feed`);
  const heartbeat = `${prefix}.heartbeat`;
  // A token may only use the inboxes that its jti names.
  const jti = token && JSON.parse(atob(token.split('.')[1].replaceAll('-', '+').replaceAll('_', '/'))).jti;
  const inboxes = createInbox(jti ? `_INBOX_${jti}` : '_INBOX');
  const nats = await wsconnect({ servers: server, token, maxReconnectAttempts: -1 });

  /** @type {Map<string, Row>} */
  const rows = new Map();
  /** @type {Map<string, Stamp>} each publisher's last heartbeat */
  const beats = new Map();
  /** @type {Map<string, Message>} by subject, until its last part comes */
  const partial = new Map();
  let at = { epoch: 0, seq: 0 }; // of the last message applied
  let epoch = 0; // the newest that the feed has had, from any publisher

  let requests = 0;
  let inbox = ''; // of the latest request
  /** @type {Message[] | null} null once its snapshot has come */
  let buffered = [];
  let timer = 0; // for the next request

  /** @param {number} delay */
  function askAfter(delay) {
    clearTimeout(timer);
    timer = setTimeout(ask, delay);
  }

  // Requests a snapshot. It will hold all that has come so far, and changes wait for it.
  function ask() {
    partial.delete(inbox);
    inbox = `${inboxes}.${++requests}`;
    buffered = [];
    askAfter(RETRY_AFTER);
    nats.publish(`${prefix}.snapshot.${name}`, '', { reply: inbox });
  }

  /** @param {import('@nats-io/nats-core').Msg} msg */
  function onMessage(msg) {
    if (msg.data.length === 0) return; // NATS sends an empty reply if nobody is there to answer
    const m = parse(msg.string());
    if (m.detail) return onRefusal(m.detail);
    const beat = beats.get(m.publisher) ?? { epoch: 0, seq: 0 };
    if (m.epoch < beat.epoch) return;
    if (msg.subject === heartbeat) {
      beats.set(m.publisher, m);
      // After a gap, a new epoch or a new publisher, the feed may have gone on without us.
      if (!follows(m, beat)) ask();
    } else if ([subject, inbox].includes(msg.subject) && m.epoch >= epoch) {
      epoch = m.epoch;
      receive(msg.subject, m);
    }
  }

  /**
   * Takes one part of a change or a snapshot.
   * @param {string} from
   * @param {Message} part
   */
  function receive(from, part) {
    let m = partial.get(from);
    partial.delete(from);
    if (!m && part.part === 0) {
      m = part;
    } else if (m && compare(part, m) === 0 && part.part === m.part + 1) {
      m = { ...m, part: part.part, rows: m.rows.concat(part.rows), removed: m.removed.concat(part.removed) };
    } else {
      return ask(); // a part is missing
    }

    if (part.more) {
      partial.set(from, m);
    } else if (from === inbox) {
      const changes = buffered ?? [];
      buffered = null;
      askAfter(REFRESH_AFTER);
      apply(m);
      changes.forEach(advance);
    } else {
      advance(m);
    }
  }

  /** @param {Message} m a change, which is applied if it is the next */
  function advance(m) {
    if (buffered) buffered.push(m);
    else if (follows(m, at)) apply(m);
    else if (compare(m, at) > 0) ask(); // a gap, or a newer epoch
  }

  /** @param {Message} m */
  function apply(m) {
    const columns = m.keys ?? m.group_id.split(':'); // a named feed has keys
    const key = (/** @type {Row} */ row) => JSON.stringify(row, columns);
    if (m.reset) rows.clear();
    for (const row of m.removed) rows.delete(key(row));
    for (const row of m.rows) rows.set(key(row), row);
    at = m;
    onChange([...rows.values()]);
  }

  // With callbacks the client drops nothing. If the page falls behind, NATS disconnects it, and it reconnects.
  for (const wanted of [subject, heartbeat, `${inboxes}.*`]) {
    nats.subscribe(wanted, { callback: (error, msg) => (error ? onRefusal(error.message) : onMessage(msg)) });
  }
  ask();
  for await (const status of nats.status()) {
    if (status.type === 'reconnect') ask();
  }
  clearTimeout(timer);
  throw (await nats.closed()) ?? new Error('the connection is closed');
}
