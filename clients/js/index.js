// Sends an action through oncegate at most once. types.d.ts describes the interface.

/** @import { CallOptions, ClientOptions, KeyStorage, Outcome, Result } from "./types.js" */

/**
 * What is stored about an action. It holds neither the body nor the credentials.
 * @typedef {object} Action
 * @property {string} key
 * @property {string} statusUrl
 * @property {number} digest Of the request.
 * @property {number} began
 * @property {boolean} [isAccepted] A queue has taken it.
 * @property {Outcome} [outcome] Only a final one.
 */

/**
 * @typedef {object} Answer
 * @property {Response} [response] Absent if none arrived whole.
 * @property {number} status 0 if there is no response, or if a browser hides a redirect.
 * @property {string} text
 * @property {string} code Only the gateway's own errors have one.
 */

/** @typedef {{ url: string, method: string, headers: Headers, body: ArrayBuffer }} Message */
/** @typedef {{ outcome: Outcome, response?: Response }} End */
/** @typedef {{ next: () => Promise<Step>, after?: Answer }} Again It pauses first if it comes `after` an answer. */
/** @typedef {End | Again} Step */

const STATUS_PATH = "/_oncegate/status";
const FINAL = ["done", "refused", "cancelled"];
const IN_DOUBT = ["outcome_unknown", "credentials_changed", "key_reused", "key_too_old"];
/** Just over a route's default `timeout`. */
const LONGEST_CALL = 35_000;
const LONGEST_LOOKUP = 10_000;
const LONGEST_JITTER = 10_000;

/** @type {typeof import("./types.js").createClient} */
export const createClient = (options = {}) => {
  const settings = {
    storage: options.storage ?? browserStorage(),
    deadline: options.deadline ?? 60_000,
    retention: options.retention ?? 23 * 3_600_000,
    fetch: options.fetch ?? ((url, init) => fetch(url, init)),
  };
  /** @param {string} name @param {CallOptions} call @param {"lookUp" | "cancel"} step */
  const resume = async (name, call, step) => {
    const action = await load(settings.storage, name);
    return action && new Call(settings, name, action, call).run(step);
  };
  return {
    async send(name, url, call = {}) {
      const message = await prepare(url, call);
      const { action, isNew } = await exclusively(() => begin(settings.storage, name, message));
      return new Call(settings, name, action, call, message, !isNew).run(isNew ? "send" : "lookUp");
    },
    check: (name, call = {}) => resume(name, call, "lookUp"),
    cancel: (name, call = {}) => resume(name, call, "cancel"),
    forget: (name) => exclusively(async () => void (await settings.storage.delete(slot(name)))),
  };
};

/** One call's work on an action. Each step gives an outcome, or the next step. */
class Call {
  /**
   * @param {Required<ClientOptions>} settings
   * @param {string} name
   * @param {Action} action
   * @param {CallOptions} options
   * @param {Message} [message] Without it, nothing is sent.
   * @param {boolean} [mayHaveRun] Whether an earlier try may have taken effect.
   */
  constructor(settings, name, action, { deadline = settings.deadline, ...init }, message, mayHaveRun = true) {
    this.settings = settings;
    this.name = name;
    this.action = action;
    this.init = init;
    this.message = message;
    this.mayHaveRun = mayHaveRun;
    this.endsAt = performance.now() + deadline;
  }

  /** @param {"send" | "lookUp" | "cancel"} first @returns {Promise<Result>} */
  async run(first) {
    const { key, outcome } = this.action;
    /** @type {Step} */
    let step = outcome ? { outcome, response: await this.result() } : await this[first]();
    for (let jitter = 500; "next" in step; step = await step.next()) {
      if (!step.after) continue;
      const pause = retryAfter(step.after) + Math.random() * jitter;
      if (pause >= this.timeLeft()) return { outcome: this.action.isAccepted ? "queued" : "pending", key };
      await sleep(pause, this.init.signal);
      jitter = Math.min(2 * jitter, LONGEST_JITTER);
    }
    if (!outcome && FINAL.includes(step.outcome)) await this.save({ outcome: step.outcome });
    return { ...step, key };
  }

