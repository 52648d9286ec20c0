// The list as it now stands, as a file or on the clipboard.

/** @import { Operation } from "./api.js" */
import * as api from "./api.js";
import { find, html, toast } from "./dom.js";
import { counted, statusOf } from "./format.js";
import { parts, perform, readAnew } from "./list.js";
import { selection } from "./selection.js";

const KEPT_FOR = 60_000;
/** What a spreadsheet would take for a number, a date or a truth value, and write its own way. It holds no quote. */
const CONVERTED = /^(?:true|false|(?=.*\d)(?:[\d .,:/%$€£¥()+-]|e(?=[+-]?\d)|[ap]m|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}(?![a-z]))+)$/i;
/** Longer text does not fit a formula. */
const MAX_CONVERTED = 255;

const button = (/** @type {string} */ id) => find(id, HTMLButtonElement);

/** @type {Record<string, (operation: Operation) => string | number | undefined>} */
const COLUMNS = {
  id: ({ id }) => id,
  key: ({ key }) => [key].flat().join(" + "),
  state: ({ state }) => state,
  reason: ({ reason }) => reason,
  status: statusOf,
  attempts: ({ attempts }) => attempts,
  replays: ({ replays }) => replays.count,
  route: ({ route }) => route,
  method: ({ method }) => method,
  path: ({ path }) => path,
  created_at: ({ created_at }) => created_at,
  updated_at: ({ updated_at }) => updated_at,
  expires_at: ({ expires_at }) => expires_at ?? undefined,
};

/**
 * @param {"csv" | "json"} format
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function download(format, signal) {
  const operations = await readAnew(signal, { isWhole: true });
  const text = format === "csv" ? csv(operations) : JSON.stringify(operations, null, 2);
  const href = URL.createObjectURL(new Blob([text], { type: format === "csv" ? "text/csv" : "application/json" }));
  const time = new Date(api.now()).toISOString().replace(/[-:]|\.\d+/g, "");
  html("a", { href, download: `operations-${time}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_FOR);
  toast(`Downloaded ${counted(operations.length, "operation")}.`);
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function copy(signal) {
  const reading = readAnew(signal, { isSelection: selection.size > 0 });
  const text = reading.then((operations) => new Blob([JSON.stringify(operations, null, 2)], { type: "text/plain" }));
  // A browser allows copying only just after a press, so it is handed the text to come.
  const write = async () => navigator.clipboard.write([new ClipboardItem({ "text/plain": text })]);
  const [written] = await Promise.allSettled([write(), text]);
  const copied = `Copied ${counted((await reading).length, "operation")}.`;
  toast(written.status === "fulfilled" ? copied : "The browser does not allow copying here. Download the list instead.");
}

/**
 * @param {Operation[]} operations
 * @returns {string}
 */
function csv(operations) {
  const selectors = [...new Set(operations.flatMap(({ labels }) => Object.keys(labels)))];
  const rows = operations.map((operation) => [
    ...Object.values(COLUMNS).map((read) => read(operation)),
    ...selectors.map((selector) => operation.labels[selector]),
  ]);
  const table = [[...Object.keys(COLUMNS), ...selectors], ...rows].map((row) => row.map(cell));
  // Without the byte order mark, Excel does not read it as UTF-8.
  return `\ufeff${Papa.unparse(table, { quotes: true })}\r\n`;
}

/**
 * Clients choose keys and labels, so a spreadsheet must neither run one as a formula nor make 00123 into 123.
 * @param {string | number | undefined} value
 * @returns {string}
 */
function cell(value) {
  const text = String(value ?? "");
  const isShortNumber = /^(0|[1-9]\d{0,10})$/.test(text);
  if (!isShortNumber && text.length <= MAX_CONVERTED && CONVERTED.test(text)) return `="${text}"`;
  return text.replace(/^(?=[\t\r\n]|\s*[=+\-@＝＋－＠])/, "'");
}

parts.add(({ found }, { isEditing, isReviewing }) => {
  const isEmpty = found.size === 0 && !isReviewing;
  for (const id of ["copy", "download-csv", "download-json"]) button(id).disabled = isEditing || isEmpty;
});
button("copy").onclick = () => perform(copy);
button("download-csv").onclick = () => perform((signal) => download("csv", signal));
button("download-json").onclick = () => perform((signal) => download("json", signal));
