// The summary at the top, and the lists of events, monitors and certificates.

import { h } from './dom.js';
import { clock, count, day, latency, span } from './format.js';
import { badge } from './pools.js';

/**
 * @import { Certificate, Happening, Monitor, Status, Traffic } from './api.js'
 * @typedef {{tone: string, headline: string, detail: string}} Summary
 */

/** @param {Status} status @param {Traffic} traffic @param {number} now @returns {Summary} */
export function summarize(status, traffic, now) {
  const nodes = status.pools.flatMap((pool) => pool.nodes
    .filter((node) => !node.leaving)
    .map((node) => ({ ...node, name: `${pool.name}/${node.name}` })));
  const inState = (/** @type {string[]} */ ...states) =>
    nodes.filter((node) => states.includes(node.state)).map((node) => `${node.name} is ${node.state}`);
  const certificates = (/** @type {string} */ tone) => (status.certificates ?? [])
    .filter((c) => certificateState(c, now).tone === tone)
    .map((c) => `The certificate for ${c.names[0]} needs attention`);

  const bad = [
    ...status.pools.filter((pool) => pool.serving === 0).map((pool) => `Pool ${pool.name} has no ready node`),
    ...(status.monitors ?? []).filter((m) => m.state === 'down').map((m) => `Monitor ${m.name} is down`),
    ...certificates('bad'),
  ];
  const warn = [
    ...failingRequests(traffic),
    ...inState('unready', 'damped', 'ejected', 'degraded'),
    ...nodes.filter((node) => node.liveness?.state === 'dead').map((node) => `${node.name} fails its liveness probe`),
    ...(status.last_reload?.error ? ['The last reload failed'] : []),
    ...certificates('warn'),
    ...(status.warnings ?? []),
  ];
  const news = [...bad, ...warn];
  const headline = news.shift() ?? 'Everything is healthy';
  news.push(...inState('starting', 'draining', 'drained'));
  news.push(...(status.old_processes ?? []).map((old) => `Old process ${old.pid} has ${count(old.connections, 'connection')} left`));
  if (news.length > 4) news.splice(3, Infinity, `${news.length - 3} more`);
  if (nodes.length > 0) news.unshift(`${nodes.filter((node) => node.serving).length} of ${count(nodes.length, 'node')} serving`);
  return { tone: bad.length ? 'bad' : warn.length ? 'warn' : 'good', headline, detail: news.join(' · ') };
}

/** Every probe may pass while the application fails its users. @param {Traffic} traffic */
function failingRequests({ samples }) {
  const recent = samples.slice(-5);
  const errors = recent.reduce((sum, s) => sum + s.errors, 0);
  const share = errors / recent.reduce((sum, s) => sum + s.requests, 0);
  return errors >= 3 && share >= 0.05 ? [`${Math.round(share * 100)}% of requests get a 5xx`] : [];
}

/** @param {Summary} summary */
export function summarySection({ tone, headline, detail }) {
  return h('section', { class: `summary ${tone}`, 'data-key': 'summary' },
    h('span', { class: 'sign', 'aria-hidden': true }),
    h('div', {}, h('h1', { 'aria-live': 'polite' }, headline), h('p', {}, detail)));
}

/** @param {Status} status @param {Happening[]} events @param {number} now */
export function lowerPanels({ monitors = [], certificates = [] }, events, now) {
  return h('div', { class: 'lower', 'data-key': 'lower' },
    panel('Events', events.length === 0
      ? h('p', { class: 'empty' }, 'Nothing has happened yet.')
      : h('ol', { class: 'events', tabindex: 0, 'aria-label': 'Events, newest first' }, ...events.toReversed().map((e) => eventRow(e, now)))),
    monitors.length + certificates.length > 0 && h('div', { class: 'view' },
      monitors.length > 0 && panel('Monitors', h('ul', {}, ...monitors.map((m) => monitorRow(m, now)))),
      certificates.length > 0 && panel('Certificates', h('ul', {}, ...certificates.map((c) => certificateRow(c, now))))));
}

/** @param {string} title @param {Element} content */
function panel(title, content) {
  return h('section', { 'data-key': title, 'aria-label': title },
    h('div', { class: 'section-head' }, h('h2', {}, title)),
    h('div', { class: 'card' }, content));
}

/** @param {Happening} event @param {number} now */
function eventRow(event, now) {
  const tone = { error: 'bad', warning: 'warn' }[event.level] ?? 'idle';
  return h('li', { 'data-key': event.id },
    h('time', { datetime: event.time }, clock(event.time, now)),
    h('span', { class: `dot ${tone}`, role: 'img', 'aria-label': event.level }),
    h('span', { class: event.message.includes('\n') ? 'diagnostics' : undefined }, event.message));
}

/** @param {string} name @param {Element} state @param {(string|false|undefined)[]} facts @param {string|undefined} trouble */
function item(name, state, facts, trouble) {
  return h('li', { class: 'item' },
    h('b', {}, name), state,
    h('span', { class: 'sub' }, facts.filter(Boolean).join(' · ')),
    trouble && h('span', { class: 'sub reason' }, trouble));
}

/** @param {Monitor} m @param {number} now */
function monitorRow(m, now) {
  return item(m.name, badge({ up: 'good', down: 'bad', pending: 'idle' }[m.state], m.state), [
    m.target ?? 'heartbeat',
    !!m.latency_seconds && latency(m.latency_seconds),
    m.last_beat && `last ${span(now - Date.parse(m.last_beat))} ago`,
    m.due && m.state !== 'down' && `due in ${span(Date.parse(m.due) - now)}`,
  ], m.reason);
}

/** @param {Certificate} c @param {number} now */
function certificateRow(c, now) {
  const { tone, text } = certificateState(c, now);
  return item(c.names.join(', '), badge(tone, text), [!c.names.includes(c.issuer ?? '') && c.issuer, c.source === 'acme' ? 'renews by itself' : `from ${c.source.split('/').at(-1)}`], c.error);
}

/** @param {Certificate} c @param {number} now */
function certificateState(c, now) {
  if (!c.expires) return c.error ? { tone: 'bad', text: 'missing' } : { tone: 'idle', text: 'ordering' };
  const left = Date.parse(c.expires) - now;
  if (left <= 0) return { tone: 'bad', text: 'expired' };
  const margin = c.source === 'acme' ? day : 14 * day;
  return { tone: c.error || left < margin ? 'warn' : 'good', text: `${span(left)} left` };
}
