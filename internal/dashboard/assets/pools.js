// Pools and their nodes.

import { nodePath } from './api.js';
import { h, svg } from './dom.js';
import { clock, count, latency, span } from './format.js';

/**
 * @import { NodeDetail, Pool, PoolNode, State } from './api.js'
 * @import { View } from './app.js'
 */

/** A larger pool shows the nodes that need a look, until asked for all. */
const maxRows = 20;
const stripLength = 30;

/** @type {Record<State, string>} */
const tones = {
  starting: 'idle', ready: 'good', degraded: 'warn', unready: 'bad',
  damped: 'warn', ejected: 'warn', draining: 'accent', drained: 'idle',
};

/** @param {string} tone @param {string} text */
export function badge(tone, text) {
  return h('span', { class: `badge ${tone}` }, text);
}

/** @param {Pool} pool @param {View} view */
export function poolSection(pool, view) {
  const all = view.expanded.has(pool.name);
  const rows = all ? pool.nodes : shortlist(pool, view);
  const facts = [
    `${pool.serving} of ${pool.nodes.length} serving`,
    `${pool.check.toUpperCase()} check`,
    pool.held > 0 && `${count(pool.held, 'request')} held`,
    pool.queued > 0 && `${pool.queued} queued`,
    pool.roll && `being rolled by ${pool.roll.holder}`,
  ];
  return h('section', { 'data-key': `pool ${pool.name}`, 'aria-label': `Pool ${pool.name}` },
    h('div', { class: 'section-head' },
      h('h2', {}, h('span', { class: 'muted' }, 'Pool '), pool.name),
      h('span', { class: 'muted' }, facts.filter(Boolean).join(' · '))),
    h('div', { class: 'card' },
      ...(pool.notes ?? []).map((note) => h('p', { class: 'note' }, note)),
      h('div', { class: 'node heads', 'aria-hidden': true },
        ...['Node', 'State', 'Recent probes', 'In flight', 'Latency'].map((head) => h('span', {}, head))),
      h('ul', {}, ...rows.map((node) => nodeRow(pool, node, view))),
      pool.nodes.length > maxRows && h('button', { class: 'quiet more', 'data-action': 'expand', 'data-value': pool.name },
        all ? 'Show fewer' : `Show all ${count(pool.nodes.length, 'node')}`)));
}

/** @param {Pool} pool @param {View} view */
function shortlist(pool, view) {
  const rank = (/** @type {PoolNode} */ node) => (nodePath(pool, node) === view.opened ? 0 : node.state === 'ready' ? 2 : 1);
  const chosen = new Set(pool.nodes.toSorted((a, b) => rank(a) - rank(b)).slice(0, maxRows));
  return pool.nodes.filter((node) => chosen.has(node));
}

/** @param {Pool} pool @param {PoolNode} node @param {View} view */
function nodeRow(pool, node, view) {
  const path = nodePath(pool, node);
  const open = view.opened === path && !node.leaving;
  const tags = [
    node.address, node.weight !== 1 && `weight ${node.weight}`, node.backup && 'backup',
    node.origin === 'added' && 'added by command', node.leaving && 'leaving',
  ];
  return h('li', { 'data-key': node.leaving ? `${node.name} ${node.address}` : node.name, 'data-state': node.state },
    h('div', { class: 'node' },
      h('div', { class: 'who' },
        h('button', { class: 'name', 'data-action': 'open', 'data-value': path, 'aria-expanded': open, disabled: node.leaving }, node.name),
        h('span', { class: 'sub' }, tags.filter(Boolean).join(' · '))),
      stateCell(node, view.now),
      strip(node.recent_probes),
      h('span', { class: 'number in-flight' }, String(node.in_flight), h('span', { class: 'unit' }, ' in flight')),
      h('span', { class: 'number latency' }, node.serving && node.latency_seconds ? latency(node.latency_seconds) : '–'),
      view.mayChange && !node.leaving && actionButton(pool, node)),
    open && view.detail && explanation(node, view.detail, view.now));
}

