// Values, as people read them.

/** @import { Operation } from "./api.js" */

/** @type {Map<string, string>} */
const WORDS = new Map(Object.entries(await (await fetch("console/words.json")).json()));

/**
 * @param {string} code A reason or an event
 * @returns {string}
 */
export function inWords(code) {
  return WORDS.get(code) ?? code;
}

/**
 * Shows the characters that would hide or reorder the text around them, so that one key cannot pass for another.
 * @param {string} text
 * @returns {string}
 */
export function visible(text) {
  const hidden = /(?!\n)[\p{Cc}\p{Bidi_Control}\u200b\u2060-\u2064\ufeff]/gu;
  return text.replace(hidden, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * The same for a note or a body, where tabs, line ends and the marks of right-to-left writing are at home.
 * @param {string} text
 * @returns {string}
 */
export function prose(text) {
  return text.replace(/[^\t\r\u061c\u200e\u200f]+/g, visible);
}

/**
 * @param {Operation} operation
 * @returns {boolean}
 */
export function isErased(operation) {
  return operation.history.findLast(({ event }) => event !== "refused")?.event === "erased";
}

/**
 * @param {Operation} operation
 * @returns {string}
 */
export function keyOf(operation) {
  return isErased(operation) ? `${operation.id} (erased)` : visible([operation.key].flat().join(" + "));
}

/**
 * @param {Operation} operation
 * @returns {number | undefined} The status of its stored answer, or else the one that its last attempt got.
 */
export function statusOf({ response, state, history, attempts }) {
  if (state === "completed") return response?.status;
  // A probe's status says nothing about the request.
  const own = history.filter(({ attempt, event }) => attempt === attempts && !event.startsWith("reconcile"));
  return own.findLast(({ status }) => status)?.status ?? undefined;
}

/**
 * @param {Operation} operation
 * @returns {string} What made it unknown, as closely as that is recorded.
 */
export function causeOf(operation) {
  const status = statusOf(operation);
  return operation.cause ?? (status ? `The status was ${status}.` : inWords(operation.reason ?? ""));
}

/**
 * @param {Operation} operation
 * @returns {Operation["state"] | "undelivered"} As the list's filter has it.
 */
export function stateOf({ state, queue }) {
  return queue?.undelivered ? "undelivered" : state;
}

/** @type {Partial<Record<string, string>>} */
export const STATE_TONES = { unknown: "doubt", undelivered: "doubt", completed: "good" };

/**
 * @param {number} value
 * @returns {string}
 */
export function number(value) {
  return value.toLocaleString("en");
}

/**
 * @param {number} count
 * @param {string} noun
 * @returns {string}
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} seconds
 * @returns {string}
 */
export function duration(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.floor(seconds))} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86_400)} days`;
}

/**
 * In UTC, as the gateway's log is.
 * @param {string} time RFC 3339
 * @returns {string}
 */
export function moment(time) {
  return time.replace("T", " ").replace("Z", " UTC");
}