  /** @returns {Promise<Step>} */
  async send() {
    if (!this.message) return { outcome: "pending" };
    const { url, method, body, headers } = this.message;
    headers.set("Idempotency-Key", this.action.key);
    const answer = await this.exchange(url, { method, body, headers });
    const { response, status, code } = answer;
    const mayHaveRunBefore = this.mayHaveRun;
    this.mayHaveRun = true;

    if (!response) return { next: () => this.lookUp(), after: answer };
    const isReplay = response.headers.has("Idempotent-Replayed");
    if (isReplay && status < 400) return { outcome: "done", response };
    if (response.ok)
      return isAcceptance(answer, this.action.key) ? this.accepted(answer) : { outcome: "done", response };
    if (code === "answer_unavailable") return { outcome: "done" };
    if (code === "cancelled") return { outcome: "cancelled" };
    if (IN_DOUBT.includes(code)) return { outcome: "unknown", response };
    if (isTransient(answer) && !isReplay) {
      // The store was down, so the gateway has no record that would stop a retry.
      if (response.headers.has("Idempotency-Protection")) return { outcome: "unknown", response };
      return { next: () => this.lookUp(), after: answer };
    }

    // A redirect may follow a success, and a route's rules may say the same of an error. The gateway knows.
    const lookup = await this.exchange(this.action.statusUrl);
    if (isTransient(lookup)) return { next: () => this.lookUp(), after: lookup };
    const { state } = json(lookup);
    if (state === "completed") return { outcome: storedOutcome(status), response };
    if (state === "queued" || state === "running" || state === "cancelled") return { next: () => this.lookUp() };
    const isRefusal = isReplay ? status === 402 : !mayHaveRunBefore && status >= 400 && status < 500;
    return { outcome: state === "failed" || (state !== "unknown" && isRefusal) ? "refused" : "unknown", response };
  }

  /** @param {Answer} answer @returns {Promise<Step>} */
  async accepted({ response }) {
    // The address may name the route. Its origin is never taken, since the credentials are sent there.
    const query = response?.headers.get("Location")?.match(/\?.*/)?.[0];
    const statusUrl = query ? new URL(query, this.action.statusUrl).href : this.action.statusUrl;
    await this.save({ isAccepted: true, statusUrl });
    return { next: () => this.lookUp() };
  }

  /** @returns {Promise<Step>} */
  async lookUp() {
    const wait = Math.floor(Math.min(this.timeLeft() / 2, LONGEST_LOOKUP));
    const answer = await this.exchange(`${this.action.statusUrl}&wait=${wait}ms`);
    const { state, response: stored } = json(answer);
    switch (state) {
      case "completed":
        return { outcome: storedOutcome(stored?.status ?? 200), response: await this.result() };
      case "cancelled":
      case "unknown":
        return { outcome: state };
      case "queued":
      case "running":
        if (state === "queued" && !this.action.isAccepted) await this.save({ isAccepted: true });
        return { next: () => this.lookUp(), after: answer };
      case "failed":
      case "rejected":
        // The queue has already tried for as long as that was of use.
        if (this.action.isAccepted) return { outcome: "refused", response: await this.result() };
        this.mayHaveRun = false;
        return { next: () => this.send() };
    }
    if (isTransient(answer)) return { next: () => this.lookUp(), after: answer };
    // Something else answered, so nothing shows that a gateway would stop a second run.
    if (!answer.code) return { outcome: "unknown" };
    if (this.action.isAccepted && answer.code === "lookup_forbidden") return { outcome: "queued" };
    // The record of a success may have expired, so a resend could run it twice.
    if (Date.now() >= this.action.began + this.settings.retention) return { outcome: "expired" };
    if (!this.message && (this.action.isAccepted || answer.code !== "no_record")) return { outcome: "unknown" };
    return { next: () => this.send(), after: this.action.isAccepted ? answer : undefined };
  }

  /** @returns {Promise<Step>} */
  async cancel() {
    const answer = await this.exchange(this.action.statusUrl, { method: "DELETE" });
    if (json(answer).state === "cancelled") return { outcome: "cancelled" };
    return isTransient(answer) ? { next: () => this.cancel(), after: answer } : { next: () => this.lookUp() };
  }

  /** The stored response, if the gateway has one and will show it. */
  async result() {
    const { response, code } = await this.exchange(this.action.statusUrl.replace(STATUS_PATH, "/_oncegate/result"));
    return !code && response?.headers.has("Idempotent-Replayed") ? response : undefined;
  }

