// The header's verdict. It is green only while nothing is known to be wrong.

/** @import { Overview, Upstream } from "./api.js" */
import { fill, pill } from "./dom.js";
import { counted } from "./format.js";

/** @typedef {[text: string, tone: string]} Trouble */

const MAX_NAMED = 3;

/**
 * @param {Overview} overview
 * @returns {void}
 */
export function showHealth({ store, store_writable, loss, draining, upstreams }) {
  /** @type {Trouble[]} */
  const troubles = [];
  if (!store) troubles.push(["The store does not answer", "bad"]);
  else if (store_writable === false) troubles.push(["The store refuses writes", "bad"]);
  else if (store_writable === null) troubles.push(["Checking the store", ""]);
  if (loss?.held) troubles.push(["New operations are held", "bad"]);
  else if (loss && !loss.accepted_at) troubles.push(["The store lost records", "bad"]);
  if (draining) troubles.push(["Draining", "doubt"]);
  const theirs = upstreams.map(troubleOf).filter((trouble) => trouble !== undefined);
  troubles.push(...theirs.slice(0, MAX_NAMED));
  if (theirs.length > MAX_NAMED) troubles.push([counted(theirs.length - MAX_NAMED, "more upstream"), "bad"]);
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
 * @param {Upstream} upstream
 * @returns {Trouble | undefined}
 */
export function troubleOf({ name, breaker, servers }) {
  const down = servers.filter(({ state }) => ["unhealthy", "unreachable", "failing"].includes(state)).length;
  if (breaker === "open") return [`${name}: breaker open`, "bad"];
  if (breaker === "half_open") return [`${name}: breaker half open`, "doubt"];
  if (down) return [`${name}: ${down} of ${counted(servers.length, "server")} down`, down < servers.length ? "doubt" : "bad"];
  return undefined;
}
