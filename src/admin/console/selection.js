// The unknown operations that are selected, whatever the list now shows.

/** @import { Operation } from "./api.js" */
import { allUnknown } from "./search.js";

const SAVED = "oncegate-selection";

/** @type {Map<string, Operation>} */
export const selection = new Map();
/** Until then, what was saved is not overwritten by an empty selection. */
let isRestored = false;

/**
 * @param {Operation[]} operations
 * @param {boolean} isSelected
 * @returns {void}
 */
export function select(operations, isSelected) {
  for (const operation of operations) {
    if (isSelected && operation.state === "unknown") selection.set(operation.id, operation);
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
 * @returns {string}
 */
function markOf({ id, attempts }) {
  return `${id}@${attempts}`;
}

/** @returns {Promise<void>} */
export async function restoreSelection() {
  const marks = new Set(sessionStorage.getItem(SAVED)?.split(" ").filter(Boolean));
  const unknown = marks.size ? await allUnknown({ route: "", reason: "", cause: "" }) : [];
  select(unknown.filter((operation) => marks.has(markOf(operation))), true);
  isRestored = true;
}

/** @returns {void} */
export function saveSelection() {
  if (isRestored || selection.size) sessionStorage.setItem(SAVED, [...selection.values()].map(markOf).join(" "));
}
