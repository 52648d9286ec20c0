// Redelivers or cancels stored requests, one or many.
/** @import { Operation } from "./api.js" */
/** @import { Kind } from "./batch.js" */
import { Batch } from "./batch.js";
import { ask, finish } from "./change.js";
import { counted, keyOf } from "./format.js";
import { readNote } from "./note.js";

/** @type {Record<"redeliver" | "cancel", Omit<Kind, "action" | "noun"> & {name: string, warning: string, consent: string}>} */
const CHANGES = {
  redeliver: {
    name: "Redeliver",
    verb: "Redeliver",
    past: "Queued",
    exit: "Cancel",
    // So that the requests of one line keep their order.
    atOnce: 1,
    warning:
      "Each request joins the end of its line, oldest first, with the credentials that it was accepted with. " +
      "Fix what refused it first, or it will be refused again.",
    consent: "",
  },
  cancel: {
    name: "Cancel",
    // In every other dialog, a button that says Cancel does nothing.
    verb: "Delete",
    past: "Cancelled",
    exit: "Keep",
    atOnce: 4,
    warning:
      "Each stored request is deleted, and is never delivered. Its client is not told, and its duplicates get the " +
      "error 409 cancelled until the record expires.",
    consent: "I understand that this cannot be undone.",
  },
};

/**
 * @param {Operation[]} operations
 * @param {keyof typeof CHANGES} action
 * @returns {Promise<Operation[]>} Once the dialog has closed: those that were changed or refused.
 */
export async function askAboutRequests(operations, action) {
  const { name, warning, consent, ...kind } = CHANGES[action];
  const acceptedAt = (/** @type {Operation} */ { queue }) => Date.parse(queue?.accepted_at ?? "");
  const batch = new Batch(operations.toSorted((a, b) => acceptedAt(a) - acceptedAt(b)), { ...kind, action, noun: "request" });
  const only = operations.length === 1 && operations[0];
  await ask({
    title: `${name} ${only ? keyOf(only) : counted(operations.length, "request")}`,
    noteTitle: "Why?",
    warning,
    consent,
    prepare: () => batch.showProgress(),
    async submit() {
      await batch.run({ note: readNote() });
      if (batch.hasSucceeded) finish();
    },
    stop: () => batch.stop(),
  });
  return batch.conclude();
}
