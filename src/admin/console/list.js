// The list: runs the search that the filters ask for, and keeps it and the selection current.

/** @import { Operation, Overview } from "./api.js" */
/** @import { Standing } from "./summary.js" */
import * as api from "./api.js";
import { fill, find, toast } from "./dom.js";
import { currentFilters, filterEvents, offerRoute, takeFiltersFromAddress } from "./filters.js";
import { counted, number, stateOf } from "./format.js";
import { focusList, inView, isPointedAt, showRows } from "./rows.js";
import { Search } from "./search.js";
import { readSelectionAgain, restoreSelection, saveSelection, select, selection, updateSelected } from "./selection.js";
import { showFindings } from "./summary.js";

const PAGE = 500;
/** The count of unknown operations can stay the same while they change. */
const REFRESH_EVERY = 6000;
const MAX_READ_BY_ID = 40;
const DRAW_PAUSE = 100;
/** Drawing the rows behind the dialog would slow a batch of changes. */
const DRAW_PAUSE_IN_BATCH = 1000;

const button = (/** @type {string} */ id) => find(id, HTMLButtonElement);

/** @type {Set<(search: Search, standing: Standing) => void>} Each draws what goes with the list, whenever that is drawn. */
export const parts = new Set([showFindings]);

let search = new Search(currentFilters());
let rowLimit = PAGE;
/** @type {AbortController | undefined} What the operator is waiting for. */
let task;
/** @type {AbortController | undefined} What the page is doing unasked. */
let refresh;
let isEditing = true;
let isReviewing = false;
let failure = "";
let refreshedAt = 0;
/** @type {number | undefined} How many were unknown at the last refresh. */
let knownCount;
let drawTimer = 0;

/**
 * @param {Overview} overview
 * @returns {Promise<void>}
 */
export async function startList(overview) {
  overview.routes.forEach(offerRoute);
  knownCount = overview.store?.unknown_operations;
  takeFiltersFromAddress();
  if (overview.operator.role === "viewer") return;
  await restoreSelection().catch(() => toast("The selection could not be read back. Reload the page to try again."));
  draw();
}

/**
 * @param {Overview} overview
 * @returns {Promise<void>}
 */
export async function followOverview(overview) {
  overview.routes.forEach(offerRoute);
  if (task || refresh || isEditing || isPointedAt()) return;
  const count = overview.store?.unknown_operations;
  const isStale = count !== knownCount || failure || search.filters.state === "running";
  if (!isStale && performance.now() - refreshedAt < REFRESH_EVERY) return draw();
  [knownCount, refreshedAt] = [count, performance.now()];
  const mine = (refresh = new AbortController());
  // A search of the whole store is too costly to repeat unasked.
  if (search.readsStore || isReviewing) await readRowsAgain();
  if (!search.readsStore && !mine.signal.aborted) await readListAgain(mine.signal);
  refresh = undefined;
  draw();
}

