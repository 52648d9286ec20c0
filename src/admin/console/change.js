// The dialog that every change shares.

import { showUntilClosed } from "./address.js";
import { fill, find, html, offer, toast } from "./dom.js";
import { checkNote } from "./note.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} noteTitle
 * @property {string} [warning]
 * @property {string} [consent] What must be ticked before a change that can do harm
 * @property {() => void} prepare Called once the form is blank
 * @property {() => void} [adapt] Called at first, and after each edit
 * @property {() => Promise<void>} submit
 * @property {() => void} [stop] Ends the work early
 */

const MAX_REFUSALS = 200;

const dialog = find("change", HTMLDialogElement);
const form = find("change-form", HTMLFormElement);
const confirm = find("confirm", HTMLButtonElement);
const cancel = find("cancel", HTMLButtonElement);
const progress = find("progress", HTMLProgressElement);

/** The work of a dialog that was closed early still draws in it, so the next one waits. */
let ending = Promise.resolve();

/**
 * @param {Question} question
 * @returns {Promise<void>} Once the dialog has closed and its work has ended.
 */
export async function ask({ title, noteTitle, warning, consent, prepare, adapt, submit, stop }) {
  await ending;
  if (dialog.open) return;
  form.reset();
  toast("");
  for (const id of ["verdict", "response"]) offer(id, false);
  fill("change-title", title);
  fill("note-title", noteTitle);
  fill("change-warning", ...(warning ? [warning] : []));
  fill("consent-text", consent ?? "");
  offer("consent", Boolean(consent));
  confirm.className = consent ? "danger" : "primary";
  prepare();
  const check = () => {
    checkNote();
    adapt?.();
  };
  check();
  form.oninput = check;
  /** @type {Promise<void> | undefined} */
  let work;
  form.onsubmit = (event) => {
    event.preventDefault();
    work ??= submit().finally(() => (work = undefined));
  };
  cancel.onclick = () => (work && stop ? stop() : dialog.close());
  dialog.onclose = () => stop?.();
  ending = showUntilClosed(dialog).then(() => work);
  await ending;
}

/**
 * @param {object} standing
 * @param {string} standing.action The main button's text
 * @param {string} standing.exit The other button's
 * @param {boolean} standing.isRunning
 * @param {boolean} [standing.isOver] Nothing is left to send
 * @param {number} [standing.share] How much is done, if that is known
 * @param {string} [standing.status]
 * @param {string[]} [standing.refusals]
 * @returns {void}
 */
export function showStanding({ action, exit, isRunning, isOver = false, share, status, refusals = [] }) {
  // A disabled control drops the focus.
  if (isRunning && dialog.open) cancel.focus();
  find("change-fields", HTMLFieldSetElement).disabled = confirm.disabled = isRunning || isOver;
  progress.hidden = !isRunning;
  if (share === undefined) progress.removeAttribute("value");
  else progress.value = share;
  fill(confirm, action);
  fill(cancel, exit);
  fill("change-status", ...(status ? [status] : []));
  const rest = refusals.length > MAX_REFUSALS ? [`And ${refusals.length - MAX_REFUSALS} more.`] : [];
  fill("refusals", ...[...refusals.slice(0, MAX_REFUSALS), ...rest].map((text) => html("li", {}, text)));
}

/** @returns {void} */
export function finish() {
  dialog.close();
}
