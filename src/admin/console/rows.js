// The table's rows. They are updated in place, so that a refresh takes away neither the focus nor selected text.

/** @import { Operation } from "./api.js" */
/** @import { Child } from "./dom.js" */
import * as api from "./api.js";
import { fill, find, html, pill } from "./dom.js";
import { STATE_TONES, duration, inWords, keyOf, moment, number, stateOf, statusOf, visible } from "./format.js";
import { isSelectable, select, selection } from "./selection.js";

const POINTER_REST = 1500;

const body = find("rows", HTMLTableSectionElement);
const selectAll = find("select-all", HTMLInputElement);

/** @type {Map<string, Row>} */
const known = new Map();
/** @type {Row[]} */
let rows = [];
/** @type {Row | undefined} The only row that Tab stops at, so that what follows the table is near. */
let active;
/** @type {Row | undefined} */
let lastClicked;
let pointedAt = -Infinity;

class Row {
  /** @param {Operation} operation */
  constructor(operation) {
    this.operation = operation;
    this.box = html("input", { type: "checkbox", tabindex: "-1" });
    this.link = html("a", { class: "code", href: `#${operation.id}`, tabindex: "-1" });
    this.route = html("span", { class: "route" });
    this.labels = html("td", {});
    this.finding = html("td", {});
    this.attempts = html("td", { class: "number" });
    this.age = html("td", { class: "number" });
    const first = [html("label", { class: "privileged" }, this.box), this.link, this.route];
    const cells = [...first.map((child) => html("td", {}, child)), this.labels, this.finding, this.attempts, this.age];
    this.element = html("tr", {}, ...cells);
    this.element.addEventListener("focusin", () => activate(this));
    this.box.onclick = (event) => {
      select(between(event.shiftKey && lastClicked ? lastClicked : this, this), this.box.checked);
      lastClicked = this;
    };
    this.drawn = "";
  }

  /**
   * @param {Operation} operation
   * @param {boolean} namesState
   * @returns {void}
   */
  update(operation, namesState) {
    this.operation = operation;
    this.box.checked = selection.has(operation.id);
    // A retry would make a queued request look new.
    const since = (operation.state === "queued" && operation.queue?.accepted_at) || operation.updated_at;
    const age = duration((api.now() - Date.parse(since)) / 1000);
    if (this.age.textContent !== age) this.age.textContent = age;
    const version = [operation.updated_at, stateOf(operation), operation.attempts, operation.waiting_behind, namesState].join();
    if (version === this.drawn) return;
    this.drawn = version;
    this.box.hidden = this.box.disabled = !isSelectable(operation);
    this.box.ariaLabel = `Select ${keyOf(operation)}`;
    this.route.title = visible(`${operation.method} ${operation.path}`);
    this.age.title = moment(since);
    fill(this.link, keyOf(operation));
    fill(this.route, operation.route);
    fill(this.labels, ...Object.entries(operation.labels).map(label));
    fill(this.finding, ...finding(operation, namesState));
    fill(this.attempts, number(operation.attempts));
  }

  /**
   * @param {boolean} prefersLink
   * @returns {void}
   */
  focus(prefersLink) {
    (prefersLink || !this.box.checkVisibility() ? this.link : this.box).focus();
  }
}

/**
 * @param {Operation[]} operations
 * @param {boolean} namesState
 * @returns {void}
 */
export function showRows(operations, namesState) {
  const [focused, place] = [document.activeElement, active ? rows.indexOf(active) : 0];
  const hadFocus = body.contains(focused);
  const ids = new Set(operations.map(({ id }) => id));
  for (const [id, row] of known) {
    if (ids.has(id)) continue;
    row.element.remove();
    known.delete(id);
  }
  let next = body.firstElementChild;
  rows = operations.map((operation) => {
    const row = known.get(operation.id) ?? new Row(operation);
    known.set(operation.id, row);
    row.update(operation, namesState);
    if (row.element === next) next = next.nextElementSibling;
    else body.insertBefore(row.element, next);
    return row;
  });
  find("table", HTMLElement).hidden = rows.length === 0;
  activate(active?.element.isConnected ? active : (rows[place] ?? rows.at(-1)));
  if (hadFocus && (focused !== document.activeElement || !focused?.checkVisibility())) focusList();

  const boxes = rows.map(({ box }) => box).filter((box) => !box.disabled);
  selectAll.disabled = boxes.length === 0;
  selectAll.checked = boxes.length > 0 && boxes.every((box) => box.checked);
  selectAll.indeterminate = !selectAll.checked && boxes.some((box) => box.checked);
}

/** @returns {void} */
export function focusList() {
  if (active) active.focus(false);
  else find("count", HTMLElement).focus();
}

/** @returns {Operation[]} */
export function inView() {
  const isInView = (/** @type {Row} */ { element }) => {
    const { top, bottom } = element.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  };
  const seen = rows.filter(isInView);
  return (seen.length ? seen : rows).map(({ operation }) => operation);
}

/** @returns {boolean} Whether a click may be on its way, so that rows should not move. */
export function isPointedAt() {
  return performance.now() - pointedAt < POINTER_REST;
}

/**
 * @param {[string, string]} label
 * @returns {HTMLElement}
 */
function label([selector, value]) {
  const name = html("span", { class: "muted" }, selector.replace(/^\w+:\/?/, ""));
  return html("span", { class: "label" }, name, " ", html("bdi", {}, visible(value)));
}

/**
 * @param {Operation} operation
 * @param {boolean} namesState
 * @returns {Child[]}
 */
function finding(operation, namesState) {
  const [state, { reason, history, waiting_behind }] = [stateOf(operation), operation];
  const [code, status] = [reason ?? history.at(-1)?.event ?? state, statusOf(operation)];
  const words = `${inWords(code)}${status ? ` (${status})` : ""}${waiting_behind ? `. It holds up ${number(waiting_behind)}` : ""}`;
  return namesState || state !== "unknown" ? [pill(state, STATE_TONES[state]), ` ${words}`] : [words];
}

/**
 * @param {Row | undefined} row
 * @returns {void}
 */
function activate(row) {
  if (active) active.box.tabIndex = active.link.tabIndex = -1;
  active = row;
  if (active) active.box.tabIndex = active.link.tabIndex = 0;
}

/**
 * Rows are in order of time, so a range is often what one crash left.
 * @param {Row} from
 * @param {Row} to
 * @returns {Operation[]}
 */
function between(from, to) {
  const ends = [rows.indexOf(from), rows.indexOf(to)].filter((place) => place >= 0);
  return rows.slice(Math.min(...ends), Math.max(...ends) + 1).map(({ operation }) => operation);
}

body.onpointermove = () => (pointedAt = performance.now());
body.addEventListener("keydown", (event) => {
  const place = active ? rows.indexOf(active) : 0;
  const target = new Map([["ArrowDown", place + 1], ["ArrowUp", place - 1], ["Home", 0], ["End", rows.length - 1]]);
  const row = rows[target.get(event.key) ?? -1];
  if (!row || event.altKey) return;
  event.preventDefault();
  row.focus(event.target instanceof HTMLAnchorElement);
});
selectAll.onclick = () => select(rows.map(({ operation }) => operation), selectAll.checked);
