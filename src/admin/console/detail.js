// One operation and its timeline. Its id is in the address, so a link to it can be shared.

/** @import { Entry, Operation } from "./api.js" */
/** @import { Child } from "./dom.js" */
import { followAnswer, showAnswer } from "./answer.js";
import * as api from "./api.js";
import { askCorrection } from "./correct.js";
import { facts, fill, find, html, pill } from "./dom.js";
import { STATE_TONES, counted, inWords, isErased, keyOf, moment, number, prose, stateOf, visible } from "./format.js";
import { askAboutRequests } from "./requests.js";
import { askVerdict, isInTransit } from "./resolve.js";
import { focusList } from "./rows.js";

const MEANINGS = {
  queued: "Its request is stored, and waits to be delivered.",
  running: "A gateway is waiting for the backend's answer.",
  unknown: "It may or may not have run. Retries get 409 until it is resolved.",
  completed: "It ran, and is not sent again.",
  failed: "There is evidence that it did not take effect, so a retry runs it.",
  rejected: "It was not sent, so a retry runs it.",
  undelivered: "It did not take effect, and waits for its client to send it again, or for an operator to redeliver it.",
  cancelled: "Its request was deleted before it took effect, and retries get 409.",
};
const UNKNOWN_IN_QUEUE = "It may or may not have run. Its request stays in the queue until it is resolved.";
const ERASABLE = ["completed", "failed", "rejected", "cancelled"];
const GOOD_NEWS = ["completed", "reconciled_completed", "resolved_completed"];
const DOUBTS = ["uncertain_answer", "no_answer", "stopped_waiting", "lease_lapsed", "late_answer_conflict", "store_lost"];
const NO_ANSWER =
  "No answer is stored, so its client's retries get the error 410 answer_unavailable, which says that it ran but not " +
  "with what result.";
const OUT_OF_DATE = "What is shown may be out of date.";
/** A reading may hang for much longer than this before it fails. */
const SLOW = 3000;
const BAD_LINK = "This link names no operation: an id has 32 hexadecimal digits. It may have been cut short.";

const dialog = find("detail", HTMLDialogElement);
const button = (/** @type {string} */ id) => find(id, HTMLButtonElement);
const close = button("close-detail");

/** @type {Operation | undefined} */
let shown;
let isRefreshing = false;

/** @returns {string} */
function linkedId() {
  return location.hash.slice(1).toLowerCase();
}

/** @returns {Promise<void>} */
export async function followAddress() {
  const id = linkedId();
  if (!id || !api.hasToken()) return dialog.close();
  show(undefined);
  if (api.isId(id)) await read(id);
  else fill("detail-error", BAD_LINK);
  if (id === linkedId() && api.hasToken() && !dialog.open) dialog.showModal();
}

/** @returns {Promise<void>} */
export async function refreshDetail() {
  if (!dialog.open || isRefreshing || !api.isId(linkedId())) return;
  isRefreshing = true;
  const timer = setTimeout(fill, SLOW, "detail-error", `The gateway is slow to answer. ${OUT_OF_DATE}`);
  await read(linkedId());
  clearTimeout(timer);
  isRefreshing = false;
}

/**
 * What is found comes to `show` through `api.watchers`, as the results of changes do.
 * @param {string} id
 * @returns {Promise<void>}
 */
async function read(id) {
  const found = await api.show(id).catch(api.problemOf);
  if (!(found instanceof api.Problem) || id !== linkedId()) return;
  if (found.status === 404 && shown) show(undefined);
  fill("detail-error", `${found.message}${shown ? ` ${OUT_OF_DATE}` : ""}`);
}

/**
 * @param {Operation | undefined} operation
 * @returns {void}
 */
function show(operation) {
  shown = operation;
  const focused = document.activeElement;
  const state = operation ? stateOf(operation) : "";
  button("resolve-one").hidden = state !== "unknown";
  button("redeliver-one").hidden = state !== "undelivered";
  button("cancel-one").hidden = state !== "undelivered" && state !== "queued";
  find("corrections", HTMLElement).hidden = !operation || !ERASABLE.includes(state) || isErased(operation);
  button("amend").hidden = button("reopen").hidden = state !== "completed";
  button("show-answer").hidden = !operation?.response?.sha256;
  followAnswer(operation);
  fill("detail-error");
  fill("detail-body", ...(operation ? describe(operation) : []));
  const timeline = operation && html("ol", { class: "timeline" }, ...operation.history.map(step));
  fill("detail-history", ...(timeline ? [html("h3", {}, "Timeline"), timeline] : []));
  if (dialog.contains(focused) && !focused?.checkVisibility()) close.focus();
}

