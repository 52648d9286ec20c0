// The search box and the filters beside it, which the address mirrors.

/** @import { Terms } from "./pasted.js" */
import { readQuery, writeQuery } from "./address.js";
import { fill, find, html, toast } from "./dom.js";
import { inWords, prose } from "./format.js";
import { readTerms } from "./pasted.js";
import { SEPARATORS } from "./table.js";

/** @typedef {{state: string, route: string, reason: string, cause: string, terms: Terms}} Filters */

const TYPING_PAUSE = 400;
const REASONS = [
  "upstream_timeout",
  "upstream_no_answer",
  "uncertain_status",
  "lease_lapsed",
  "gateway_stopped",
  "late_answer_conflict",
  "store_lost",
];

const form = find("filters", HTMLFormElement);
const search = find("search", HTMLTextAreaElement);
const state = find("state", HTMLSelectElement);
const route = find("route", HTMLSelectElement);
const reason = find("reason", HTMLSelectElement);
const cause = find("cause", HTMLSelectElement);
const separator = find("separator", HTMLSelectElement);
const column = find("column", HTMLSelectElement);

/** Sends `editing` when the list no longer answers to the filters, and `change` when it should be read again. */
export const filterEvents = new EventTarget();

let typingTimer = 0;
let hadText = false;
let knownQuery = "";

/** @returns {Filters} */
export function currentFilters() {
  const terms = readTerms(search.value, column.value, separator.value);
  return { state: state.value, route: route.value, reason: reason.value, cause: cause.value, terms };
}

/**
 * @param {{route: string, reason: string, cause: string}} group
 * @returns {void}
 */
export function narrowTo(group) {
  if (![...reason.options].some(({ value }) => value === group.reason)) reason.add(new Option(inWords(group.reason), group.reason));
  offerCause(group.cause);
  [route.value, reason.value, cause.value] = [group.route, group.reason, group.cause];
  apply();
  cause.focus();
}

/**
 * @param {string} wanted A state
 * @param {string} name A route's
 * @returns {void}
 */
export function showOnly(wanted, name) {
  offerRoute(name);
  offerCause("");
  [state.value, route.value, reason.value, search.value, hadText] = [wanted, name, "", "", false];
  offerColumns();
  apply();
  state.focus();
  form.scrollIntoView({ block: "center" });
}

/**
 * Causes are sentences from the records, so only the one that was chosen is offered.
 * @param {string} text
 * @returns {void}
 */
function offerCause(text) {
  cause.length = 1;
  cause.hidden = !text;
  if (text) cause.add(new Option(prose(text), text));
}

/**
 * Records can name routes that this gateway does not have, so those are offered too.
 * @param {string} name
 * @returns {void}
 */
export function offerRoute(name) {
  if (![...route.options].some((option) => option.value === name)) route.add(new Option(name, name));
}

/** @returns {void} */
export function takeFiltersFromAddress() {
  const query = readQuery();
  if (query.has("pasted")) toast("This link's list was too long for an address, so it is left out. Paste it again.");
  search.value = query.get("search") ?? "";
  hadText = Boolean(search.value.trim());
  offerRoute(query.get("route") ?? "");
  offerCause(query.get("cause") ?? "");
  for (const select of [state, route, reason, cause, separator, column]) {
    if (select === column) offerColumns();
    const wanted = query.get(select.id);
    select.value = wanted ?? "";
    if (select.selectedIndex >= 0) continue;
    select.selectedIndex = 0;
    if (wanted) toast(`This link's ${select.id} is not one that the console has, so it is left out.`);
  }
  apply();
}

/** @returns {void} */
function offerColumns() {
  const { choices } = readTerms(search.value, "", separator.value);
  fill(column, ...choices.map(([value, name]) => html("option", { value }, name)));
  column.value = "";
  column.hidden = choices.length === 0;
  search.rows = search.value.includes("\n") ? 3 : 1;
}

/** @returns {void} */
function apply() {
  clearTimeout(typingTimer);
  const chosen = state.value === "unknown" ? "" : state.value;
  const others = [route, reason, cause, search, separator, column].map(({ id, value }) => [id, value]);
  writeQuery({ state: chosen, ...Object.fromEntries(others) });
  knownQuery = location.search;
  filterEvents.dispatchEvent(new Event("change"));
}

reason.append(...REASONS.map((code) => new Option(inWords(code), code)));
separator.append(...[...SEPARATORS.keys()].map((name) => new Option(`Split at ${name}`, name)));
for (const select of [state, route, reason, cause, column]) select.onchange = apply;
separator.onchange = () => {
  offerColumns();
  apply();
};
search.addEventListener("paste", ({ clipboardData }) => {
  // What is left of an earlier search would become a part of the list's first value.
  if (clipboardData?.getData("text").trim().includes("\n") && !search.value.includes("\n")) search.select();
});
search.oninput = () => {
  // "What happened to this order?" is a question about every state.
  const hasText = Boolean(search.value.trim());
  if (hasText !== hadText && state.value === (hasText ? "unknown" : "any")) state.value = hasText ? "any" : "unknown";
  [hadText, separator.value] = [hasText, ""];
  offerColumns();
  filterEvents.dispatchEvent(new Event("editing"));
  clearTimeout(typingTimer);
  typingTimer = setTimeout(apply, TYPING_PAUSE);
};
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  apply();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  apply();
});
find("widen", HTMLButtonElement).onclick = () => {
  state.value = "any";
  route.value = reason.value = "";
  offerCause("");
  state.focus();
  apply();
};
addEventListener("popstate", () => {
  if (location.search !== knownQuery && form.checkVisibility()) takeFiltersFromAddress();
});
document.addEventListener("keydown", (event) => {
  const isTyping = document.activeElement?.matches("input:not([type=checkbox]), textarea");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
});
