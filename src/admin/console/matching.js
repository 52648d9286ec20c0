// Selects the unknown operations that a pasted list names, or those that it does not.

/** @import { Operation } from "./api.js" */
import { fill, find, html, toast } from "./dom.js";
import { filterEvents } from "./filters.js";
import { counted, number } from "./format.js";
import { parts, perform, readOn, review } from "./list.js";
import { showPreview } from "./preview.js";
import { judgeRest } from "./rest.js";
import { allUnknown } from "./search.js";

const NAMES_NONE = "The list names no unknown operation, so the selection is as it was.";

const selectMatches = find("select-matches", HTMLButtonElement);
const selectRest = find("select-rest", HTMLButtonElement);
const anyway = find("select-anyway", HTMLButtonElement);
const warning = find("rest-warning", HTMLElement);

/**
 * @param {Operation[]} operations
 * @param {string} which
 * @returns {void}
 */
function take(operations, which) {
  review(operations);
  toast(`Selected ${counted(operations.length, "unknown operation")} that the list ${which}.`);
}

/**
 * @param {AbortSignal} signal
 * @param {string} [accepted] The warning that the operator has read. Any other is shown first.
 * @returns {Promise<void>}
 */
async function takeRest(signal, accepted) {
  const search = await readOn(signal);
  const unknown = await allUnknown(search.filters, signal);
  search.noteMatches(unknown);
  // The wrong column would otherwise make every operation one of the rest.
  if (search.named.size === 0) return toast(NAMES_NONE);
  const { rest, doubts } = judgeRest(search, unknown);
  if (doubts.length === 0 || doubts.join("") === accepted) {
    take(rest, "does not name");
    if (warning.contains(document.activeElement)) selectRest.focus();
    warning.hidden = true;
    return;
  }
  fill("rest-doubts", ...doubts.map((doubt) => html("li", {}, doubt)));
  fill(anyway, `Select ${number(rest.length)} of ${number(unknown.length)} anyway`);
  warning.hidden = false;
  warning.focus();
}

parts.add(({ filters, wanted }, { isEditing }) => {
  showPreview(filters.terms);
  for (const button of [selectMatches, selectRest]) {
    button.hidden = !filters.terms.isList || !["unknown", "any"].includes(filters.state);
    button.disabled = isEditing || wanted.size === 0;
  }
});
for (const name of ["editing", "change"]) filterEvents.addEventListener(name, () => (warning.hidden = true));
selectMatches.onclick = () =>
  perform(async (signal, search) => {
    const unknown = await allUnknown(search.filters, signal);
    const matches = unknown.filter((operation) => search.matchesOf(operation).length > 0);
    warning.hidden = true;
    if (matches.length) take(matches, "names");
    else toast(NAMES_NONE);
    await readOn(signal);
  });
selectRest.onclick = () => perform((signal) => takeRest(signal));
anyway.onclick = () => perform((signal) => takeRest(signal, find("rest-doubts", HTMLElement).textContent ?? ""));
