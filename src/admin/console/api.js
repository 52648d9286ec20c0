// The admin API. Paths are relative, so the console also works under a proxy's prefix.

/**
 * @typedef {object} Operation
 * @property {string} id
 * @property {string | string[]} key
 * @property {"running" | "unknown" | "completed" | "failed" | "rejected"} state
 * @property {string} [reason]
 * @property {number} attempts
 * @property {string} route
 * @property {string} method
 * @property {string} path
 * @property {Record<string, string>} labels
 * @property {string} updated_at
 * @property {string} expires_at
 * @property {string} [quiet_at]
 * @property {{status: number, sha256: string | null}} [response]
 * @property {Entry[]} history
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
 * @property {boolean} draining
 * @property {{unknown_operations: number, oldest_unknown_seconds: number, event_backlog: number} | null} store
 * @property {{noticed_at: string, held: boolean, accepted_at: string | null} | null} loss
 * @property {string[]} routes
 * @property {Upstream[]} upstreams
 * @property {Record<string, number>} requests
 * @property {number} duplicates_prevented
 * @property {{at: string, requests: Record<string, number>}[]} traffic
 */

/** @typedef {{at: string, attempt: number, event: string, status: number | null, note: string | null}} Entry */
/** @typedef {{status: number, headers: Record<string, string>, body: string}} Answer */
/** @typedef {{as: "completed" | "not_run", note: string, response?: Answer}} Verdict */

const TIMEOUT = 30_000;
const TOKEN = "oncegate-token";

/** Sends `refused` when the gateway does not accept the token. */
export const session = new EventTarget();

let clockOffset = 0;

export class Problem extends Error {
  /**
   * @param {number} status 0 if no answer came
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
  const found = /** @type {Overview} */ (await call("overview"));
  clockOffset = Date.parse(found.now) - Date.now();
  return found;
}

/**
 * @param {Record<string, string>} query
 * @returns {Promise<{operations: Operation[], next: string | null}>}
 */
export async function list(query) {
  return /** @type {Awaited<ReturnType<typeof list>>} */ (await call(`operations?${new URLSearchParams(query)}`));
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
  return /** @type {Operation} */ (await call(`operations/${id}`));
}

/**
 * @param {Operation} seen The operation as it was shown. If it has run again since, the verdict is refused.
 * @param {Verdict} verdict
 * @returns {Promise<void>}
 */
export async function resolve(seen, verdict) {
  await call(`operations/${seen.id}/resolve`, JSON.stringify({ ...verdict, attempts: seen.attempts }));
}

/**
 * @param {string} path
 * @param {string | null} [body]
 * @returns {Promise<unknown>}
 */
async function call(path, body = null) {
  // A header holds bytes, so a token beyond ASCII goes as its UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(TOKEN) ?? ""));
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  let response, json;
  try {
    const signal = AbortSignal.timeout(TIMEOUT);
    response = await fetch(`v1/${path}`, { method: body ? "POST" : "GET", headers, body, signal });
    json = await response.json();
  } catch {
    throw new Problem(0, `The gateway does not answer.${body ? " The verdict may have been stored." : ""}`);
  }
  if (response.ok) return json;
  if (response.status === 401) session.dispatchEvent(new Event("refused"));
  throw new Problem(response.status, String(json?.detail ?? response.statusText));
}
