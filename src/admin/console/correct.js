// Amends, reopens or erases a completed operation.

/** @import { Answer, Operation } from "./api.js" */
import * as api from "./api.js";
import { ask, finish, showStanding } from "./change.js";
import { offer, toast } from "./dom.js";
import { keyOf } from "./format.js";
import { readNote } from "./note.js";
import { checkResponse, readResponse, writeResponse } from "./response.js";

const CORRECTIONS = {
  amend: {
    name: "Amend",
    done: "Amended",
    warning:
      "Retries get this response from now on, and the stored one is lost for good. " +
      "Clients that already have the old one are not told, and nothing changes in the backend.",
    consent: "",
  },
  reopen: {
    name: "Reopen",
    done: "Reopened",
    warning:
      "Its key is freed and its stored answer is lost, so a retry is sent to the backend. " +
      "If the operation did take effect, it then takes effect twice.",
    consent: "I have made sure that it did not take effect, or that its effect was undone.",
  },
  erase: {
    name: "Erase",
    done: "Erased",
    warning:
      "Its answer, key, path, labels and earlier notes are removed for good, and it can no longer be amended or " +
      "reopened. It stays protected: retries get 410. Logs and queued events keep what they hold. " +
      "Your note is kept, so leave personal data out of it.",
    consent: "I understand that this cannot be undone.",
  },
};

/**
 * @param {Operation} operation
 * @param {keyof typeof CORRECTIONS} action
 * @param {Answer} [stored] Its answer, if the operator has read it
 * @returns {Promise<void>} Once the dialog has closed.
 */
export async function askCorrection(operation, action, stored) {
  const { name, done, warning, consent } = CORRECTIONS[action];
  const show = (/** @type {boolean} */ isRunning, /** @type {string[]} */ ...refusals) =>
    showStanding({ action: name, exit: isRunning ? "Close" : "Cancel", isRunning, refusals });
  await ask({
    title: `${name} ${keyOf(operation)}`,
    noteTitle: "Why?",
    warning,
    consent,
    prepare() {
      const blank = { status: operation.response?.status ?? 200, headers: { "Content-Type": "application/json" } };
      writeResponse(stored?.body === undefined ? blank : stored);
      offer("verdict", false);
      offer("response", action === "amend");
      show(false);
    },
    adapt: () => checkResponse(1),
    async submit() {
      const response = action === "amend" ? readResponse() : undefined;
      if (typeof response === "string") return show(false, response);
      show(true);
      const result = await api.change(operation, action, { note: readNote(), response }).catch(api.problemOf);
      // A toast too, since the dialog may have been closed meanwhile.
      toast(result instanceof api.Problem ? result.message : `${done} the operation.`);
      if (result instanceof api.Problem) show(false, result.message);
      else finish();
    },
  });
}
