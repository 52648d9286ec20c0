// How each queue stands, and the lines that unknown operations hold up.
/** @import { Operation, Overview, Queue } from "./api.js" */
import * as api from "./api.js";
import { fill, fillKeepingFocus, find, html, pill } from "./dom.js";
import { showOnly } from "./filters.js";
import { causeOf, counted, duration, keyOf, number, prose, visible } from "./format.js";
import { OBSTACLES } from "./health.js";
import { NO_TERMS } from "./pasted.js";
import { Search } from "./search.js";

const READ_EVERY = 6000;
/** For each route. The oldest come first, and have held their lines longest. */
const MAX_READ = 200;
const MAX_SHOWN = 5;
const LONG_WAIT_SECONDS = 60;

const list = find("queue-list", HTMLElement);
const lineList = find("line-list", HTMLElement);

/** @type {Operation[]} */
let heads = [];
let caveat = "";
let readAt = -Infinity;

/**
 * @param {Overview} overview
 * @param {Queue[]} queues
 * @returns {Promise<void>}
 */
export async function followQueues({ store }, queues) {
  find("queues", HTMLElement).hidden = queues.length === 0;
  fillKeepingFocus(list, ...queues.toSorted((a, b) => Number(needsLook(b)) - Number(needsLook(a))).map(item));
  fill("queue-remark", ...(store ? [] : ["The store does not answer, so these are the last counts."]));
  if (!store || performance.now() - readAt < READ_EVERY) return;
  readAt = Infinity;
  await readLines(store.unknown_operations ? queues.filter(({ depth }) => depth) : []);
  readAt = performance.now();
  showLines();
}

/**
 * @param {Queue} queue
 * @returns {boolean}
 */
function needsLook({ depth, oldest_seconds, undelivered, obstacle }) {
  return Boolean(undelivered || (depth && obstacle)) || (oldest_seconds ?? 0) > LONG_WAIT_SECONDS;
}

/**
 * @param {Queue} queue
 * @returns {HTMLElement}
 */
function item({ route, depth, oldest_seconds, undelivered, obstacle }) {
  const button = (/** @type {string} */ state, /** @type {string} */ text, /** @type {string} */ tone) =>
    html("button", { class: tone, name: state, value: route, "aria-description": `Lists those of ${route}` }, text);
  const age = depth ? `The oldest for ${duration(oldest_seconds ?? 0)}` : "";
  return html(
    "li",
    { class: "bar" },
    html("h3", {}, html("bdi", {}, visible(route))),
    html("p", { class: "grow" }, ...(obstacle ? [pill(...OBSTACLES[obstacle])] : [])),
    html("p", { class: "muted" }, depth === null ? "Not counted yet" : age),
    button("queued", `${depth === null ? "–" : number(depth)} in the queue`, ""),
    button("undelivered", `${undelivered === null ? "–" : number(undelivered)} undelivered`, undelivered ? "doubt" : ""),
  );
}

/**
 * @param {Queue[]} queues
 * @returns {Promise<void>}
 */
async function readLines(queues) {
  const searches = queues.map(({ route }) => new Search({ state: "unknown", route, reason: "", cause: "", terms: NO_TERMS }));
  const problem = await Promise.all(searches.map((search) => search.readOn(MAX_READ))).then(() => undefined, api.problemOf);
  caveat = problem ? `The lines could not be read. ${problem.message}` : "";
  if (problem) return;
  if (searches.some(({ isDone }) => !isDone)) caveat = "Only each route's oldest unknown operations were read, so there may be more.";
  heads = searches.flatMap(({ found }) => [...found.values()]).filter(({ waiting_behind }) => waiting_behind);
  heads.sort((a, b) => (b.waiting_behind ?? 0) - (a.waiting_behind ?? 0));
}

/** @returns {void} */
function showLines() {
  const waiting = heads.reduce((sum, { waiting_behind = 0 }) => sum + waiting_behind, 0);
  const longest = heads.length > MAX_SHOWN ? `These are the ${MAX_SHOWN} longest, and the list of unknown operations has the rest.` : "";
  find("lines", HTMLElement).hidden = heads.length === 0 && !caveat;
  const title = `${counted(waiting, "request")} held up in ${counted(heads.length, "line")}, until an unknown operation is resolved`;
  fill("lines-title", ...(heads.length ? [title] : []));
  fillKeepingFocus(lineList, ...heads.slice(0, MAX_SHOWN).map(line));
  fill("line-remark", ...[`${longest} ${caveat}`.trim()].filter(Boolean));
}

/**
 * @param {Operation} head
 * @returns {HTMLElement}
 */
function line(head) {
  const age = duration((api.now() - Date.parse(head.updated_at)) / 1000);
  return html(
    "li",
    {},
    `${number(head.waiting_behind ?? 0)} behind `,
    html("a", { class: "code", href: `#${head.id}`, dir: "auto" }, keyOf(head)),
    html("span", { class: "muted" }, " · ", html("bdi", {}, visible(head.route)), ` · for ${age} · ${prose(causeOf(head))}`),
  );
}

list.addEventListener("click", ({ target }) => target instanceof HTMLButtonElement && showOnly(target.name, target.value));
api.watchers.add(({ id, state }) => {
  if (state === "unknown" || !heads.some((head) => head.id === id)) return;
  heads = heads.filter((head) => head.id !== id);
  showLines();
});