/** @returns {Promise<void>} */
async function readRowsAgain() {
  await Promise.allSettled(inView().slice(0, MAX_READ_BY_ID).map(({ id }) => api.show(id)));
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function readListAgain(signal) {
  const next = search.again();
  const problem = await next.readOn(wanted(), signal).catch(api.problemOf);
  if (signal.aborted) return;
  failure = problem ? `${problem.message}${search.found.size ? " This list is out of date." : ""}` : "";
  if (!problem) replaceWith(next);
}

/**
 * @param {Search} next
 * @returns {void}
 */
function replaceWith(next) {
  const gone = next.isDone ? [...search.found.values()].filter(({ id }) => !next.found.has(id)) : [];
  reportUnselected(gone.filter(({ id }) => selection.delete(id)).length);
  search = next;
  takeFindings();
}

/**
 * Rows that are out of view are not kept current, so whatever leaves the page is read again first.
 * @param {AbortSignal} signal
 * @param {{isWhole?: boolean, isSelection?: boolean}} what By default, what is shown
 * @returns {Promise<Operation[]>}
 */
export async function readAnew(signal, { isWhole = false, isSelection = isReviewing }) {
  if (isSelection) {
    reportUnselected(await readSelectionAgain(signal));
    return [...selection.values()];
  }
  const next = search.again();
  await next.readOn(isWhole ? Infinity : wanted(), signal);
  replaceWith(next);
  return next.inOrder().slice(0, isWhole ? Infinity : rowLimit);
}

/** @returns {number} Only at the end is it known what a list did not match, or how large each group is. */
function wanted() {
  return search.filters.terms.isList || document.querySelector("#groups[open]:not([hidden])") ? Infinity : rowLimit;
}

/** @returns {void} */
function interrupt() {
  task?.abort();
  refresh?.abort();
  task = undefined;
}

/**
 * Does one thing that the operator waits for and can stop, in place of any other.
 * @param {(signal: AbortSignal, search: Search) => Promise<unknown>} work
 * @returns {Promise<void>}
 */
export async function perform(work) {
  interrupt();
  const mine = (task = new AbortController());
  failure = "";
  draw();
  const problem = await work(mine.signal, search).then(() => undefined, api.problemOf);
  if (mine.signal.aborted) return;
  [task, failure, refreshedAt] = [undefined, problem?.message ?? "", performance.now()];
  draw();
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Search>}
 */
export async function readOn(signal) {
  await search.readOn(wanted(), signal, drawSoon);
  signal.throwIfAborted();
  takeFindings();
  return search;
}

/**
 * Makes these the whole selection, and shows it.
 * @param {Operation[]} operations
 * @returns {void}
 */
export function review(operations) {
  selection.clear();
  select(operations, true);
  isReviewing = true;
  draw();
}

/** @returns {void} */
export function refreshSoon() {
  refreshedAt = -Infinity;
  draw();
}

/** @returns {void} */
function takeFindings() {
  const operations = [...search.found.values()];
  new Set(operations.map(({ route }) => route)).forEach(offerRoute);
  reportUnselected(operations.filter(updateSelected).length);
}

/**
 * @param {number} count
 * @returns {void}
 */
function reportUnselected(count) {
  // The operator's own verdicts are no news.
  if (count === 0 || document.querySelector("#change[open]")) return;
  toast(`${counted(count, "operation")} changed meanwhile, and left the selection.`);
}

/** @returns {Operation[]} */
function listed() {
  return isReviewing ? [...selection.values()] : search.inOrder();
}

/** @returns {void} */
function drawSoon() {
  drawTimer ||= setTimeout(draw, document.querySelector("#change[open]") ? DRAW_PAUSE_IN_BATCH : DRAW_PAUSE);
}

/** @returns {void} */
function draw() {
  clearTimeout(drawTimer);
  drawTimer = 0;
  isReviewing &&= selection.size > 0;
  const [operations, isBusy, focused] = [listed(), Boolean(task) || isEditing, document.activeElement];
  showRows(operations.slice(0, rowLimit), search.readsStore && !isReviewing);
  parts.forEach((drawPart) => drawPart(search, { isBusy, isEditing, isReviewing, failure, rowLimit }));
  find("table", HTMLElement).ariaBusy = String(isEditing);
  button("stop-search").hidden = !task;
  const hasMoreRows = operations.length > rowLimit;
  button("more").hidden = isBusy || !(hasMoreRows || (!search.isDone && !isReviewing));
  button("more").textContent = hasMoreRows ? "Show more" : "Go on searching";

  const ids = new Set(operations.slice(0, rowLimit).map(({ id }) => id));
  const unseen = [...selection.keys()].filter((id) => !ids.has(id)).length;
  find("selection", HTMLElement).hidden = selection.size === 0;
  fill("selected", `${number(selection.size)} selected${unseen ? `, of which ${number(unseen)} not shown` : ""}`);
  fill("review", isReviewing ? "Back to the list" : "Show the selection");
  if (focused?.matches(":is(#operations, #selection) button") && !focused.checkVisibility()) focusList();
}

filterEvents.addEventListener("editing", () => {
  // Nothing that is drawn changes from one keystroke to the next.
  if (isEditing && !task) return;
  interrupt();
  isEditing = true;
  draw();
});
filterEvents.addEventListener("change", () => {
  [search, rowLimit, isEditing, isReviewing] = [new Search(currentFilters()), PAGE, false, false];
  void perform(readOn);
});
api.watchers.add((operation) => {
  reportUnselected(Number(updateSelected(operation)));
  const known = search.found.get(operation.id);
  if (known && stateOf(known) !== stateOf(operation) && !search.readsStore) {
    // A refresh that began before the change would bring the row back.
    refresh?.abort();
    search.found.delete(operation.id);
  } else if (known) {
    search.found.set(operation.id, operation);
  }
  drawSoon();
});
find("table", HTMLElement).onchange = draw;
button("stop-search").onclick = () => {
  interrupt();
  draw();
};
button("more").onclick = () => {
  if (listed().length > rowLimit) rowLimit += PAGE;
  void perform(readOn);
};
button("review").onclick = () => {
  isReviewing = !isReviewing;
  draw();
};
button("clear-selection").onclick = () => {
  selection.clear();
  draw();
};
addEventListener("pagehide", () => api.hasToken() && saveSelection());