  /** @param {string} url @param {RequestInit} [request] A lookup by default. @returns {Promise<Answer>} */
  async exchange(url, request) {
    const [limit, signal] = [new AbortController(), this.init.signal];
    const abort = () => limit.abort();
    const timer = setTimeout(abort, Math.min(this.timeLeft(), LONGEST_CALL));
    signal?.addEventListener("abort", abort);
    if (this.timeLeft() === 0) abort();
    try {
      const init = { ...this.init, method: "GET", body: null, ...request, signal: limit.signal };
      // A redirect to a sign-in page would end in a 200, and look like a success.
      const response = await this.settings.fetch(url, { ...init, redirect: "manual" });
      const text = await response.clone().text();
      // Every format of the gateway's errors has this type in it.
      const code = response.headers.has("X-Should-Retry") && text.match(/urn:oncegate:problem:(\w+)/)?.[1];
      return { response, status: response.status, text, code: code || "" };
    } catch {
      return { status: 0, text: "", code: "" };
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }

  timeLeft() {
    return this.init.signal?.aborted ? 0 : Math.max(0, this.endsAt - performance.now());
  }

  /** @param {Partial<Action>} changes */
  async save(changes) {
    Object.assign(this.action, changes);
    const { storage } = this.settings;
    const update = async () => {
      const stored = await load(storage, this.name);
      if (stored?.key !== this.action.key || stored.outcome === "done") return;
      await storage.set(slot(this.name), JSON.stringify({ ...stored, ...changes }));
    };
    // An exception would read as a failure of the action, and the gateway can tell all of this again.
    await exclusively(update).catch(() => {});
  }
}

/**
 * A route may store a decline, so that a retry does not try the card again.
 * @param {number} status @returns {Outcome}
 */
const storedOutcome = (status) => (status < 400 ? "done" : status === 402 ? "refused" : "unknown");

/** @param {Answer} answer */
function isTransient({ response, status }) {
  const advice = response?.headers.get("X-Should-Retry");
  return advice ? advice === "true" : !response || status >= 500 || [408, 429, 499].includes(status);
}

/**
 * A queue may accept with any 2xx, and a backend's own 202 is its final response.
 * @param {Answer} answer @param {string} key
 */
function isAcceptance(answer, key) {
  const status = json(answer);
  const isStatus = status.key === key && "state" in status && "attempts" in status;
  return isStatus || Boolean(answer.response?.headers.get("Location")?.startsWith(`${STATUS_PATH}/`));
}

/** @param {Answer} answer @returns {{ key?: string, state?: string, response?: { status: number } }} */
function json({ response, text }) {
  try {
    return response?.ok ? Object(JSON.parse(text)) : {};
  } catch {
    return {};
  }
}

/** In milliseconds. @param {Answer} answer */
function retryAfter({ response }) {
  const value = response?.headers.get("Retry-After") ?? "";
  return Math.max(0, (/^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now()) || 0);
}

/** @param {number} time @param {AbortSignal | null} [signal] @returns {Promise<void>} */
function sleep(time, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, time);
    signal?.addEventListener("abort", wake);
  });
}

/** Reads the body once, so that every try sends the same bytes. @param {string | URL} url @param {CallOptions} call */
async function prepare(url, { method = "POST", headers, body }) {
  const request = new Request(url, { method, headers, body });
  if (["GET", "HEAD"].includes(request.method)) throw new TypeError(`oncegate does not protect ${request.method}`);
  return {
    url: request.url,
    method: request.method,
    headers: new Headers(request.headers),
    body: await request.arrayBuffer(),
  };
}

/** Saves the key before anything is sent. @param {KeyStorage} storage @param {string} name @param {Message} message */
async function begin(storage, name, message) {
  const [stored, digest] = [await load(storage, name), digestOf(message)];
  if (stored && stored.digest !== digest) throw new Error(`the action "${name}" began with another request`);
  if (stored) return { action: stored, isNew: false };
  const [key, { origin, pathname }] = [newKey(), new URL(message.url)];
  /** @type {Action} */
  const action = { key, statusUrl: `${origin}${STATUS_PATH}${pathname}?key=${key}`, digest, began: Date.now() };
  await storage.set(slot(name), JSON.stringify(action));
  return { action, isNew: true };
}

/** @param {KeyStorage} storage @param {string} name @returns {Promise<Action | undefined>} */
async function load(storage, name) {
  const text = await storage.get(slot(name));
  return text ? JSON.parse(text) : undefined;
}

/** @param {string} name */
function slot(name) {
  // Every action with a missing name would otherwise share one key.
  if (typeof name !== "string" || !name) throw new TypeError("an action needs a name");
  return `oncegate:${name}`;
}

/** FNV-1a, which catches a mistake and is too short to give the body away. @param {Message} message */
function digestOf({ method, url, headers, body }) {
  // A form gets a new boundary each time that it is encoded.
  const boundary = headers.get("Content-Type")?.match(/boundary=(.+)/)?.[1] ?? "";
  const text = `${method} ${url} ${new TextDecoder("latin1").decode(body).replaceAll(boundary, "")}`;
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash;
}

/** A version 7 UUID, which `first_sent: key` needs. */
function newKey() {
  const random = Array.from(crypto.getRandomValues(new Uint8Array(19)), (byte) => (byte % 16).toString(16)).join("");
  const variant = (8 + (parseInt(random.charAt(3), 16) % 4)).toString(16);
  const digits = `${Date.now().toString(16).padStart(12, "0")}7${random.slice(0, 3)}${variant}${random.slice(4)}`;
  return digits.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** @type {Promise<unknown>} */
let lastTurn = Promise.resolve();

/**
 * Keeps two clicks, or two tabs, from each making a key for one action.
 * @template T @param {() => Promise<T>} work @returns {Promise<T>}
 */
async function exclusively(work) {
  if (globalThis.navigator?.locks) return await navigator.locks.request("oncegate", work);
  const turn = lastTurn.then(work);
  lastTurn = turn.catch(() => {});
  return turn;
}

/** @returns {KeyStorage} */
function browserStorage() {
  if (typeof globalThis.localStorage?.setItem !== "function") {
    throw new TypeError("there is no localStorage here, so give createClient a `storage` for its keys");
  }
  return {
    get: (name) => localStorage.getItem(name),
    set: (name, value) => localStorage.setItem(name, value),
    delete: (name) => localStorage.removeItem(name),
  };
}