/**
 * @param {Operation} operation
 * @returns {Child[]}
 */
function describe(operation) {
  const [state, { replays, expires_at }] = [stateOf(operation), operation];
  const code = (/** @type {string} */ text) => html("code", { dir: "auto" }, visible(text));
  /** @type {[string, Child][]} */
  const known = [
    ["Key", isErased(operation) ? "Erased" : code(keyOf(operation))],
    ["Id", code(operation.id)],
    ["Route", operation.route],
    ["Request", code(`${operation.method} ${operation.path}`)],
  ];
  for (const [selector, value] of Object.entries(operation.labels)) known.push([selector, code(value)]);
  if (operation.reason) known.push(["Reason", inWords(operation.reason)]);
  if (operation.cause) known.push(["Cause", prose(operation.cause)]);
  if (operation.response) {
    known.push(["Response", `${operation.response.status}, ${operation.response.sha256 ? "kept" : "not kept"}`]);
  }
  known.push(
    ...factsOfQueue(operation),
    ["Attempts", String(operation.attempts)],
    ["Replays", replays.last_at ? `${number(replays.count)}, the last at ${moment(replays.last_at)}` : "None"],
    ["Kept until", expires_at ? moment(expires_at) : "It leaves the queue"],
  );
  const isReopened = operation.history.at(-1)?.event === "reopened";
  let meaning = isReopened ? "It was reopened, so a retry runs it." : MEANINGS[state];
  if (state === "unknown" && operation.queue) meaning = UNKNOWN_IN_QUEUE;
  const caution = `The request may still take effect until ${moment(operation.quiet_at ?? "")}.`;
  const lacksAnswer = state === "completed" && !operation.response?.sha256;
  const cure = isErased(operation) ? "" : " An operator can amend it to give them one.";
  return [
    html("p", {}, pill(state, STATE_TONES[state]), ` ${meaning}`),
    html("p", { class: "notice" }, ...(isInTransit(operation) ? [caution] : [])),
    html("p", { class: "notice" }, ...(lacksAnswer ? [NO_ANSWER + cure] : [])),
    facts(known),
  ];
}

/**
 * @param {Operation} operation
 * @returns {[string, Child][]}
 */
function factsOfQueue({ queue, waiting_behind }) {
  if (!queue) return [];
  /** @type {[string, Child][]} */
  const known = [["Accepted", `${moment(queue.accepted_at)}, ${counted(queue.size, "byte")}`]];
  if (waiting_behind) known.push(["Holds up", `${counted(waiting_behind, "request")} in its line`]);
  if (queue.due_at) known.push(["Due from", moment(queue.due_at)]);
  if (queue.give_up_at && !queue.undelivered) known.push(["Given up at", moment(queue.give_up_at)]);
  return known;
}

/**
 * @param {Entry} entry
 * @returns {HTMLElement}
 */
function step({ at, attempt, event, status, note, by }) {
  const tone = (GOOD_NEWS.includes(event) && "good") || (DOUBTS.includes(event) && "doubt") || "";
  const author = by ? [" · by ", html("bdi", {}, visible(by))] : [];
  return html(
    "li",
    { class: tone },
    html("p", {}, inWords(event), status ? ` (${status})` : ""),
    html("p", { class: "muted" }, `${moment(at)} · attempt ${attempt}`, ...author),
    ...(note ? [html("blockquote", { dir: "auto" }, prose(note))] : []),
  );
}

/**
 * @param {string} id A button's
 * @param {(operation: Operation) => Promise<unknown>} action
 * @returns {void}
 */
function onPress(id, action) {
  button(id).onclick = async () => {
    if (shown) await action(shown);
    if (dialog.open) (button(id).checkVisibility() ? button(id) : close).focus();
  };
}

api.watchers.add((operation) => operation.id === linkedId() && show(operation));
onPress("resolve-one", (operation) => askVerdict([operation]));
onPress("redeliver-one", (operation) => askAboutRequests([operation], "redeliver"));
onPress("cancel-one", (operation) => askAboutRequests([operation], "cancel"));
onPress("show-answer", showAnswer);
onPress("amend", (operation) => askCorrection(operation, "amend"));
onPress("reopen", (operation) => askCorrection(operation, "reopen"));
onPress("erase", (operation) => askCorrection(operation, "erase"));
close.onclick = () => dialog.close();
dialog.onclose = () => {
  if (dialog.open) return;
  show(undefined);
  if (!api.hasToken()) return;
  history.replaceState(null, "", location.pathname + location.search);
  // Its row may have left the list.
  if (!document.activeElement?.matches("main *")) focusList();
};
addEventListener("hashchange", followAddress);
