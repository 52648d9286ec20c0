// The admin API. Paths are relative, so the console also works under a proxy's prefix.

/**
 * @typedef {object} Operation
 * @property {string} id
 * @property {string | string[]} key
 * @property {"queued" | "running" | "unknown" | "completed" | "failed" | "rejected" | "cancelled"} state
 * @property {string} [reason]
 * @property {string} [cause]
 * @property {number} attempts
 * @property {string} route
 * @property {string} method
 * @property {string} path
 * @property {Record<string, string>} labels
 * @property {string} created_at
 * @property {string} updated_at
 * @property {string | null} expires_at
 * @property {string} [quiet_at]
 * @property {{status: number, sha256: string | null}} [response]
 * @property {{count: number, last_at: string | null}} replays
 * @property {{accepted_at: string, due_at: string | null, give_up_at: string | null, size: number, undelivered: boolean}} [queue]
 * @property {number} [waiting_behind]
 * @property {Entry[]} history
 */

/**
 * @typedef {object} Queue
 * @property {string} route
 * @property {number | null} depth
 * @property {number | null} oldest_seconds
 * @property {number | null} undelivered
 * @property {Obstacle | null} obstacle
 */

/**
 * @typedef {object} Server
 * @property {string} url
 * @property {string | null} address
 * @property {"healthy" | "unchecked" | "unhealthy" | "unreachable" | "failing" | "draining"} state
 * @property {number} in_flight
 * @property {number} requests
 */

/**
 * @typedef {object} Upstream
 * @property {string} name
 * @property {"closed" | "half_open" | "open" | null} breaker
 * @property {number | null} retry_budget_remaining
 * @property {number} in_flight
 * @property {number} late
 * @property {number} max_in_flight
 * @property {Server[]} servers
 */

/**
 * @typedef {object} Overview
 * @property {string} version
 * @property {string} now
 * @property {string} started_at
 * @property {{name: string, role: "operator" | "viewer"}} operator
 * @property {boolean} draining
 * @property {boolean | null} store_writable
 * @property {{unknown_operations: number, oldest_unknown_seconds: number, event_backlog: number} | null} store
 * @property {Loss | null} loss
 * @property {string[]} routes
 * @property {Upstream[]} upstreams
 * @property {Record<string, number>} requests
 * @property {number} duplicates_prevented
 * @property {{at: string, requests: Record<string, number>, backend_errors: Record<string, number>}[]} traffic
 */

/**
 * @typedef {object} Entry
 * @property {string} at
 * @property {number} attempt
 * @property {string} event
 * @property {number | null} status
 * @property {string | null} note
 * @property {string} [by]
 */

/** @typedef {{operations: Operation[], next: string | null, scanned?: number, unreadable?: number, unreadable_ids?: string[]}} Page */
/** @typedef {"moved" | "route_gone" | "not_enforcing" | "held" | "breaker_open" | "slowed"} Obstacle */
/** @typedef {{noticed_at: string, held: boolean, accepted_at: string | null, note: string | null}} Loss */
/** @typedef {{name: string, value?: string, value_base64?: string}} Header */
/** @typedef {{status: number, headers: Header[], body?: string, body_base64?: string}} Answer */
/** @typedef {{as: "completed" | "not_run", note: string, response?: Answer}} Verdict */
/** @typedef {"resolve" | "amend" | "reopen" | "erase" | "redeliver" | "cancel"} Action */
/** @typedef {Verdict | {note: string, response?: Answer, updated_at?: string}} Details */

const TIMEOUT = 30_000;
/** The overview and the queues' counts ask nothing of the store, so a gateway that takes this long over them is stuck. */
const OVERVIEW_TIMEOUT = 3000;
const TOKEN = "oncegate-token";

/** Sends `refused` when the gateway does not accept the token. */
export const session = new EventTarget();

/** @type {Set<(operation: Operation) => void>} Each is told of every operation that is read by id, or changed. */
export const watchers = new Set();

/** @type {Set<{id: string}>} The readings that are on their way, and that no change has overtaken. */
const readings = new Set();

let clockOffset = 0;

