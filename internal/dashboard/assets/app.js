// Signing in, polling, and what the buttons do.

import { Client, Problem } from './api.js';
import { trafficSection } from './charts.js';
import { byId, patch } from './dom.js';
import { clock, count, span } from './format.js';
import { lowerPanels, summarize, summarySection } from './panels.js';
import { poolSection } from './pools.js';

/**
 * @import { Happening, NodeDetail, Status, Traffic } from './api.js'
 *
 * @typedef {object} View Everything that the page is drawn from.
 * @property {Status} [status]
 * @property {Traffic} traffic
 * @property {Happening[]} events
 * @property {number} now When the status was read.
 * @property {boolean} lost The last poll failed.
 * @property {boolean} mayChange
 * @property {number} [range] What the charts cover, in milliseconds, once it is chosen.
 * @property {number} [pointer] Where it is over the charts, from 0 to 1.
 * @property {Set<string>} expanded The pools that show all their nodes.
 * @property {string} [opened] The path of the node whose detail is shown.
 * @property {NodeDetail} [detail]
 */

const maxEvents = 100;
const maxSamples = 1800;

const page = byId('view', HTMLDivElement);
const form = byId('sign-in', HTMLFormElement);
const field = byId('token', HTMLInputElement);
const dialog = byId('dialog', HTMLDialogElement);

/** @type {Client|undefined} */
let client;
let view = emptyView();
/** Ends the pause between two polls. */
let pollNow = () => {};

/** @returns {View} */
function emptyView() {
  const traffic = { interval_seconds: 1, samples: [] };
  return { traffic, events: [], now: 0, lost: false, mayChange: false, expanded: new Set() };
}

function render() {
  const { status, now, lost } = view;
  const summary = status && !lost ? summarize(status, view.traffic, now) : {
    tone: 'bad', headline: 'hlb does not answer',
    detail: status ? `This is how things stood at ${clock(now, Date.now())}. Trying again.` : 'Trying again.',
  };
  document.title = summary.tone === 'good' ? 'hlb' : `${summary.headline} · hlb`;
  byId('about', HTMLSpanElement).textContent = status
    ? `${status.version} · up ${span(now - Date.parse(status.started))} · ${count(status.connections, 'connection')}`
    : '';
  page.classList.toggle('lost', lost);
  patch(page, [
    summarySection(summary),
    ...(status ? [trafficSection(view), ...status.pools.map((pool) => poolSection(pool, view)), lowerPanels(status, view.events, now)] : []),
  ]);
}

/** @param {Client} api @param {View} into */
async function refresh(api, into) {
  const { opened } = into;
  const [status, traffic, events, detail] = await Promise.all([
    api.status(),
    api.traffic(into.traffic.samples.at(-1)?.time ?? ''),
    api.events(into.events.at(-1)?.id, maxEvents),
    opened ? api.node(opened).catch(() => undefined) : undefined,
  ]);
  traffic.samples = [...into.traffic.samples, ...traffic.samples].slice(-maxSamples);
  Object.assign(into, { status, traffic, events: [...into.events, ...events].slice(-maxEvents), now: api.now() });
  if (opened === into.opened) into.detail = detail;
}

/** Polls until the next sign-in or sign-out. @param {string} token */
async function signIn(token) {
  const api = (client = new Client(token));
  const own = (view = emptyView());
  let role = '';
  while (client === api) {
    const asked = new Promise((resolve) => { pollNow = () => resolve(undefined); });
    let failure;
    try {
      role ||= (await api.access()).role;
      await refresh(api, own);
    } catch (error) {
      failure = error;
    }
    if (client !== api) return;
    if (failure instanceof Problem && (failure.code === 'unauthorized' || failure.code === 'forbidden')) {
      signOut(role === 'beat' ? 'That token is only for heartbeats.' : 'That token or link is wrong, or has expired.');
      return;
    }
    // A link expires, so it may stay for other tabs. A token goes with this one.
    if (role) (role === 'dashboard' ? localStorage : sessionStorage).setItem('token', token);
    Object.assign(own, { lost: failure !== undefined, mayChange: role === 'admin' || role === 'dashboard' });
    showSignedIn(true);
    render();
    await Promise.race([asked, new Promise((resolve) => { setTimeout(resolve, pollInterval(own)); })]);
  }
}

