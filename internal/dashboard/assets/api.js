// The admin API, and the parts of its JSON that the dashboard reads.

/**
 * @typedef {object} Status
 * @property {string} version
 * @property {string} started
 * @property {number} connections
 * @property {{time: string, error?: string}} [last_reload]
 * @property {Pool[]} pools
 * @property {Certificate[]} [certificates]
 * @property {Monitor[]} [monitors]
 * @property {{pid: number, connections: number}[]} [old_processes]
 * @property {string[]} [warnings]
 *
 * @typedef {object} Pool
 * @property {string} name
 * @property {string} check
 * @property {number} serving
 * @property {number} held
 * @property {number} queued
 * @property {{holder: string}} [roll]
 * @property {string[]} [notes]
 * @property {PoolNode[]} nodes
 *
 * @typedef {'starting'|'ready'|'degraded'|'unready'|'damped'|'ejected'|'draining'|'drained'} State
 *
 * @typedef {object} PoolNode
 * @property {string} name
 * @property {string} address
 * @property {State} state
 * @property {string} reason
 * @property {string} since
 * @property {number} in_flight
 * @property {number} streams
 * @property {boolean} serving
 * @property {number} weight
 * @property {boolean} [backup]
 * @property {boolean} [leaving]
 * @property {string} origin
 * @property {number} latency_seconds
 * @property {string} recent_probes
 * @property {string} [drain_deadline]
 * @property {{state: string, reason?: string}} [liveness]
 * @property {{requests: number, failures: number}} counts
 *
 * @typedef {object} NodeDetail
 * @property {string} [next]
 * @property {string} [hint]
 * @property {string[]} [failing_dependencies]
 * @property {{time: string, result: string, latency_seconds: number, cause?: string}[]} probes
 * @property {{time: string, from: State, to: State, reason: string}[]} transitions
 *
 * @typedef {{names: string[], source: string, issuer?: string, expires?: string, error?: string}} Certificate
 *
 * @typedef {object} Monitor
 * @property {string} name
 * @property {string} kind
 * @property {string} [target]
 * @property {'pending'|'up'|'down'} state
 * @property {string} [reason]
 * @property {string} [last_beat]
 * @property {string} [due]
 * @property {number} [latency_seconds]
 *
 * @typedef {{id: number, time: string, level: string, pool?: string, node?: string, message: string}} Happening
 * @typedef {{time: string, requests: number, errors: number, retries: number, p50_seconds: number, p99_seconds: number}} Sample
 * @typedef {{interval_seconds: number, samples: Sample[]}} Traffic
 */

const callTimeout = 8000;

/** An answer in which the API refused or failed. */
export class Problem extends Error {
  /** @param {string} code @param {string} detail */
  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}

export class Client {
  #token;
  #skew = 0;

  /** @param {string} token */
  constructor(token) {
    this.#token = token;
  }

  /** The server's time, since ages are worked out from its timestamps. */
  now() {
    return Date.now() + this.#skew;
  }

  /** @returns {Promise<{role: string}>} */
  async access() {
    return (await this.#call('GET', 'access')).json();
  }

  /** @returns {Promise<Status>} */
  async status() {
    return (await this.#call('GET', 'status')).json();
  }

  /** @param {string} after @returns {Promise<Traffic>} */
  async traffic(after) {
    return (await this.#call('GET', `traffic?${new URLSearchParams({ after })}`)).json();
  }

  /**
   * The events after an ID, or without one the latest.
   * @param {number|undefined} after @param {number} history @returns {Promise<Happening[]>}
   */
  async events(after, history) {
    const from = after === undefined ? `history=${history}` : `after=${after}`;
    const stream = await (await this.#call('GET', `events?follow=false&${from}`)).text();
    return stream.split('\n').filter((line) => line.startsWith('data: ')).map((line) => JSON.parse(line.slice(6)));
  }

  /** @param {string} path a nodePath @returns {Promise<NodeDetail>} */
  async node(path) {
    return (await this.#call('GET', path)).json();
  }

  /** @param {string} path a nodePath @param {boolean} force */
  async drain(path, force) {
    await this.#call('POST', `${path}/drain?wait=false&force=${force}`);
  }

  /** @param {string} path a nodePath */
  async enable(path) {
    await this.#call('POST', `${path}/enable`);
  }

  /** @param {string} method @param {string} path */
  async #call(method, path) {
    const answer = await fetch(`v1/${path}`, {
      method,
      headers: { Authorization: `Bearer ${this.#token}` },
      signal: AbortSignal.timeout(callTimeout),
    });
    // Date counts whole seconds, so it only corrects a clock that is well off.
    const skew = Date.parse(answer.headers.get('Date') ?? '') - Date.now();
    this.#skew = Math.abs(skew) > 3000 ? skew + 500 : 0;
    if (!answer.ok) {
      const problem = await answer.json().catch(() => ({ code: '', detail: `The answer was ${answer.status}.` }));
      throw new Problem(problem.code, problem.detail);
    }
    return answer;
  }
}

/** @param {Pool} pool @param {PoolNode} node */
export function nodePath(pool, node) {
  return `pools/${encodeURIComponent(pool.name)}/nodes/${encodeURIComponent(node.name)}`;
}
