// The operations that are selected, whatever the list now shows.

/** @import { Operation } from "./api.js" */
import { stateOf } from "./format.js";
import { NO_TERMS } from "./pasted.js";
import { Search } from "./search.js";

const SAVED = "oncegate-selection";
const SELECTABLE = ["unknown", "queued", "undelivered"];
const STEP = 999;

/** @type {Map<string, Operation>} */
export const selection = new Map();
/** Until then, what was saved is not overwritten by an empty selection. */
let isRestored = false;

/**
 * @param {Operation} operation
 * @returns {boolean}
 */
export function isSelectable(operation) {
  return SELECTABLE.includes(stateOf(operation));
}

/**
 * @param {Operation[]} operations
 * @param {boolean} isSelected
 * @returns {void}
 */
export function select(operations, isSelected) {
  for (const operation of operations) {
    if (isSelected && isSelectable(operation)) selection.set(operation.id, operation);
    else selection.delete(operation.id);
  }
}

/**
 * A verdict is about the attempt that was looked into, so an operation that has moved on leaves the selection.
 * @param {Operation} operation As it now stands
 * @returns {boolean} Whether it has just left.
 */
export function updateSelected(operation) {
  const seen = selection.get(operation.id);
  if (seen) select([operation], markOf(seen) === markOf(operation));
  return seen !== undefined && !selection.has(operation.id);
}

/**
 * @param {Operation} operation
 * @returns {string} A queued request keeps its mark while it is retried, since none of those tries took effect.
 */
function markOf(operation) {
  return `${operation.id}@${operation.state === "queued" ? "" : operation.attempts}@${stateOf(operation)}`;
}

/**
 * A queue can be very long, so each list is read only until its marks are found.
 * @param {string[]} marks
 * @param {AbortSignal} [signal]
 * @returns {Promise<Operation[]>} The operations that still have these marks.
 */
async function readMarked(marks, signal) {
  /** @type {Operation[][]} */
  const lists = [];
  for (const state of SELECTABLE) {
    const own = new Set(marks.filter((mark) => mark.endsWith(`@${state}`)));
    const search = new Search({ state, route: "", reason: "", cause: "", terms: NO_TERMS });
    const found = () => [...search.found.values()].filter((operation) => own.has(markOf(operation)));
    while (!search.isDone && found().length < own.size) await search.readOn(search.found.size + STEP, signal);
    lists.push(found());
  }
  return lists.flat();
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<number>} How many have left it.
 */
export async function readSelectionAgain(signal) {
  const [before, current] = [selection.size, await readMarked([...selection.values()].map(markOf), signal)];
  const ids = new Set(current.map(({ id }) => id));
  current.forEach(updateSelected);
  selection.forEach((_, id) => ids.has(id) || selection.delete(id));
  return before - selection.size;
}

/** @returns {Promise<void>} */
export async function restoreSelection() {
  select(await readMarked(sessionStorage.getItem(SAVED)?.split(" ") ?? []), true);
  isRestored = true;
}

/** @returns {void} */
export function saveSelection() {
  if (isRestored || selection.size) sessionStorage.setItem(SAVED, [...selection.values()].map(markOf).join(" "));
}