/** Large pools are read less often, to keep the cost to the server level. @param {View} shown */
function pollInterval({ status }) {
  const nodes = status?.pools.reduce((sum, pool) => sum + pool.nodes.length, 0) ?? 0;
  return document.hidden ? 30e3 : Math.max(1000, nodes * 3);
}

/** @param {string} why */
function signOut(why) {
  client = undefined;
  localStorage.removeItem('token');
  sessionStorage.removeItem('token');
  page.replaceChildren();
  document.title = 'hlb';
  byId('about', HTMLSpanElement).textContent = '';
  byId('sign-in-error', HTMLParagraphElement).textContent = why;
  showSignedIn(false);
  field.focus();
}

/** @param {boolean} signedIn */
function showSignedIn(signedIn) {
  form.hidden = signedIn;
  page.hidden = byId('sign-out', HTMLButtonElement).hidden = !signedIn;
}

/** @param {string} title @param {string} text @param {boolean} offerForce @returns {Promise<boolean>} */
function ask(title, text, offerForce) {
  byId('dialog-title', HTMLHeadingElement).textContent = title;
  byId('dialog-text', HTMLParagraphElement).textContent = text;
  byId('dialog-force', HTMLButtonElement).hidden = !offerForce;
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => { dialog.onclose = () => resolve(dialog.returnValue === 'force'); });
}

/** @param {string} path */
async function drain(path) {
  try {
    await client?.drain(path, false);
  } catch (error) {
    if (!(error instanceof Problem && error.code === 'last_ready_node')) throw error;
    const text = 'With this node drained the pool has none left, and its requests fail with 503 until one is enabled.';
    if (await ask('Drain the last ready node?', text, true)) await client?.drain(path, true);
  }
}

/** @param {string} theme "light", "dark", or "" to follow the system */
function setTheme(theme) {
  localStorage.setItem('theme', theme);
  document.documentElement.dataset.theme = theme;
  byId('theme', HTMLButtonElement).textContent = `Theme: ${theme || 'auto'}`;
}

/** @type {Record<string, (value: string) => void|Promise<void>>} */
const actions = {
  drain,
  enable: (path) => client?.enable(path),
  open(path) {
    view.opened = view.opened === path ? undefined : path;
    view.detail = undefined;
  },
  expand(pool) {
    if (!view.expanded.delete(pool)) view.expanded.add(pool);
  },
  range(ms) {
    view.range = Number(ms);
  },
  theme: () => setTheme({ dark: 'light', light: '' }[document.documentElement.dataset.theme ?? ''] ?? 'dark'),
  'sign-out': () => signOut(''),
};

document.addEventListener('click', async ({ target }) => {
  const button = target instanceof Element ? target.closest('button') : null;
  const action = actions[button?.dataset.action ?? ''];
  if (!action) return;
  try {
    await action(button?.dataset.value ?? '');
  } catch (error) {
    void ask('That did not work', error instanceof Problem ? error.message : 'hlb gave no answer. Check the state before trying again.', false);
  }
  if (client && view.status) render();
  pollNow();
});

/** @param {PointerEvent} event */
function point({ target, clientX, type }) {
  const plot = type === 'pointermove' && target instanceof Element ? target.closest('.plot')?.getBoundingClientRect() : undefined;
  const pointer = plot && (clientX - plot.left) / plot.width;
  const section = page.querySelector('[data-key="traffic"]');
  if (pointer === view.pointer || !section) return;
  view.pointer = pointer;
  patch(section, [...trafficSection(view).childNodes]);
}

/** Signs in with the link's token if there is one, and takes it out of the address bar. */
function start() {
  const linked = new URLSearchParams(location.hash.slice(1)).get('token');
  if (linked) history.replaceState(null, '', location.pathname);
  const token = linked ?? sessionStorage.getItem('token') ?? localStorage.getItem('token');
  if (token) submit(token);
  else signOut('');
}

/** @param {string} token */
function submit(token) {
  if (/^[!-~]+$/.test(token)) void signIn(token);
  else signOut('A token has no spaces or accents. Copy it again.');
}

form.addEventListener('submit', (event) => {
  event.preventDefault();
  submit(field.value.trim().replace(/^.*#token=/, ''));
  field.value = '';
});
page.addEventListener('pointermove', point);
page.addEventListener('pointerleave', point);
document.addEventListener('visibilitychange', () => pollNow());
window.addEventListener('hashchange', start);
setTheme(localStorage.getItem('theme') ?? '');
start();
