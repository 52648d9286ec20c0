// The list's unknown operations, grouped by what made them so. One bad deployment makes many alike.

/** @import { Operation } from "./api.js" */
import { fill, fillKeepingFocus, find, html, toast } from "./dom.js";
import { narrowTo } from "./filters.js";
import { causeOf, counted, inWords, moment, number, prose } from "./format.js";
import { parts, perform, readOn, review } from "./list.js";
import { focusList } from "./rows.js";

/** @typedef {{route: string, reason: string, cause: string, operations: Operation[]}} Group */

const MAX_GROUPS = 50;

const section = find("groups", HTMLDetailsElement);
const list = find("group-list", HTMLElement);

/** @type {Map<string, Group>} */
let groups = new Map();

/**
 * @param {Iterable<Operation>} operations
 * @returns {Map<string, Group>} The largest first.
 */
function grouped(operations) {
  /** @type {Map<string, Group>} */
  const found = new Map();
  for (const operation of operations) {
    if (operation.state !== "unknown") continue;
    const likeness = { route: operation.route, reason: operation.reason ?? "", cause: causeOf(operation) };
    const name = JSON.stringify(likeness);
    const group = found.get(name) ?? { ...likeness, operations: [] };
    found.set(name, group);
    group.operations.push(operation);
  }
  return new Map([...found].sort(([, a], [, b]) => b.operations.length - a.operations.length));
}

/**
 * @param {[string, Group]} entry
 * @returns {HTMLElement}
 */
function item([name, { route, reason, cause, operations }]) {
  const times = operations.map(({ updated_at }) => updated_at.replace(/\.\d+/, "")).sort();
  const period = [...new Set([times[0], times.at(-1)])].map((time) => moment(time ?? "")).join(" to ");
  const what = cause === inWords(reason) ? cause : `${inWords(reason)}. ${prose(cause)}`;
  const button = (/** @type {string} */ action, /** @type {string} */ kind) => {
    const label = `${action} ${counted(operations.length, "operation")} of ${route}: ${what}`;
    return html("button", { class: kind, name: action, value: name, "aria-label": label }, action);
  };
  return html(
    "li",
    { class: "bar" },
    html("strong", { class: "number" }, number(operations.length)),
    html("div", { class: "grow" }, html("p", {}, what), html("p", { class: "muted" }, html("bdi", {}, route), ` · ${period}`)),
    button("Show", ""),
    button("Select", "privileged"),
  );
}

parts.add(({ filters, found, isDone }, { isReviewing }) => {
  section.hidden = isReviewing || !["unknown", "any"].includes(filters.state) || (found.size < 2 && !section.open);
  if (!section.open) return;
  // A count from a part of the list would be too low.
  groups = grouped(isDone ? found.values() : []);
  if (!fillKeepingFocus(list, ...[...groups].slice(0, MAX_GROUPS).map(item))) section.querySelector("summary")?.focus();
  let remark = groups.size > MAX_GROUPS ? `These are the largest of ${number(groups.size)} groups.` : "";
  if (groups.size === 0) remark = isDone ? "The list has no unknown operation." : "The list is not yet read to its end.";
  fill("group-remark", remark);
});
section.ontoggle = () => section.open && perform(readOn);
list.addEventListener("click", ({ target }) => {
  const group = target instanceof HTMLButtonElement && groups.get(target.value);
  if (!group) return;
  if (target.name === "Show") {
    section.open = false;
    return narrowTo(group);
  }
  review(group.operations);
  toast(`Selected ${counted(group.operations.length, "unknown operation")} with this cause.`);
  focusList();
});
