// A loss of records: what it means for the list, and accepting it.

/** @import { Loss } from "./api.js" */
import * as api from "./api.js";
import { ask, finish, showStanding } from "./change.js";
import { fill, find, toast } from "./dom.js";
import { moment } from "./format.js";
import { readNote } from "./note.js";
import { focusList } from "./rows.js";

/** Accepting a loss brings no record back, so the list stays incomplete while clients may still ask. */
const RECENT = 7 * 86_400_000;

const banner = find("loss", HTMLElement);
const accept = find("accept-loss", HTMLButtonElement);

/**
 * @param {Loss | null} loss
 * @returns {loss is Loss} Whether operations that matter may be missing.
 */
export function isRecent(loss) {
  return loss !== null && (!loss.accepted_at || api.now() - Date.parse(loss.noticed_at) < RECENT);
}

/**
 * @param {Loss | null} loss
 * @returns {void}
 */
export function showLoss(loss) {
  const [open, at] = [loss && !loss.accepted_at ? loss : undefined, moment(loss?.noticed_at ?? "")];
  const effect = open?.held
    ? "New operations are refused until an operator accepts the loss."
    : "Retries of earlier operations may run again. This stays here until an operator accepts the loss.";
  banner.hidden = !open;
  fill("loss-text", ...(open ? [`The store lost records, as noticed at ${at}. ${effect}`] : []));
  const caution = `Records from before ${at} were lost, so an operation that is not listed may have run, or be in doubt.`;
  fill("lost", ...(isRecent(loss) ? [caution] : []));
  accept.onclick = () => open && askAcceptance(open);
}

/**
 * @param {Loss} seen
 * @param {string} note
 * @returns {Promise<Loss>}
 */
async function acceptIfSame(seen, note) {
  const { loss } = await api.overview();
  if (loss?.noticed_at === seen.noticed_at) return api.acceptLoss(note);
  throw new api.Problem(409, "Nothing was changed: the store has lost records again. Cancel, and look into that loss too.");
}

/**
 * @param {Loss} seen
 * @returns {Promise<void>}
 */
async function askAcceptance(seen) {
  const show = (/** @type {boolean} */ isRunning, /** @type {string[]} */ ...refusals) =>
    showStanding({ action: "Accept the loss", exit: isRunning ? "Close" : "Cancel", isRunning, refusals });
  await ask({
    title: `Accept the loss noticed at ${moment(seen.noticed_at)}`,
    noteTitle: "Why is it safe to go on?",
    warning:
      `${seen.held ? "Every gateway then takes new operations again. " : ""}A retry whose record was lost is sent to ` +
      "the backend as if it were new, unless its route has first_sent. If you can restore the records, do that first.",
    consent: "I understand that an operation whose record was lost may take effect twice.",
    prepare: () => show(false),
    async submit() {
      show(true);
      const note = readNote();
      const result = await acceptIfSame(seen, note).catch(api.problemOf);
      if (result instanceof api.Problem) return show(false, result.message);
      showLoss(result);
      toast(result.note === note ? "Accepted the loss." : "Someone else had already accepted the loss, and their note stands.");
      finish();
    },
  });
  if (banner.hidden) focusList();
  else accept.focus();
}
