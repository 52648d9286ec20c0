// Takes a verdict on one unknown operation or many.

/** @import { Operation } from "./api.js" */
import * as api from "./api.js";
import { Batch } from "./batch.js";
import { ask, finish, showStanding } from "./change.js";
import { fill, find, offer, toast } from "./dom.js";
import { counted, keyOf, moment, number } from "./format.js";
import { readNote } from "./note.js";
import { blankResponse, checkResponse, readResponse, writeResponse } from "./response.js";

const completed = find("as-completed", HTMLInputElement);
const notRun = find("as-not-run", HTMLInputElement);
const giveResponse = find("give-response", HTMLInputElement);

/**
 * @param {Operation} operation
 * @returns {boolean} Whether its request may still be on its way.
 */
export function isInTransit(operation) {
  return operation.quiet_at !== undefined && api.now() < Date.parse(operation.quiet_at);
}

/**
 * @param {Operation[]} operations
 * @returns {Promise<Operation[]>} Once the dialog has closed: those that were resolved or refused.
 */
export async function askVerdict(operations) {
  /** @type {Batch} */
  const batch = new Batch(operations, () => showProgress(batch));
  const only = operations.length === 1 && operations[0];
  await ask({
    title: `Resolve ${only ? keyOf(only) : counted(operations.length, "operation")}`,
    noteTitle: "How do you know?",
    prepare() {
      writeResponse(blankResponse(200));
      showProgress(batch);
    },
    adapt: () => offerFields(batch.waiting),
    submit: () => submit(batch),
    stop: () => batch.stop(),
  });
  if (batch.done || batch.breakdown) toast(`${batch.outcome} ${batch.breakdown}`.trim());
  const waiting = new Set(batch.waiting);
  return operations.filter((operation) => !waiting.has(operation));
}

/**
 * @param {Batch} batch
 * @returns {Promise<void>}
 */
async function submit(batch) {
  const response = completed.checked && giveResponse.checked ? readResponse() : undefined;
  if (typeof response === "string") return showProgress(batch, response);
  await batch.run({ as: completed.checked ? "completed" : "not_run", note: readNote(), response });
  if (batch.waiting.length === 0 && batch.refusals.length === 0) finish();
}

/**
 * @param {Operation[]} operations
 * @returns {void}
 */
function offerFields(operations) {
  const quietTimes = operations.filter(isInTransit).map((operation) => operation.quiet_at ?? "");
  const until = moment(quietTimes.sort().at(-1) ?? "");
  const caution = `${counted(quietTimes.length, "request")} may still take effect until ${until}.`;
  fill("in-transit-text", `${caution} I have made sure that none can.`);
  offer("verdict", true);
  offer("in-transit", notRun.checked && quietTimes.length > 0);
  offer("answer", completed.checked);
  find("without-response", HTMLElement).hidden = giveResponse.checked;
  offer("response", completed.checked && giveResponse.checked);
  checkResponse(operations.length);
}

/**
 * @param {Batch} batch
 * @param {string} [fault]
 * @returns {void}
 */
function showProgress({ total, waiting, done, outcome, refusals, breakdown, isRunning }, fault = breakdown) {
  showStanding({
    action: done && !isRunning && waiting.length ? `Resolve the other ${number(waiting.length)}` : "Resolve",
    exit: isRunning ? "Stop" : done ? "Close" : "Cancel",
    isRunning,
    isOver: waiting.length === 0,
    share: done / total,
    status: done ? outcome : "",
    refusals: [fault, ...refusals].filter(Boolean),
  });
}