/** @param {PoolNode} node @param {number} now */
function stateCell(node, now) {
  const dead = node.liveness?.state === 'dead';
  const since = Date.parse(node.since);
  const deadline = Date.parse(node.drain_deadline ?? '');
  const draining = node.state === 'draining';
  let reason = node.state === 'ready' ? '' : node.reason;
  if (draining) reason = `${count(node.in_flight, 'request')} left${deadline ? `, cut in ${span(deadline - now)}` : ''}`;
  return h('div', { class: 'state' },
    h('span', { class: 'line' },
      badge(tones[node.state], node.state),
      dead && badge('bad', 'not live'),
      h('span', { class: 'muted' }, `for ${span(now - since)}`)),
    reason && h('span', { class: 'sub reason' }, reason),
    dead && h('span', { class: 'sub' }, `liveness: ${node.liveness?.reason ?? 'failing'}`),
    draining && h('progress', {
      'aria-label': 'Time used of the drain', max: 1,
      value: deadline > since ? ((now - since) / (deadline - since)).toFixed(3) : undefined,
    }));
}

/** Worse results are taller, so the strip also reads without colour. @param {string} letters */
function strip(letters) {
  const recent = [...letters.slice(-stripLength)];
  const slots = [...letters.slice(-stripLength).padStart(stripLength, ' ')];
  const bars = (/** @type {string} */ letter, /** @type {string} */ tone, /** @type {number} */ reach) =>
    svg('path', { class: tone, d: slots.map((l, i) => (l === letter ? `M${i * 7 + 2},${12 - reach}v${2 * reach}` : '')).join('') });
  const failed = recent.filter((letter) => letter === 'f').length;
  return svg('svg', { class: 'strip', viewBox: `0 0 ${stripLength * 7 - 3} 24`, role: 'img' },
    svg('title', {}, `${failed} of the last ${count(recent.length, 'probe')} failed`),
    bars(' ', 'none', 4), bars('p', 'good', 4), bars('d', 'warn', 7), bars('f', 'bad', 10));
}

/** @param {Pool} pool @param {PoolNode} node */
function actionButton(pool, node) {
  const [action, label] = node.state === 'draining' || node.state === 'drained' ? ['enable', 'Enable'] : ['drain', 'Drain'];
  return h('button', {
    class: action === 'enable' ? 'act primary' : 'act', 'data-action': action, 'data-value': nodePath(pool, node),
    'aria-label': `${label} ${pool.name}/${node.name}`,
  }, label);
}

/** What hlb why prints. @param {PoolNode} node @param {NodeDetail} detail @param {number} now */
function explanation(node, detail, now) {
  /** @type {[string, string|undefined][]} */
  const facts = [
    ['Next', detail.next],
    ['Failing', detail.failing_dependencies?.join('; ')],
    ['Hint', detail.hint],
    ['So far', `${count(node.counts.requests, 'request')}, ${node.counts.failures.toLocaleString('en')} failed`],
    ['Streams', node.streams ? `${node.streams} open` : undefined],
  ];
  const entry = (/** @type {string} */ time, /** @type {string} */ tone, /** @type {string} */ word, /** @type {string} */ text) =>
    h('li', {}, h('time', { datetime: time }, clock(time, now)), h('b', { class: tone }, word), h('span', {}, text));
  return h('div', { class: 'why', 'data-key': 'why' },
    h('dl', {}, ...facts.flatMap(([name, text]) => (text ? [h('dt', {}, name), h('dd', {}, text)] : []))),
    h('div', {}, h('h3', {}, 'Last probes'), h('ol', {}, ...detail.probes.slice(-5).reverse().map((p) =>
      entry(p.time, { pass: 'good', degraded: 'warn' }[p.result] ?? 'bad', p.result, p.cause ?? latency(p.latency_seconds))))),
    h('div', {}, h('h3', {}, 'Last changes'), h('ol', {}, ...detail.transitions.slice(-5).reverse().map((t) =>
      entry(t.time, tones[t.to], t.to, t.reason)))));
}
