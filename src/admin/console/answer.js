// The open operation's stored answer. Each reading is audited, so it is read only when asked for.

/** @import { Answer, Operation } from "./api.js" */
import * as api from "./api.js";
import { fill, html } from "./dom.js";
import { number, prose } from "./format.js";
import { headerLine } from "./response.js";

/** Laying out megabytes of text would freeze the page. */
const MAX_SHOWN = 200_000;

let version = "";
/** @type {Answer | undefined} */
let shown;

/**
 * @param {Operation} operation
 * @returns {Promise<Answer | undefined>} Its answer, which is read and shown if it is not on the page yet.
 */
export async function storedAnswer(operation) {
  if (!shown) await showAnswer(operation);
  return shown;
}

/**
 * Takes the answer off the page once it may no longer be the stored one.
 * @param {Operation | undefined} operation
 * @returns {void}
 */
export function followAnswer(operation) {
  const current = operation ? `${operation.id} ${operation.updated_at} ${operation.response?.sha256}` : "";
  if (current === version) return;
  [version, shown] = [current, undefined];
  fill("stored-answer");
}

/**
 * @param {Operation} operation
 * @returns {Promise<void>}
 */
export async function showAnswer(operation) {
  const asked = version;
  const answer = await api.answer(operation.id).catch(api.problemOf);
  if (asked !== version) return;
  if (answer instanceof api.Problem) return fill("stored-answer", html("p", { class: "notice bad" }, answer.message));
  shown = answer;
  const body = answer.body ?? answer.body_base64 ?? "";
  const remarks = ["This reading is logged with your name."];
  if (answer.body === undefined) remarks.push("The body is not text, so it is shown in base64.");
  if (body.length > MAX_SHOWN) remarks.push(`Only ${number(MAX_SHOWN)} characters are shown; oncegate ops answer gives all.`);
  const text = `${answer.status}\n${answer.headers.map(headerLine).join("\n")}\n\n${body.slice(0, MAX_SHOWN)}`;
  fill(
    "stored-answer",
    html("h3", {}, "Stored answer"),
    html("pre", { class: "code", tabindex: "0" }, prose(text)),
    html("p", { class: "muted" }, remarks.join(" ")),
  );
}
