/** @import { Catalogue, Cluster, Follower, Reject, Status } from '../lib/types.js' */
import { useRef } from '../vendor/hooks.js';
import { get } from '../lib/api.js';
import { bytes, label, number } from '../lib/format.js';
import { useLoad, useTicks } from '../lib/hooks.js';
import { html } from '../lib/html.js';
import { t } from '../lib/language.js';
import { Listing } from '../parts/listing.js';
import { RebuildProgress } from '../parts/rebuild.js';
import { Empty, loaded, Warnings } from '../parts/states.js';

const listedRejects = 50;
const rateSamples = 5;

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** @param {Follower} follower */
function stateBadge({ state, error }) {
  if (state === 'stopped') return html`<span class="badge bad">${t('Stopped')}</span>`;
  if (state === 'partial') return html`<span class="badge bad">${t('Incomplete')}</span>`;
  return error ? html`<span class="badge warn">${t('Waiting')}</span>` : html`<span class="badge good">${t('Running')}</span>`;
}

/** @param {{cluster: Cluster}} props */
function Slices({ cluster }) {
  const badges = { serving: ['good', t('Serving')], starting: ['warn', t('Starting')], unanswered: ['bad', t('No answer')] };
  const rows = cluster.slices.map(({ slice, state, node, epoch, version, lag }) => [
    String(slice), html`<span class="badge ${badges[state][0]}">${badges[state][1]}</span>`, node,
    ...[String(epoch), String(version), number(lag)].map((figure) => (state === 'unanswered' ? '' : figure))]);
  return html`<section class="card"><header><h2>${t('Slices')}</h2><small>${cluster.name} · ${cluster.node}</small></header>
    <${Listing} numbersFrom=${3} titles=${[t('Slice'), t('State'), t('Node'), t('Epoch'), t('Version'), t('Lag')]} rows=${rows} />
  </section>`;
}

/** The server's status, with each stream's records a second over the last few samples. */
function useStatus() {
  const samples = useRef(/** @type {{at: number, status: Status}[]} */ ([]));
  return useLoad('status', async (signal) => {
    const latest = { status: /** @type {Status} */ (await get('v1/status', signal)), at: performance.now() };
    const [oldest] = samples.current;
    const whole = Object.values(latest.status.streams).every(({ state }) => state !== 'partial'); // or a slice's return would look like a burst
    samples.current = whole ? [...samples.current, latest].slice(-rateSamples) : [];
    const rate = (/** @type {string} */ name) =>
      Math.max(0, latest.status.streams[name].read - oldest?.status.streams[name]?.read) / ((latest.at - oldest?.at) / 1000);
    return { ...latest.status, rate };
  }, useTicks(2000));
}

