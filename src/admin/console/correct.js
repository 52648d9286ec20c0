// Amends, reopens or erases a settled operation.

/** @import { Operation } from "./api.js" */
import * as api from "./api.js";
import { storedAnswer } from "./answer.js";
import { ask, finish, showStanding } from "./change.js";
import { offer, toast } from "./dom.js";
import { keyOf } from "./format.js";
import { readNote } from "./note.js";
import { blankResponse, checkResponse, readResponse, writeResponse } from "./response.js";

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
      "reopened. Logs and queued events keep what they hold. " +
      "Your note is kept, so leave personal data out of it.",
    consent: "I understand that this cannot be undone.",
  },
};

const STAYS_PROTECTED = "It stays protected: its client's retries get the error 410 answer_unavailable.";
const STAYS_FREE = "Its key stays free, so a retry is sent to the backend.";
const STAYS_CANCELLED = "It stays cancelled: its client's retries get the error 409 cancelled.";
const OVERTAKEN = "Someone has changed it since you began. Copy what you wrote, cancel, and look at it again.";

/**
 * @param {Operation} operation
 * @param {keyof typeof CORRECTIONS} action
 * @returns {Promise<void>} Once the dialog has closed.
 */
export async function askCorrection(operation, action) {
  const { name, done, warning, consent } = CORRECTIONS[action];
  // An amendment replaces the whole answer, so it starts from the whole answer.
  const hasAnswer = action === "amend" && operation.response?.sha256;
  const stored = hasAnswer ? await storedAnswer(operation) : undefined;
  const remark = new Map([["completed", STAYS_PROTECTED], ["cancelled", STAYS_CANCELLED]]).get(operation.state) ?? STAYS_FREE;
  if (hasAnswer && !stored) return toast("The stored answer could not be read, so it cannot be amended from here.");
  let unedited = "";
  const show = (/** @type {boolean} */ isRunning, /** @type {string[]} */ ...refusals) =>
    showStanding({ action: name, exit: isRunning ? "Close" : "Cancel", isRunning, refusals });
  await ask({
    title: `${name} ${keyOf(operation)}`,
    noteTitle: "Why?",
    warning: action === "erase" ? `${warning} ${remark}` : warning,
    consent,
    prepare() {
      writeResponse(stored ?? blankResponse(operation.response?.status ?? 200));
      if (stored) unedited = JSON.stringify(readResponse());
      offer("response", action === "amend");
      show(false);
    },
    adapt: () => checkResponse(1),
    async submit() {
      const response = action === "amend" ? readResponse() : undefined;
      if (typeof response === "string") return show(false, response);
      if (JSON.stringify(response) === unedited) {
        toast("The answer was not edited, so nothing was changed.");
        return finish();
      }
      show(true);
      const details = { note: readNote(), ...(response && { response, updated_at: operation.updated_at }) };
      const result = await api.change(operation, action, details).catch(api.problemOf);
      if (!(result instanceof api.Problem)) {
        toast(`${done} the operation.`);
        return finish();
      }
      if (!document.querySelector("#change[open]")) toast(result.message);
      show(false, result.message, ...(response && result.status === 409 ? [OVERTAKEN] : []));
    },
  });
}
