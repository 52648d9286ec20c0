// The list: runs the search that the filters ask for, keeps it current, and acts on it.

/** @import { Operation, Overview } from "./api.js" */
import * as api from "./api.js";
import { fill, find, toast } from "./dom.js";
import { download } from "./download.js";
import { currentFilters, filterEvents, offerRoute, takeFiltersFromAddress } from "./filters.js";
import { counted, number } from "./format.js";
import { askVerdict } from "./resolve.js";
import { focusList, inView, isPointedAt, showRows } from "./rows.js";
import { Search, allUnknown } from "./search.js";
import { restoreSelection, saveSelection, select, selection, updateSelected } from "./selection.js";
import { showFindings } from "./summary.js";

const PAGE = 500;
/** The count of unknown operations can stay the same while they change. */
const REFRESH_EVERY = 6000;
const MAX_READ_BY_ID = 40;
const DRAW_PAUSE = 100;

const button = (/** @type {string} */ id) => find(id, HTMLButtonElement);
const resolveSelected = button("resolve-selected");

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
  const next = new Search(search.filters);
  const problem = await next.readOn(wanted(), signal).catch(api.problemOf);
  if (signal.aborted) return;
  failure = problem ? `${problem.message}${search.found.size ? " This list is out of date." : ""}` : "";
  if (problem) return;
  const gone = next.isDone ? [...search.found.values()].filter(({ id }) => !next.found.has(id)) : [];
  reportUnselected(gone.filter(({ id }) => selection.delete(id)).length);
  next.hasMatched ||= search.hasMatched;
  search = next;
  takeFindings();
}

/** @returns {number} A list is read to its end, since only then is it known what matched nothing. */
function wanted() {
  return search.filters.terms.isList ? Infinity : rowLimit;
}

/** @returns {void} */
function interrupt() {
  task?.abort();
  refresh?.abort();
  task = undefined;
}

/**
 * Does one thing that the operator waits for and can stop, in place of any other.
 * @param {(signal: AbortSignal) => Promise<void>} work
 * @returns {Promise<void>}
 */
async function perform(work) {
  interrupt();
  const mine = (task = new AbortController());
  failure = "";
  draw();
  const problem = await work(mine.signal).catch(api.problemOf);
  if (mine.signal.aborted) return;
  [task, failure, refreshedAt] = [undefined, problem?.message ?? "", performance.now()];
  draw();
}

/**
 * @param {number} count
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function readOn(count, signal) {
  await search.readOn(count, signal, drawSoon);
  signal.throwIfAborted();
  takeFindings();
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
  return [...(isReviewing ? selection : search.found).values()];
}

/** @returns {void} */
function drawSoon() {
  drawTimer ||= setTimeout(draw, DRAW_PAUSE);
}

/** @returns {void} */
function draw() {
  clearTimeout(drawTimer);
  drawTimer = 0;
  isReviewing &&= selection.size > 0;
  const [operations, isBusy, focused] = [listed(), Boolean(task) || isEditing, document.activeElement];
  showRows(operations.slice(0, rowLimit), search.readsStore && !isReviewing);
  showFindings(search, { isBusy, isReviewing, failure, rowLimit });
  find("table", HTMLElement).ariaBusy = String(isEditing);
  button("stop-search").hidden = !task;
  const hasMoreRows = operations.length > rowLimit;
  button("more").hidden = isBusy || !(hasMoreRows || (!search.isDone && !isReviewing));
  button("more").textContent = hasMoreRows ? "Show more" : "Go on searching";
  for (const id of ["copy", "download-csv", "download-json"]) button(id).disabled = isEditing || operations.length === 0;
  for (const id of ["select-matches", "select-rest"]) {
    button(id).hidden = !search.filters.terms.isList || !["unknown", "any"].includes(search.filters.state);
    button(id).disabled = isEditing || search.wanted.size === 0;
  }

  const ids = new Set(operations.slice(0, rowLimit).map(({ id }) => id));
  const unseen = [...selection.keys()].filter((id) => !ids.has(id)).length;
  find("selection", HTMLElement).hidden = selection.size === 0;
  fill("selected", `${number(selection.size)} selected${unseen ? `, of which ${number(unseen)} not shown` : ""}`);
  fill(resolveSelected, `Resolve ${number(selection.size)}…`);
  fill("review", isReviewing ? "Back to the list" : "Show the selection");
  if (focused?.matches("#operations button") && !focused.checkVisibility()) focusList();
}

/**
 * @param {boolean} takesMatches
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function selectByList(takesMatches, signal) {
  const unknown = await allUnknown(search.filters, signal);
  const isMatch = (/** @type {Operation} */ operation) => search.matchesOf(operation).length > 0;
  // The wrong column would otherwise make every operation one of "the rest".
  if (!unknown.some(isMatch) && (takesMatches || !search.hasMatched)) {
    toast("The list names no unknown operation, so the selection is as it was.");
    return readOn(wanted(), signal);
  }
  selection.clear();
  select(unknown.filter((operation) => isMatch(operation) === takesMatches), true);
  isReviewing = true;
  const which = takesMatches ? "that the list names" : "that the list does not name";
  toast(`Selected ${counted(selection.size, "unknown operation")} ${which}.`);
  await readOn(wanted(), signal);
}

/**
 * @param {"csv" | "json"} format
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function downloadAll(format, signal) {
  if (!isReviewing) await readOn(Infinity, signal);
  download(listed(), format);
  toast(`Downloaded ${counted(listed().length, "operation")}.`);
}

/** @returns {Promise<void>} */
async function copyAsJson() {
  const operations = selection.size ? [...selection.values()] : listed().slice(0, rowLimit);
  try {
    await navigator.clipboard.writeText(JSON.stringify(operations, null, 2));
    toast(`Copied ${counted(operations.length, "operation")}.`);
  } catch {
    toast("The browser does not allow copying here. Download the list instead.");
  }
}

filterEvents.addEventListener("editing", () => {
  interrupt();
  isEditing = true;
  draw();
});
filterEvents.addEventListener("change", () => {
  [search, rowLimit, isEditing, isReviewing] = [new Search(currentFilters()), PAGE, false, false];
  void perform((signal) => readOn(wanted(), signal));
});
api.watchers.add((operation) => {
  reportUnselected(Number(updateSelected(operation)));
  const known = search.found.get(operation.id);
  if (known && known.state !== operation.state && !search.readsStore) {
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
  void perform((signal) => readOn(wanted(), signal));
};
button("copy").onclick = copyAsJson;
button("download-csv").onclick = () => perform((signal) => downloadAll("csv", signal));
button("download-json").onclick = () => perform((signal) => downloadAll("json", signal));
button("select-matches").onclick = () => perform((signal) => selectByList(true, signal));
button("select-rest").onclick = () => perform((signal) => selectByList(false, signal));
button("review").onclick = () => {
  isReviewing = !isReviewing;
  draw();
};
button("clear-selection").onclick = () => {
  selection.clear();
  draw();
};
resolveSelected.onclick = async () => {
  select(await askVerdict([...selection.values()]), false);
  refreshedAt = -Infinity;
  draw();
  if (selection.size) resolveSelected.focus();
  else focusList();
};
addEventListener("pagehide", () => api.hasToken() && saveSelection());
