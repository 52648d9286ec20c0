// Takes a verdict on one unknown operation or many.

/** @import { Operation } from "./api.js" */
/** @import { Kind } from "./batch.js" */
import * as api from "./api.js";
import { Batch } from "./batch.js";
import { ask, finish } from "./change.js";
import { fill, find, offer } from "./dom.js";
import { counted, keyOf, moment } from "./format.js";
import { readNote } from "./note.js";
import { blankResponse, checkResponse, readResponse, writeResponse } from "./response.js";

/** @type {Kind} */
const VERDICTS = { action: "resolve", verb: "Resolve", past: "Resolved", noun: "operation", exit: "Cancel", atOnce: 4 };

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
  const batch = new Batch(operations, VERDICTS);
  const only = operations.length === 1 && operations[0];
  await ask({
    title: `Resolve ${only ? keyOf(only) : counted(operations.length, "operation")}`,
    noteTitle: "How do you know?",
    prepare() {
      writeResponse(blankResponse(200));
      batch.showProgress();
    },
    adapt: () => offerFields(batch.waiting),
    submit: () => submit(batch),
    stop: () => batch.stop(),
  });
  return batch.conclude();
}

/**
 * @param {Batch} batch
 * @returns {Promise<void>}
 */
async function submit(batch) {
  const response = completed.checked && giveResponse.checked ? readResponse() : undefined;
  if (typeof response === "string") return batch.showProgress(response);
  await batch.run({ as: completed.checked ? "completed" : "not_run", note: readNote(), response });
  if (batch.hasSucceeded) finish();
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
  const stored = notRun.checked ? operations.filter(({ queue }) => queue).length : 0;
  fill("in-queue", ...(stored ? [`A queue will deliver ${counted(stored, "request")} again at once, with no retry from a client.`] : []));
  offer("verdict", true);
  offer("in-transit", notRun.checked && quietTimes.length > 0);
  offer("answer", completed.checked);
  find("without-response", HTMLElement).hidden = giveResponse.checked;
  offer("response", completed.checked && giveResponse.checked);
  checkResponse(operations.length);
}