/** @param {{status: Status & {rate: (stream: string) => number}}} props */
function Health({ status }) {
  const [streams, lookups] = [Object.entries(status.streams), Object.entries(status.lookups ?? {})];
  const { storage } = status;
  const perSecond = (/** @type {number} */ rate) => (Number.isNaN(rate) ? '…' : number(rate, { maximumFractionDigits: rate < 100 ? 1 : 0 }));
  const faults = [...streams, ...lookups].flatMap(([name, { error }]) => (error ? [`${name}: ${error}`] : []));
  const tiles = [
    [t('Records a second'), perSecond(sum(streams.map(([name]) => status.rate(name)))), t('{} read', number(sum(streams.map(([, stream]) => stream.read))))],
    [t('Lag'), number(sum(streams.map(([, stream]) => stream.lag))), t('offsets left to read')],
    [t('Checkpoints'), number(storage.checkpoints), t('{} unsaved', bytes(storage.unsaved_bytes))],
    [t('On disk'), bytes(storage.disk_bytes), t('{} cached', bytes(storage.cache_bytes))],
  ];
  const offsets = (/** @type {Record<string, number> | null} */ position) => sum(Object.values(position ?? {}));
  return html`<${Warnings} warnings=${[...(status.not_ready ?? []), ...faults, storage.error, status.dead_letters?.error].filter(Boolean)} />
    <div class="tiles">${tiles.map(([title, value, note]) => html`<div class="tile">
      <span class="tile-title">${title}</span><strong>${value}</strong><span class="tile-change"><small>${note}</small></span>
    </div>`)}</div>
    ${status.rebuild && html`<section class="card"><header><h2>${t('Rebuild')}</h2></header><${RebuildProgress} rebuild=${status.rebuild} /></section>`}
    ${status.cluster && html`<${Slices} cluster=${status.cluster} />`}
    <section class="card"><header><h2>${t('Streams')}</h2></header>
      <${Listing} numbersFrom=${3} titles=${[t('Stream'), t('Topic'), t('State'), t('Lag'), t('Records a second'), t('Read'), t('Rejected'), t('Since checkpoint')]}
        rows=${streams.map(([name, stream]) => [name, stream.topic, stateBadge(stream), number(stream.lag), perSecond(status.rate(name)),
          number(stream.read), number(stream.rejected), number(Math.max(0, offsets(stream.position) - offsets(stream.checkpointed)))])} />
    </section>
    ${lookups.length > 0 && html`<section class="card"><header><h2>${t('Lookups')}</h2></header>
      <${Listing} numbersFrom=${2} titles=${[t('Lookup'), t('State'), t('Lag'), t('Rows'), t('Rejected')]}
        rows=${lookups.map(([name, lookup]) => [name, stateBadge(lookup), number(lookup.lag), number(lookup.rows), number(lookup.rejected)])} />
    </section>`}`;
}

/** @param {Catalogue} catalogue */
function cuboidTable({ cubes }) {
  const cuboids = cubes.flatMap((cube) => cube.cuboids.map((cuboid) => ({ ...cuboid, cube: cube.name }))).sort((a, b) => b.hits - a.hits);
  return html`<${Listing} numbersFrom=${2} titles=${[t('Cube'), t('Cuboid'), t('Cells'), t('Size'), t('Hits')]}
    rows=${cuboids.map((cuboid) => [cuboid.cube, html`<code>${cuboid.group_id}</code>`, number(cuboid.cells), bytes(cuboid.bytes), number(cuboid.hits)])} />`;
}

/** @param {{rejects: Reject[] | null}} list */
function rejectTable({ rejects }) {
  if (!rejects?.length) return html`<${Empty} text=${t('No record has been rejected.')} />`;
  return html`<${Listing} titles=${[t('Time'), t('Stream'), t('Offset'), t('Field'), t('Reason'), t('Record')]}
    rows=${rejects.map((reject) => [label(reject.time.replace('T', ' ')), reject.stream, `${reject.partition}:${reject.offset}`, reject.field,
      html`<span class="prose">${reject.reason}</span>`, html`<code class="prose">${reject.excerpt}</code>`])} />`;
}

export function Operations() {
  const status = useStatus();
  const slowly = useTicks(10_000);
  const catalogue = useLoad('cubes', (signal) => get('v1/cubes', signal), slowly);
  const rejected = sum(Object.values(status.value?.streams ?? {}).map((stream) => stream.rejected));
  const rejects = useLoad('rejects', (signal) => get(`v1/rejects?limit=${listedRejects}`, signal), rejected);
  const ready = !status.error && status.value?.ready;
  return html`<div class="heading">
      <h1>${t('Operations')}</h1>
      ${status.value && html`<span class="badge ${ready ? 'good' : 'warn'}">${ready ? t('Ready') : t('Not ready')}</span>`}
    </div>
    ${loaded(status, (value) => html`<${Health} status=${value} />`)}
    <section class="card">
      <header><h2>${t('Cuboids')}</h2><small>${t('One with no cells is read from a finer one, or from rows.')}</small></header>${loaded(catalogue, cuboidTable)}
    </section>
    <section class="card"><header><h2>${t('Rejects')}</h2><small>${t('The newest {}', listedRejects)}</small></header>${loaded(rejects, rejectTable)}</section>`;
}
