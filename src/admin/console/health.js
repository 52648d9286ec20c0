// The header's verdict. It is green only while nothing is known to be wrong.

/** @import { Obstacle, Overview, Queue, Server, Upstream } from "./api.js" */
import { fill, pill } from "./dom.js";
import { counted } from "./format.js";

/** @typedef {[text: string, tone: string]} Trouble */

const MAX_NAMED = 3;

/** @type {Record<Obstacle, Trouble>} */
export const OBSTACLES = {
  moved: ["Moved to another store", "bad"],
  route_gone: ["Stopped: no route has this name", "bad"],
  not_enforcing: ["Stopped: its route does not enforce", "bad"],
  held: ["Held until the loss is accepted", "bad"],
  breaker_open: ["Paused: the breaker is open", "bad"],
  slowed: ["One at a time until one completes", "doubt"],
};

/**
 * @param {Overview} overview
 * @param {Queue[]} queues
 * @returns {void}
 */
export function showHealth({ store, store_writable, loss, draining, upstreams }, queues) {
  /** @type {Trouble[]} */
  const troubles = [];
  if (!store) troubles.push(["The store does not answer", "bad"]);
  else if (store_writable === false) troubles.push(["The store refuses writes", "bad"]);
  else if (store_writable === null) troubles.push(["Checking the store", ""]);
  if (loss?.held) troubles.push(["New operations are held", "bad"]);
  else if (loss && !loss.accepted_at) troubles.push(["The store lost records", "bad"]);
  if (draining) troubles.push(["Draining", "doubt"]);
  const theirs = worstFirst(upstreams).map(troublesOf).filter((own) => own.length > 0);
  troubles.push(...theirs.slice(0, MAX_NAMED).flat());
  const others = theirs.slice(MAX_NAMED);
  if (others.length) troubles.push([`${counted(others.length, "more upstream")} in trouble`, others[0]?.[0]?.[1] ?? ""]);
  const tones = queues.flatMap(({ depth, obstacle }) => (depth && obstacle ? [OBSTACLES[obstacle][1]] : []));
  if (tones.length) troubles.push([`${counted(tones.length, "queue")} in trouble`, tones.includes("bad") ? "bad" : "doubt"]);
  if (troubles.length === 0) troubles.push(["Serving", "good"]);
  fill("health", ...troubles.map(([text, tone]) => pill(text, tone)));
  document.body.classList.remove("stale");
}

/** @returns {void} */
export function showSilence() {
  fill("health", pill("The gateway does not answer, so this page is out of date", "bad"));
  document.body.classList.add("stale");
}

/**
 * @param {Upstream[]} upstreams
 * @returns {Upstream[]}
 */
export function worstFirst(upstreams) {
  const gravity = (/** @type {Upstream} */ upstream) => ["doubt", "bad"].indexOf(troublesOf(upstream)[0]?.[1] ?? "");
  return upstreams.toSorted((a, b) => gravity(b) - gravity(a));
}

/**
 * @param {Server} server
 * @returns {boolean}
 */
export function isDown({ state }) {
  return ["unhealthy", "unreachable", "failing"].includes(state);
}

/**
 * @param {Upstream} upstream
 * @returns {Trouble[]} The worst first.
 */
function troublesOf({ name, breaker, servers }) {
  /** @type {Trouble[]} */
  const troubles = [];
  // A breaker is half open once its pause is over, which is no sign that the backend has recovered.
  if (breaker && breaker !== "closed") troubles.push([`${name}: breaker ${breaker.replace("_", " ")}`, "bad"]);
  const [down, total] = [servers.filter(isDown).length, servers.filter(({ state }) => state !== "draining").length];
  if (down) troubles.push([`${name}: ${down} of ${counted(total, "server")} down`, down < total ? "doubt" : "bad"]);
  return troubles;
}