export class Problem extends Error {
  /**
   * @param {number} status 0 if no answer came from the gateway
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {unknown} error
 * @returns {Problem}
 */
export function problemOf(error) {
  return error instanceof Problem ? error : new Problem(0, String(error));
}

/**
 * The token lasts as long as the tab, and is no cookie, so no other site can make the browser send it.
 * @param {string} token
 * @returns {void}
 */
export function setToken(token) {
  sessionStorage.setItem(TOKEN, token);
}

/** @returns {boolean} */
export function hasToken() {
  return Boolean(sessionStorage.getItem(TOKEN));
}

/** @returns {number} The store's time, which this browser's clock need not match. */
export function now() {
  return Date.now() + clockOffset;
}

/** @returns {Promise<Overview>} */
export async function overview() {
  const found = /** @type {Overview} */ (await call("overview", { signal: AbortSignal.timeout(OVERVIEW_TIMEOUT) }));
  clockOffset = Date.parse(found.now) - Date.now();
  return found;
}

/** @returns {Promise<Queue[]>} */
export async function queues() {
  return /** @type {{queues: Queue[]}} */ (await call("queues", { signal: AbortSignal.timeout(OVERVIEW_TIMEOUT) })).queues;
}

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<Page>}
 */
export async function list(query, signal) {
  return /** @type {Page} */ (await call(`operations?${query}`, { signal }));
}

/**
 * @param {string} text
 * @returns {boolean}
 */
export function isId(text) {
  return /^[0-9a-f]{32}$/i.test(text);
}

/**
 * @param {string} id
 * @returns {Promise<Operation>}
 */
export async function show(id) {
  const reading = { id };
  readings.add(reading);
  try {
    const found = /** @type {Operation} */ (await call(`operations/${id}`));
    // `updated_at` cannot tell which is newer, since a refused retry or a restored store puts it back.
    return readings.has(reading) ? announced(found) : found;
  } finally {
    readings.delete(reading);
  }
}

/**
 * The gateway records each reading under the operator's name, so this is only for when they ask.
 * @param {string} id
 * @returns {Promise<Answer>}
 */
export async function answer(id) {
  return /** @type {Answer} */ (await call(`operations/${id}/answer?headers=list`));
}

/**
 * @param {Operation} seen The operation as it was shown. If it has run again since, the change is refused.
 * @param {Action} action
 * @param {Details} details
 * @returns {Promise<Operation>}
 */
export async function change(seen, action, details) {
  const body = JSON.stringify({ ...details, attempts: seen.attempts });
  const changed = await call(`operations/${seen.id}/${action}`, { body });
  readings.forEach((reading) => reading.id === seen.id && readings.delete(reading));
  return announced(changed);
}

/**
 * @param {string} note
 * @returns {Promise<Loss>}
 */
export async function acceptLoss(note) {
  return /** @type {Loss} */ (await call("store/accept-loss", { body: JSON.stringify({ note }) }));
}

/**
 * @param {unknown} json
 * @returns {Operation}
 */
function announced(json) {
  const operation = /** @type {Operation} */ (json);
  watchers.forEach((watcher) => watcher(operation));
  return operation;
}

/**
 * @param {string} path
 * @param {{body?: string, signal?: AbortSignal}} [options]
 * @returns {Promise<unknown>}
 */
async function call(path, { body, signal: cancel } = {}) {
  // A header holds bytes, so a token beyond ASCII goes as its UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(TOKEN) ?? ""));
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  let response, json;
  try {
    const signal = AbortSignal.any([AbortSignal.timeout(TIMEOUT), ...(cancel ? [cancel] : [])]);
    response = await fetch(`v1/${path}`, { method: body ? "POST" : "GET", headers, body, signal });
    json = await response.json();
  } catch {
    const fault = response?.ok === false ? `The call failed with ${response.status}.` : "The gateway does not answer.";
    throw new Problem(0, `${fault}${body ? " The change may have been stored." : ""}`);
  }
  if (response.ok) return json;
  if (response.status === 401) session.dispatchEvent(new Event("refused"));
  throw new Problem(response.status, String(json?.detail ?? response.statusText));
}
