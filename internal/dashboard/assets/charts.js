// The charts of traffic, errors and latency.

import { h, svg } from './dom.js';
import { amount, clock, latency } from './format.js';

/**
 * @import { Traffic } from './api.js'
 * @import { View } from './app.js'
 *
 * @typedef {object} Point One or more samples, with rates per second.
 * @property {number} time
 * @property {number} requests
 * @property {number} errors
 * @property {number} retries
 * @property {number} p50 NaN when there was no request.
 * @property {number} p99
 *
 * @typedef {{label: string, field: keyof Point, tone: string}} Series
 * @typedef {{title: string, format: (n: number) => string, least: number, series: Series[], rare?: boolean}} Chart
 *   A rare thing is drawn only where it occurs, so that a healthy chart is blank.
 */

const width = 300;
const height = 100;
const maxPoints = 150;
const ranges = [{ label: '1 min', ms: 60e3 }, { label: '5 min', ms: 300e3 }, { label: '1 hour', ms: 3600e3 }];

/** @type {Chart[]} */
const charts = [
  { title: 'Requests', format: amount, least: 1, series: [{ label: 'per second', field: 'requests', tone: 'accent' }] },
  {
    title: 'Errors', format: amount, least: 1, rare: true, series: [
      { label: '5xx/s', field: 'errors', tone: 'bad' },
      { label: 'retries/s', field: 'retries', tone: 'warn' },
    ],
  },
  {
    title: 'Latency', format: latency, least: 0.001, series: [
      { label: 'median', field: 'p50', tone: 'accent' },
      { label: 'p99', field: 'p99', tone: 'violet' },
    ],
  },
];

/** @param {View} view */
export function trafficSection({ traffic, range: chosen, pointer, now }) {
  const range = chosen ?? (traffic.samples.length * traffic.interval_seconds < 150 ? 60e3 : 300e3);
  const end = Date.parse(traffic.samples.at(-1)?.time ?? '') || now;
  const points = condense(traffic, end - range, range);
  const x = (/** @type {Point} */ point) => (1 - (end - point.time) / range) * width;
  const pointed = pointer === undefined ? undefined : points.find((point) => x(point) >= pointer * width);
  const from = ranges.find(({ ms }) => ms === range)?.label;

  return h('section', { 'data-key': 'traffic', 'aria-labelledby': 'traffic-title' },
    h('div', { class: 'section-head' },
      h('h2', { id: 'traffic-title' }, 'Traffic'),
      h('div', { class: 'segments', role: 'group', 'aria-label': 'Time shown' }, ...ranges.map(({ label, ms }) =>
        h('button', { 'data-action': 'range', 'data-value': ms, 'aria-pressed': ms === range }, label)))),
    h('div', { class: 'charts' }, ...charts.map((chart) =>
      h('div', { class: 'card chart' },
        h('h3', {}, chart.title),
        readings(chart, pointed ?? points.at(-1)),
        plot(chart, points, x, pointed),
        h('div', { class: 'axis' }, h('span', {}, `${from} ago`), h('span', {}, pointed ? clock(pointed.time, now) : 'now'))))));
}

/**
 * Merges samples into at most maxPoints. Slots are tied to the clock, so that
 * the line does not change shape as it moves. A merged p99 is the worst one.
 * @param {Traffic} traffic @param {number} start @param {number} range @returns {Point[]}
 */
function condense({ samples, interval_seconds }, start, range) {
  const slot = range / maxPoints;
  const shown = samples.filter((sample) => Date.parse(sample.time) >= start);
  return [...Map.groupBy(shown, (sample) => Math.floor(Date.parse(sample.time) / slot)).values()].map((group) => {
    const sum = (/** @type {(s: typeof group[0]) => number} */ of) => group.reduce((total, s) => total + of(s), 0);
    const requests = sum((s) => s.requests);
    const seconds = group.length * interval_seconds;
    return {
      time: Math.max(...group.map((s) => Date.parse(s.time))),
      requests: requests / seconds,
      errors: sum((s) => s.errors) / seconds,
      retries: sum((s) => s.retries) / seconds,
      p50: sum((s) => s.p50_seconds * s.requests) / requests,
      p99: requests ? Math.max(...group.map((s) => s.p99_seconds)) : NaN,
    };
  });
}

/** @param {Chart} chart @param {Point|undefined} point */
function readings(chart, point) {
  return h('p', { class: 'readings' }, ...chart.series.map(({ label, field, tone }) => {
    const value = point?.[field] ?? NaN;
    return h('span', { class: `reading ${tone}` }, h('b', {}, Number.isNaN(value) ? '–' : chart.format(value)), ' ', h('span', {}, label));
  }));
}

/** @param {Chart} chart @param {Point[]} points @param {(p: Point) => number} x @param {Point|undefined} pointed */
function plot(chart, points, x, pointed) {
  const peak = Math.max(0, ...chart.series.flatMap(({ field }) => points.map((point) => point[field] || 0)));
  const top = roundUp(Math.max(peak * 1.1, chart.least));
  const shapes = chart.series.toReversed().map(({ field, tone }) => {
    const y = (/** @type {Point} */ point) => height * (1 - point[field] / top);
    let line = '';
    let area = '';
    const drawn = points.map((point, i) =>
      (chart.rare ? points.slice(Math.max(i - 1, 0), i + 2).some((near) => near[field] > 0) : !Number.isNaN(point[field])));
    for (const run of unbrokenRuns(points, drawn)) {
      const xs = run.map(x);
      const path = run.map((point) => `${x(point).toFixed(1)},${y(point).toFixed(1)}`).join(' ');
      line += `M${path}h0`;
      area += `M${xs[0]},${height} ${path}V${height}z`;
    }
    return svg('g', { class: tone }, svg('path', { class: 'area', d: area }), svg('path', { class: 'line', d: line }));
  });
  return h('div', { class: 'plot' },
    h('span', { class: 'scale', 'aria-hidden': true }, chart.format(top)),
    svg('svg', { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': `Highest value: ${chart.format(peak)}` },
      svg('path', { class: 'grid', d: `M0,0H${width}M0,${height / 2}H${width}M0,${height}H${width}` }),
      ...shapes,
      pointed && svg('path', { class: 'cursor', d: `M${x(pointed)},0V${height}` })));
}

/** @param {Point[]} points @param {boolean[]} drawn */
function unbrokenRuns(points, drawn) {
  let gaps = 0;
  return [...Map.groupBy(points, (_, i) => (drawn[i] ? gaps : -++gaps))].filter(([key]) => key >= 0).map(([, run]) => run);
}

/** The next round number, such as 20 or 500. @param {number} n */
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * ([1, 2, 3, 5].find((step) => step * power >= n) ?? 10);
}
