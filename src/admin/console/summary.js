// Says what a search has found, and never lets one that is unfinished read as "there is none".

/** @import { Search } from "./search.js" */
import { fill, find } from "./dom.js";
import { counted, inWords, number, prose, visible } from "./format.js";
import { selection } from "./selection.js";

/** @typedef {{isBusy: boolean, isEditing: boolean, isReviewing: boolean, failure: string, rowLimit: number}} Standing */

/**
 * @param {Search} search
 * @param {Standing} standing
 * @returns {void}
 */
export function showFindings(search, standing) {
  const { unreadable } = search;
  find("searching", HTMLElement).hidden = !standing.isBusy;
  const about = document.getElementById(`about-${search.filters.state}`) ?? find("explanation", HTMLElement);
  for (const id of ["explanation", "about-queued", "about-undelivered"]) find(id, HTMLElement).hidden = id !== about.id;
  showNarrowing(search);
  fill("count", standing.isReviewing ? describeSelection(standing) : describeList(search, standing));
  fill("list-error", ...(standing.failure ? [standing.failure] : []));
  const caution = `${counted(unreadable, "record")} could not be read, being damaged or encrypted with a key that this \
gateway lacks. So an operation that is not listed here may still exist.`;
  fill("unreadable", ...(unreadable ? [caution] : []));
  showPasted(search);
}

/**
 * A filter that is left from earlier would hide matches without a word.
 * @param {Search} search
 * @returns {void}
 */
function showNarrowing({ filters: { state, route, reason, cause, terms } }) {
  const limits = Object.entries({ state: state === "any" ? "" : state, route, reason: inWords(reason), cause })
    .filter(([, value]) => value)
    .map(([name, value]) => `the ${name} “${prose(value)}”`);
  find("narrowed", HTMLElement).hidden = limits.length === 0 || (!terms.isList && terms.values.length === 0);
  fill("narrowed-text", `A filter is set, so this finds only operations with ${limits.join(" and ")}.`);
}

/**
 * @param {Standing} standing
 * @returns {string}
 */
function describeSelection({ rowLimit }) {
  const part = selection.size > rowLimit ? `. The first ${number(rowLimit)} are shown.` : "";
  return `The selection: ${counted(selection.size, "operation")}${part}`;
}

/**
 * @param {Search} search
 * @param {Standing} standing
 * @returns {string}
 */
function describeList({ filters, found, scanned, passes, isDone, readsStore, wanted }, { isBusy, failure, rowLimit }) {
  const { state, route, reason, cause, terms } = filters;
  const soFar = `${readsStore ? `${counted(scanned, "record")} read, ` : ""}${number(found.size)} found`;
  if (isBusy) return `Searching: ${soFar}${passes.length > 2 ? `, ${passes.length} passes to go` : ""}`;
  if (terms.isList && wanted.size === 0) return "Nothing has been searched for yet.";
  if (failure && found.size === 0) return "The list could not be read.";
  if (!isDone && found.size > rowLimit) return `The first ${counted(rowLimit, "operation")}. There are more.`;
  if (!isDone) return `The search is unfinished: ${soFar}. There may be more.`;
  const among = readsStore ? ` among ${counted(scanned, "record")} read` : "";
  if (found.size) {
    let order = readsStore || state === "running" ? "" : ", oldest first";
    if (wanted.size && !terms.isList) order = ", whole matches first";
    if (found.size === 1) order = "";
    const part = found.size > rowLimit ? `. The first ${number(rowLimit)} are shown.` : "";
    return `${counted(found.size, "operation")}${among}${order}${part}`;
  }
  if (!wanted.size && !route && !reason && !cause) return `No ${state === "any" ? "" : `${state} `}operations.`;
  if (state !== "any") return `No ${state} operations match. Other states were not searched.`;
  return `No operations match${among}. Records expire, so that is no proof that nothing ran.`;
}

/**
 * @param {Search} search
 * @returns {void}
 */
function showPasted(search) {
  const { state, route, reason, cause, terms } = search.filters;
  const { unmatched, ambiguous } = terms.isList && search.isDone ? search.tally() : { unmatched: [], ambiguous: 0 };
  let text = `${counted(terms.values.length, "value")}, each matched whole and in the same case.`;
  if (ambiguous) text += ` ${number(ambiguous)} matched more than one operation.`;
  if (terms.values.length === 0) text = "Choose the column that holds the keys, labels or ids.";
  fill("pasted-summary", ...(terms.isList ? [text] : []));
  find("unmatched", HTMLElement).hidden = unmatched.length === 0;
  const what = `${state === "any" ? "" : `${state} `}operation${route || reason || cause ? " under these filters" : ""}`;
  fill("unmatched-title", `${counted(unmatched.length, "value")} matched no ${what}`);
  fill("unmatched-values", visible(unmatched.join("\n")));
}
